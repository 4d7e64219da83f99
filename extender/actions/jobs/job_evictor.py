"""The safeguards of `--evict-for gangs`, `claims` and `teams`. It also clears away an incomplete gang."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence

from extender.actions.jobs.surroundings import Surroundings
from extender.actions.preemption.preemptor import FOR_A_GANG, Cause, Preemptor
from extender.actions.preemption.reserve_and_evict import ReserveAndEvict
from extender.actions.reporter import Reporter
from extender.kube.api import ApiError
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.admission.gangs import gang_size
from extender.placement.decision import Placement
from extender.placement.diagnostics import listed
from extender.placement.preemption.victims import budget_breakers
from extender.placement.queueing.line import WaitingJob, name_of

log = logging.getLogger(__name__)

CAUSES = "gangs", "claims", "teams"
_MINUTE = 60.0


class JobEvictor:
    def __init__(
        self, around: Surroundings, means: ReserveAndEvict, reporter: Reporter, causes: Collection[str]
    ) -> None:
        self.for_gangs, self.for_claims, self.for_teams = (each in causes for each in CAUSES)
        self._engine = around.engine
        self._cluster = around.engine.cluster
        self._means = means
        self._tell = around.tell
        self._preemptor = Preemptor(means, self._cluster, reporter, around.metrics)
        self._evicted_at: deque[float] = deque()
        self._turn = asyncio.Lock()  # a dry run then sees what the last plan did to a budget
        self._logged: dict[str, float] = {}

    @property
    def only_logs(self) -> bool:
        return self._engine.policy.eviction.dry_run

    def serves(self, members: Sequence[PodInfo]) -> bool:
        """Whether we evict for these, and do not leave that to kube-scheduler."""
        for_claims = self.for_claims and self._cluster.catalog.resource_claims.listed
        is_wanted = self.for_gangs or (for_claims and any(each.need.is_evaluated for each in members))
        return is_wanted and self.can_prove(members)

    def can_prove(self, members: Sequence[PodInfo]) -> bool:
        """Whether we can tell that these would start, given room."""
        if any(each.unevaluated or each.need.unknown for each in members):
            return False
        # A pod cannot start before its claims have been made, which a quota may prevent.
        return all(claim for each in members for *_, claim in self._cluster.claims.entries_of(each.pod))

    def may_evict(self, pod: Pod) -> bool:
        return self._means.may_evict_safely(pod)

    def admits(self, job: WaitingJob, victims: Sequence[Pod]) -> bool:
        """Whether to go ahead, which uses up so much of the rate limit. One plan alone may exceed it."""
        now, living = self._cluster.clock(), [pod for pod in victims if not pod.terminating]
        if self.only_logs:
            self._logged = {name: when for name, when in self._logged.items() if now - when < _MINUTE}
            if living and (name := name_of(self._cluster, job.owner)) not in self._logged:
                self._logged[name] = now
                log.info("would evict", extra={"job": name, "victims": [pod.full_name for pod in living]})
            return False
        while self._evicted_at and now - self._evicted_at[0] > _MINUTE:
            self._evicted_at.popleft()
        total = len(self._evicted_at) + len(living)
        if living and self._evicted_at and total > self._engine.policy.eviction.max_pods_per_minute:
            return False
        self._evicted_at += [now] * len(living)
        return True

    async def preempt(
        self, seats: Sequence[Placement], may_write: Callable[[], bool], whom: str, cause: Cause = FOR_A_GANG
    ) -> bool:
        """Whether the victims are going."""
        victims = [victim for each in seats for victim in each.victims]
        placements = [each._replace(victims=[v for v in victims if v.node == each.node]) for each in seats]
        living, members = [pod for pod in victims if not pod.terminating], [each.pod for each in seats]
        try:
            async with self._turn:
                await self._preemptor.preempt(placements, may_write, cause)
        except ApiError as error:
            log.warning("preemption failed", extra={"pod": members[0].full_name, "error": str(error)})
            self._tell(members, "FailedPreemption", f"Cannot evict for {whom}: {error}", "Warning")
            return False
        nodes = listed(sorted({pod.node for pod in living}))
        done = (
            f"Evicted {len(living)} pod(s) from {nodes}"
            if living
            else "Reserved the room of terminating pods"
        )
        self._tell(members, "Preempting", f"{done} for {whom}")
        return True

    def was_refused(self, victims: Sequence[Pod]) -> bool:
        return any(pod.uid in self._means.refused for pod in victims)

    async def release(self, placed: Sequence[Pod]) -> None:
        for pod in placed:
            await self._means.release(pod)

    def remnant_of(self, job: WaitingJob) -> list[Pod]:
        """The bound members of a gang that never completed, once they have idled their GPUs for too long."""
        cluster, first = self._cluster, job.first
        record, size = (
            cluster.jobs[job.owner],
            first.gang and gang_size(cluster, first.gang, first.pod.namespace),
        )
        bound = [pod for pod in record.placed if not pod.terminating]
        if not size or record.succeeded or len(bound) >= size or not any(pod.gpu_request for pod in bound):
            return []
        last_start, timeout = (
            max(pod.since for pod in bound),
            self._engine.policy.gangs.evict_incomplete_after,
        )
        is_overdue = job.is_half_started(cluster) and cluster.wall_clock() - last_start >= timeout
        is_starting = any(pod.uid in cluster.holds.assumed for pod in bound) or any(
            cluster.holds.nodes_reserved_for(each.pod.uid) or each.pod.uid in cluster.holds.nominated
            for each in job.members
        )
        may_go = all(map(self.may_evict, bound)) and not budget_breakers(cluster, bound)
        return bound if is_overdue and may_go and not is_starting else []

    async def clear(self, job: WaitingJob, remnant: list[Pod], may_write: Callable[[], bool]) -> None:
        message = "Evicted because the rest of its gang did not start"
        try:
            async with self._turn:
                await self._preemptor.evict(remnant, "GangIncomplete", message, may_write)
        except ApiError as error:
            log.warning(
                "cannot evict an incomplete gang", extra={"pod": job.first.pod.full_name, "error": str(error)}
            )
        else:
            message = f"Evicted the {len(remnant)} bound member(s) of the gang, since the rest did not start"
            self._tell((each.pod for each in job.members), "GangIncomplete", message, "Warning")
