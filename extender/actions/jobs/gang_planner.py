"""Makes, checks and drops the plans of the gangs that wait for kube-scheduler."""

import logging
import math
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from extender.actions.jobs.gang_plan import GangPlan
from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.offers import Offers, likeness, offer_rule
from extender.actions.jobs.preemptions import REPLAN_SECONDS
from extender.actions.pacing import rest_after
from extender.cluster.changes import Change
from extender.model.dra.pod_claims import has_dra_cards
from extender.model.gpu.shares import CARDS
from extender.model.jobs import JobKey
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.admission.gangs import gang_size, started
from extender.placement.admission.phase import admit
from extender.placement.cycle import Cycle
from extender.placement.decision import Decision, Placement
from extender.placement.engine import Engine
from extender.placement.queueing.line import WaitingJob, owner_of
from extender.placement.rule import Rule
from extender.placement.steps import Steps
from extender.placement.summary import why_not
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

_NUDGE_AGAIN_SECONDS = 10.0
_FIRST_BACKOFF = 5.0  # after a plan has failed; it doubles
_MAX_BACKOFF = 300.0


@dataclass
class GangState:
    offers: Offers
    plan: GangPlan | None = None
    reason: str = "its gang is being planned"  # why its members are refused
    goes_singly: bool = False  # it is whole already, or its members are made one after another
    we_evict: bool = False  # for the present plan; otherwise kube-scheduler does
    was_waited_for: bool = False  # by a preempt call, until all its members existed
    refused: dict[str, Pod] = field(default_factory=dict)  # the members that will need a nudge
    failures: int = 0
    not_before: float = 0.0
    unheard: set[Hashable] = field(default_factory=set)  # what the last plan waited for in vain
    stuck: set[str] = field(default_factory=set)  # victims that did not go
    planned_on: object = None  # what the last try depended on
    rests_until: float = 0.0


@dataclass
class Effects:
    """What planning asks of the outside. None of them may block."""

    nudge: Callable[[Iterable[Pod]], None]
    evict: Callable[[GangState, GangPlan], None]
    dropped: Callable[[JobKey, GangState, GangPlan, str], None]
    reclaims_for: Callable[[list[PodInfo]], Steps[bool]]


