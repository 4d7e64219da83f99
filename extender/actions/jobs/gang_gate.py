"""What the verbs answer for a member of a gang. None of a gang gets a node until all of it has one."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.actions.jobs.gang_plan import GangPlan
from extender.actions.jobs.gang_planner import Effects, GangPlanner, GangState
from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.offers import likeness
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.actions.waiting import comes_true
from extender.cluster.arrays import Slots
from extender.model.jobs import JobKey
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod
from extender.placement.admission.gangs import quorum
from extender.placement.queueing.line import owner_of
from extender.placement.rule import Rule
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

# kube-scheduler can ask about a pod before our watch shows it. If it takes longer, a nudge follows.
_WATCH_SECONDS = 0.25
# A controller's next pods follow its first within moments. If we send that one away with no victims,
# kube-scheduler tries it again only once the others' victims have gone: a second grace period.
_FELLOWS_SECONDS = 1.0
_UNSEEN = "the pod is not in the extender's view of the cluster, so its gang cannot be planned"


class Answer(NamedTuple):
    node: str | None
    reason: str = ""
    why: Rationale | None = None


class GangGate:
    """Each verb's method gives None for a pod that is to be placed by itself."""

    def __init__(self, around: Surroundings, applied: tuple[Rule, ...], evictor: JobEvictor | None) -> None:
        self.on_expiry: Callable[[JobKey], None] = lambda owner: None
        effects = Effects(self._nudge, self._evict, self._dropped, around.reclaims_for)
        self.planner = GangPlanner(around.engine, applied, evictor, effects)
        self._around = around
        self._cluster = around.engine.cluster
        self._evictor = evictor
        self._turn = asyncio.Lock()
        self._asked_about = ""  # a nudge would only make this pod's bind conflict
        self._planned_for: tuple[int, int] | None = None

    async def filter(self, member: PodInfo, names: list[str], offered: Slots) -> Answer | None:
        if not (state := await self._state_of(member)):
            return None
        if not (node := self._seat(state, member, names, offered)):
            self._hear(state, member, names, offered)
            await self._plan_now(state, member)
            node = self._seat(state, member, names, offered)
        if not node and state.goes_singly:
            return None
        if node:
            state.refused.pop(member.pod.uid, None)
        else:
            state.refused[member.pod.uid] = member.pod
        reason = state.reason if member.pod.uid in self._cluster.pods else _UNSEEN
        why = state.plan.rationale_of(member.pod.uid) if state.plan and node else None
        return Answer(node, reason.removesuffix("."), why)  # kube-scheduler adds its own full stop

    async def preempt(self, member: PodInfo, candidates: list[str]) -> list[Pod] | None:
        """The victims, all on one node. There are none unless the whole gang is sure to fit."""
        if not (state := await self._state_of(member)):
            return None
        state.offers.add(member, self._cluster.nodes.slots_of(candidates))
        await self._wait_for_fellows(state, member)
        await self._plan_now(state, member)
        if state.plan and state.plan.node_of(member.pod.uid):
            return [] if state.we_evict else state.plan.next_victims(member, set(candidates).__contains__)
        return None if state.goes_singly else []

    async def refusal_to_bind(self, member: PodInfo, node: str) -> str | None:
        """As after a failover between filter and bind."""
        if not (state := await self._state_of(member)):
            return None
        if not (state.plan and state.plan.is_open):
            await self._plan_now(state, member)
        if state.plan and state.plan.is_open and state.plan.node_of(member.pod.uid) == node:
            return None
        return None if state.goes_singly else state.reason

    async def catch_up(self) -> None:
        """A new leader first reserves room for the rest of any gang that the last one left partly bound."""
        around = self._around
        if (around.leadership.term, len(around.waiting.behind)) != self._planned_for and around.waiting:
            await self._round_for_a_verb()

    async def round(self) -> None:
        around, planner = self._around, self.planner
        async with self._turn:
            circumstances = around.leadership.term, len(around.waiting.behind)
            if not around.is_ready or (self._planned_for and self._planned_for[0] != circumstances[0]):
                for owner in list(planner.states):
                    planner.forget(owner)
            if around.is_ready:
                gangs = around.waiting.line(lambda pod: pod.in_gang and around.waiting.is_behind(pod))
                line = await in_slices(self._cluster, gangs)
                await in_slices(self._cluster, planner.round(line, may_evict=not around.cache.stale))
                self._planned_for = circumstances

    async def _state_of(self, member: PodInfo) -> GangState | None:
        if not self.planner.governs(member):
            return None
        if not self._around.engine.offline:
            await comes_true(lambda: member.pod.uid in self._cluster.pods, _WATCH_SECONDS, poll_seconds=0.005)
        self._around.waiting.learn_scheduler_of(member.pod.uid)
        return self.planner.state_of(owner_of(member))

    async def _wait_for_fellows(self, state: GangState, member: PodInfo) -> None:
        """Once for each gang, since kube-scheduler places no other pod meanwhile."""
        cluster = self._cluster
        we_evict = self._evictor and self._evictor.serves([member])
        if not (we_evict or self._around.engine.offline or state.was_waited_for):
            state.was_waited_for = True
            await comes_true(
                lambda: not quorum(cluster, member, len(cluster.jobs[member.pod.job].waiting)).obstacle,
                _FELLOWS_SECONDS,
            )

    async def _plan_now(self, state: GangState, member: PodInfo) -> None:
        if not state.unheard or likeness(member) in state.unheard:
            state.not_before = 0  # kube-scheduler has now come to the member that the last plan waited for
        self._asked_about = member.pod.uid
        try:
            await self._round_for_a_verb()
        finally:
            self._asked_about = ""

    async def _round_for_a_verb(self) -> None:
        with contextlib.suppress(TimeoutError):  # the loop finishes it, and nudges
            async with asyncio.timeout(VERB_SECONDS):
                await self.round()

    def _hear(self, state: GangState, member: PodInfo, names: list[str], offered: Slots) -> None:
        cluster, plan, before = self._cluster, state.plan, state.offers.version
        if names == [member.nominated_node]:  # it asks about the others if we refuse this one
            state.offers.add(member, offered)
        else:
            slots, nominees = cluster.nodes.all_slots(), cluster.holds.nominated_against(member.pod)
            expected = self.planner.unrestricted.filter(member, nominees, slots).passing
            unsure = self._around.nominated_nodes()
            if plan:  # kube-scheduler counts its own nominees and binds before we can see them
                unsure += [*(pod.node for pod in plan.victims), *filter(None, map(plan.node_of, plan.passed))]
            expected &= ~cluster.nodes.mask_of(cluster.nodes.slots_of(unsure))[slots]
            state.offers.add_all(member, offered, slots[expected], len(cluster.jobs[member.pod.job].unbound))
        if state.offers.version != before:
            state.rests_until = 0

    def _seat(self, state: GangState, member: PodInfo, names: list[str], offered: Slots) -> str | None:
        """From an open plan: its own node, a like member's, or else any that leaves the others theirs."""
        plan, cycle, uid = state.plan, self.planner.unrestricted, member.pod.uid
        if not (plan and plan.is_open and plan.node_of(uid)) or not (plan.passed or plan.has_room()):
            return None
        ahead = cycle.ahead_of(
            [member, *(each.pod_info for each in plan.seats)] if self._cluster.holds.nominated else [member]
        )
        node = plan.seat_among(member, set(names))
        if not (node and cycle.place_on(member, node, ahead)):
            if names == [member.nominated_node] or plan.present_victims:
                return None
            with self._cluster.what_if(
                beside=[each.pod for each in plan.seats if each.pod_info.pod.uid != uid]
            ):
                if not len(feasible := offered[cycle.filter(member, ahead, offered).passing]):
                    return None
                node = (why := cycle.engine.choose(member, feasible)).node
                if seat := cycle.place_on(member, node, ahead):
                    plan.move(seat._replace(why=why.but(fitting=len(feasible))))
        if not plan.passed:
            plan.keep_from_urgent_pods()
        plan.passed.add(uid)
        return node

    def _nudge(self, pods: Iterable[Pod]) -> None:
        self._around.nudge([pod for pod in pods if pod.uid != self._asked_about])

    def _evict(self, state: GangState, plan: GangPlan) -> None:
        around, seats = self._around, plan.seats
        term = around.leadership.term

        def may_write() -> bool:
            plan.extend()
            is_current = state.plan is plan and around.leadership.term == term
            return is_current and self.planner.governs(seats[0].pod_info) and len(plan.seats) == len(seats)

        async def see_through(evictor: JobEvictor) -> None:
            with contained(log, "cannot preempt for a gang", seats[0].pod):
                if not await evictor.preempt(seats, may_write, "the whole gang") and state.plan is plan:
                    # A victim that the API server refused is passed over, so another plan may do at once.
                    backs_off = not evictor.was_refused(plan.victims)
                    self.planner.drop(owner_of(seats[0].pod_info), state, "its preemption failed", backs_off)

        if self._evictor:
            around.start(see_through(self._evictor))

    def _dropped(self, owner: JobKey, state: GangState, plan: GangPlan, why: str) -> None:
        around, seats = self._around, plan.seats
        if not around.is_ready:
            return
        if state.we_evict and self._evictor:
            around.start(self._evictor.release([each.pod for each in seats]))
        around.metrics.gang_plans_dropped.inc()
        if has_expired := plan.has_expired():
            self.on_expiry(owner)
        # A plan that only met kube-scheduler's first offer is no news.
        if why and (has_expired or plan.is_open or plan.victims):
            around.tell(
                (each.pod_info.pod for each in seats), "RoomReleased", f"Released its room: {why}", "Warning"
            )
