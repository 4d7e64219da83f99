"""Preemption for a single pod that waits on DRA devices. kube-scheduler frees none, and never asks us."""

import logging
from collections.abc import Callable, Hashable

from cachetools import TTLCache

from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.preemptions import MAX_REMEMBERED, MEMORY_SECONDS, Preemptions
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.pacing import in_slices
from extender.cluster.arrays import Slots
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.devices.claim_fit import lacks_devices
from extender.placement.preemption.eviction_search import Eviction, cheapest_eviction
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.preemption.victims import harm_of
from extender.placement.steps import Steps
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

_ALL_ARE_SPARED = "Cannot evict for its claims: a budget, an opt-out or another safeguard spares its victims"


class ClaimPreemptor:
    def __init__(
        self, around: Surroundings, evictor: JobEvictor, goes_singly: Callable[[PodInfo], bool]
    ) -> None:
        """`goes_singly` is false for a pod that is of use only together with its gang."""
        self._around = around
        self._engine = around.engine
        self._cluster = cluster = around.engine.cluster
        self._evictor = evictor
        self._goes_singly = goes_singly
        self._cycle = Cycle(around.engine)  # by every rule: nobody is evicted on a guess
        self._preemptions = Preemptions(around, evictor, around.waiting.is_behind)
        self._told = TTLCache[str, bool](MAX_REMEMBERED, MEMORY_SECONDS, cluster.clock)

    async def round(self) -> None:
        if self._preemptions.is_time_to_plan():
            await in_slices(self._cluster, self._plan_all())

    def _plan_all(self) -> Steps[None]:
        holds, in_vain = self._cluster.holds, set[Hashable]()
        for job in (yield from self._around.waiting.line(self._uses_devices)):
            for member in filter(self._may_preempt, job.members):
                with contained(log, "cannot preempt for a pod", member.pod):
                    if reserved := holds.nodes_reserved_for(member.pod.uid):
                        self._check_reservation(Placement(member, reserved[0]))
                    elif (kind := (member.kind, member.pod.workload)) not in in_vain:
                        placement = yield from self._plan(member)
                        if not (placement and self._begin(placement)):
                            in_vain.add(kind)
                yield

    def _uses_devices(self, pod: Pod) -> bool:
        has_claims = pod.resource_claims or self._cluster.claims.serves_any(pod.demand)
        return bool(has_claims) and self._around.waiting.is_behind(pod)

    def _may_preempt(self, member: PodInfo) -> bool:
        is_wanted = member.may_preempt and self._evictor.serves([member]) and self._goes_singly(member)
        return is_wanted and self._preemptions.may_have_one(member.pod)

    def _check_reservation(self, reserved: Placement) -> None:
        """If a more urgent pod has taken the room, this one need not wait until its reservation ends."""
        cluster, member = self._cluster, reserved.pod_info
        if not self._preemptions.has_had_one(member.pod):  # the rebalancer may have made it
            return
        leaving = [
            pod.uid
            for pod in cluster.assumed.pods_on(cluster.nodes.slot_of(reserved.node))
            if pod.terminating
        ]
        ahead = [
            pod for pod in cluster.holds.reserved_against(member.pod) if pod.priority > member.pod.priority
        ]
        with cluster.as_if_released(), cluster.what_if(without=leaving, beside=ahead):
            if not lacks_devices(self._engine.state(member, cluster.nodes.slots_of([reserved.node])))[0]:
                return
        cluster.begin_reserving(reserved.pod)  # so that no new plan overtakes the release
        self._around.start(self._release(reserved))

    async def _release(self, reserved: Placement) -> None:
        try:
            await self._evictor.release([reserved.pod])
        finally:
            self._cluster.end_reserving(reserved.pod.uid)

    def _plan(self, member: PodInfo) -> Steps[Placement | None]:
        cluster, pod, slots = self._cluster, member.pod, self._cluster.nodes.all_slots()
        anybody = VictimPolicy.by_priority(self._engine, pod)
        if not (member.need.is_evaluated and anybody.any_on(slots).any()):
            return None
        if (yield from self._around.reclaims_for([member])):
            return None
        # One of these may share a claim with it, and has then chosen the node for both.
        promised = [*cluster.holds.nominated_against(pod), *cluster.holds.reserved_against(pod)]
        with cluster.as_if_released(), cluster.what_if(beside=promised):
            verdict = self._cycle.filter(member, [], slots)
            if verdict.passing.any():
                return None
            slots = slots[verdict.resolvable()]
            # A node that is already being cleared would offer the same victims twice.
            busy = {each.node for each in cluster.holds.reserving.values()}
            names = [name for slot in slots.tolist() if (name := cluster.nodes.names[slot]) not in busy]
            # Where only its other resources are short, kube-scheduler preempts for it as for any pod.
            is_theirs = ~lacks_devices(self._engine.state(member, slots))
            is_theirs &= ~self._engine.filter(member, slots, rules.STOCK).passing
            if (yield from self._cheapest(member, anybody, slots[is_theirs])):
                return None
            ours = anybody._replace(allows=self._evictor.may_evict)
            found = yield from self._cheapest(member, ours, cluster.nodes.slots_of(names))
            # The Eviction API refuses to break a budget, and the victims before that one would die in vain.
            if found and not harm_of(cluster, found.victims).broken_budgets:
                return Placement(member, *found)
            if pod.uid not in self._told and (
                yield from self._cheapest(member, anybody, cluster.nodes.slots_of(names))
            ):
                self._told[pod.uid] = True
                self._around.tell([pod], "FailedPreemption", _ALL_ARE_SPARED, "Warning")
        return None

    def _cheapest(self, member: PodInfo, policy: VictimPolicy, slots: Slots) -> Steps[Eviction | None]:
        def fits_on(node: str) -> bool:
            return self._cycle.place_on(member, node, []) is not None

        return (yield from cheapest_eviction(policy, member.pod, slots, fits_on))

    def _begin(self, placement: Placement) -> bool:
        if has_begun := self._may_preempt(placement.pod_info) and self._preemptions.begin([placement]):
            self._around.start(self._preemptions.see_through([placement], "its claims"))
        return has_begun