class GangPlanner:
    def __init__(
        self, engine: Engine, applied: tuple[Rule, ...], evictor: JobEvictor | None, effects: Effects
    ) -> None:
        self.states: dict[JobKey, GangState] = {}
        self._offers: dict[JobKey, Offers] = {}
        self.applied = (*applied, offer_rule(self._offers))
        self.cycle = Cycle(engine, self.applied)
        self.unrestricted = Cycle(engine, applied)  # by any offer
        self._for_victims = (*applied, offer_rule(self._offers, Offers.declined_for_evicting))
        self.for_holding = (*applied, offer_rule(self._offers, Offers.declined_for_holding))
        # kube-scheduler offers no node whose devices are taken, so there every rule has to be sure.
        self._for_devices = (*rules.ALL, offer_rule(self._offers))
        self._engine = engine
        self._cluster = engine.cluster
        self._evictor = evictor
        self._effects = effects

    def governs(self, pod_info: PodInfo) -> bool:
        """A size in a PodGroup that we may not read is no stated size."""
        policy, gang = self._engine.policy, pod_info.gang
        if not (gang and policy.gangs.enabled and policy.enforcement == "active"):
            return False
        groups = self._cluster.catalog.gang_sizes.get(gang.api_group)
        return groups is None or groups.listed or groups.stale

    def goes_singly(self, pod_info: PodInfo) -> bool:
        """Whether it is of use to place this pod by itself."""
        state = self.states.get(owner_of(pod_info)) if pod_info.gang else None
        return not pod_info.gang or bool(state and state.goes_singly)

    def state_of(self, owner: JobKey) -> GangState:
        if owner not in self.states:
            self._offers[owner] = offers = Offers(self._cluster)
            self.states[owner] = GangState(offers)
        return self.states[owner]

    def round(self, line: list[WaitingJob], may_evict: bool) -> Steps[None]:
        """In the order of the line, so that of two gangs that want the same room the first gets all of it."""
        jobs = {job.owner: job for job in line if self.governs(job.first)}
        for owner, state in list(self.states.items()):
            is_binding = any(
                pod.uid in self._cluster.holds.assumed for pod in self._cluster.jobs[owner].unbound
            )
            if owner not in jobs and not (state.plan and is_binding):
                self.forget(owner)
        for job in jobs.values():
            with contained(log, "cannot plan for a gang", job.first.pod):
                yield from self._tend(job, self.state_of(job.owner), may_evict)
            yield

    def forget(self, owner: JobKey) -> None:
        state = self.states.pop(owner)
        del self._offers[owner]
        self.drop(owner, state, "")
        self._effects.nudge(state.refused.values())

    def drop(self, owner: JobKey, state: GangState, why: str, backs_off: bool = False) -> None:
        if plan := state.plan:
            state.plan, state.planned_on, state.rests_until = None, None, 0
            if not plan.is_done:
                state.reason = why or state.reason
                self._effects.dropped(owner, state, plan, why)
            plan.release()
        if backs_off:
            state.not_before = self._cluster.clock() + min(
                _FIRST_BACKOFF * 2 ** min(state.failures, 10), _MAX_BACKOFF
            )
            state.failures += 1

    def _tend(self, job: WaitingJob, state: GangState, may_evict: bool) -> Steps[None]:
        cluster, first = self._cluster, job.first
        needed, obstacle, _ = admit(self._engine, job.members)
        size = (first.gang and gang_size(cluster, first.gang, first.pod.namespace)) or 0
        missing = size - started(cluster, first.pod, size)
        state.goes_singly = not obstacle and (size <= 1 or missing != needed)
        if state.plan:
            yield from self._advance(job, state, state.plan, missing)
        if state.plan:
            return
        if state.goes_singly:
            self._effects.nudge(state.refused.values())
            state.refused.clear()
        elif obstacle:
            state.reason = obstacle
        elif (now := cluster.clock()) >= max(state.not_before, state.rests_until):
            changes = (cluster.changes[each] for each in Change if each is not Change.POD_PLACED)
            planned_on = (*changes, *job.members, needed, state.offers.version, now // REPLAN_SECONDS)
            if planned_on != state.planned_on or any(each.needs_company for each in job.members):
                began = time.perf_counter()
                yield from self._plan(job, state, needed, may_evict)
                state.planned_on = planned_on
                state.rests_until = cluster.clock() + rest_after(time.perf_counter() - began)
                if state.plan:
                    yield from self._advance(job, state, state.plan, missing)

    def _plan(self, job: WaitingJob, state: GangState, needed: int, may_evict: bool) -> Steps[None]:
        cluster, members = self._cluster, job.members
        # Not even a more urgent gang takes the room of one that is being bound.
        starting = [
            s.pod for each in self.states.values() if each.plan and each.plan.is_open for s in each.plan.seats
        ]
        with cluster.what_if(beside=[pod for pod in starting if pod.priority < job.first.pod.priority]):
            found: list[Placement] = []
            if (fitting := self.cycle.most_that_fit(members)) >= needed:
                found, refused, *_ = yield from self.cycle.plan(members, needed, may_preempt=False)
                state.reason = state.reason if found else refused[0][1]
            else:
                cause = (
                    f", then {why_not(self._engine.state(job.first), [], self.applied)}"
                    if not fitting
                    else ""
                )
                state.reason = f"the pod group needs {needed} pods at once; {fitting} fit{cause}"
            state.we_evict = False
            if not found and may_evict and not (yield from self._effects.reclaims_for(members)):
                found = yield from self._with_victims(job, state, needed)
        if (
            found
            and self.states.get(job.owner) is state
            and all(cluster.holds.waits(s.pod.uid) for s in found)
        ):
            state.plan = GangPlan(cluster, found)
            if job.is_half_started(cluster) and not state.plan.victims:  # as after a failover
                state.plan.keep_from_urgent_pods()
            if state.we_evict and state.plan.living_victims:
                self._effects.evict(state, state.plan)

    def _with_victims(self, job: WaitingJob, state: GangState, needed: int) -> Steps[list[Placement]]:
        engine, evictor, members = self._engine, self._evictor, job.members
        wants_devices = any(each.need.is_evaluated for each in members)
        if evictor and evictor.serves(members):
            spares_claimed_gpus = wants_devices and not evictor.for_claims

            def may_evict(pod: Pod) -> bool:
                is_spared = pod.uid in state.stuck or (spares_claimed_gpus and has_dra_cards(pod.demand))
                return not is_spared and evictor.may_evict(pod)

            cycle = Cycle(engine, self._for_devices if wants_devices else self._for_victims, may_evict, False)
            with self._cluster.as_if_released():
                found = yield from cycle.preempt(members, needed)
            state.we_evict = bool(found) and evictor.admits(job, [v for each in found for v in each.victims])
            if not evictor.only_logs:
                return found if state.we_evict else []
        # kube-scheduler sees room on every node that shares its cards, and so evicts nobody there.
        # Nor does it evict anybody to free a claim's devices.
        wants_cards = any(CARDS in each.gpus for each in members)

        def may_go(pod: Pod) -> bool:
            is_beyond_it = (wants_cards and pod.shares) or (wants_devices and pod.resource_claims)
            return pod.uid not in state.stuck and not is_beyond_it

        return (yield from Cycle(engine, self._for_victims, may_go).preempt(members, needed))

    def _advance(self, job: WaitingJob, state: GangState, plan: GangPlan, missing: int) -> Steps[None]:
        offers, seats, slot_of = state.offers, plan.seats, self._cluster.nodes.slot_of
        if plan.is_done:
            state.failures = 0
            return self.drop(job.owner, state, "")
        if len(seats) < missing:
            return self.drop(job.owner, state, "one of its members is gone")
        if not plan.has_room():
            return self.drop(job.owner, state, "another pod took part of the room")
        if any(offers.declined(each.pod_info)[slot_of(each.node)] for each in seats):
            return self.drop(job.owner, state, "kube-scheduler did not offer the planned nodes")
        unheard = {
            likeness(s.pod_info): s.pod_info.pod for s in seats if not offers.vouch_for(s.pod_info, s.node)
        }
        if plan.has_expired():
            state.unheard = set(unheard)
            state.stuck |= {pod.uid for pod in plan.present_victims if pod.terminating}
            cause = (
                "its victims did not leave" if plan.present_victims else "kube-scheduler did not follow it"
            )
            return self.drop(job.owner, state, f"the gang's plan expired: {cause}", backs_off=True)
        plan.confirm_victims()
        if not plan.is_open:
            if not self._is_clear(state, plan):
                state.reason = "waiting for preempted pods to leave"
                return None
            if sum(likeness(each.pod_info) not in unheard for each in seats) < missing:
                state.reason = "waiting until kube-scheduler has offered every member its node"
                return self._nudge(plan, unheard.values())
            if not (yield from self.cycle.confirm(Decision(seats, []), lambda _: None)):
                return self.drop(job.owner, state, "the planned nodes no longer suit it")
            plan.is_open, plan.nudged_at, state.reason = True, -math.inf, "its gang is starting"
        return self._nudge(
            plan, (each.pod_info.pod for each in seats if each.pod_info.pod.uid not in plan.passed)
        )

    def _is_clear(self, state: GangState, plan: GangPlan) -> bool:
        """kube-scheduler evicts nobody from a node that has room for one member, until that one is bound."""
        if not (present := plan.present_victims):
            return True
        if state.we_evict or any(pod.terminating for pod in present):
            return False
        first_on = {each.node: each.pod_info for each in reversed(plan.seats)}
        return all(
            pod.node in first_on and self.cycle.place_on(first_on[pod.node], pod.node, []) for pod in present
        )

    def _nudge(self, plan: GangPlan, pods: Iterable[Pod]) -> None:
        if (now := self._cluster.clock()) - plan.nudged_at >= _NUDGE_AGAIN_SECONDS:
            plan.nudged_at = now
            self._effects.nudge(pods)
