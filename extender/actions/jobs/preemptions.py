"""Preemptions that start from the watch and not from a verb: who may have one, and seeing it through."""

import logging
from collections.abc import Callable, Sequence

from cachetools import TTLCache

from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.preemption.preemptor import FOR_CLAIMS, Cause
from extender.model.pod.record import Pod
from extender.placement.decision import Placement
from extender.placement.queueing.line import WaitingJob
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

MAX_PLANS = 64  # under way at once
MAX_REMEMBERED = 10_000
MEMORY_SECONDS = 1800.0
_MAX_PREEMPTIONS = 3  # in that time. A pod that still waits is kept out by something that we cannot see
REPLAN_SECONDS = 5.0  # budgets, rate limits and the age of victims change with no event that we count
_BACKOFF_SECONDS = 10.0  # after a preemption has failed


class Preemptions:
    def __init__(self, around: Surroundings, evictor: JobEvictor, is_ours: Callable[[Pod], bool]) -> None:
        self._around = around
        self._cluster = cluster = around.engine.cluster
        self._evictor = evictor
        self._is_ours = is_ours
        self._planned_on: object = None
        self._failed = TTLCache[str, bool](MAX_REMEMBERED, _BACKOFF_SECONDS, cluster.clock)
        self._done = TTLCache[str, int](MAX_REMEMBERED, MEMORY_SECONDS, cluster.clock)

    def is_time_to_plan(self) -> bool:
        """Whether anything has changed since this last said yes."""
        around, cluster = self._around, self._cluster
        tick = cluster.clock() // REPLAN_SECONDS
        planned_on = cluster.revision, around.waiting.version, around.engine.policy, tick
        if is_time := around.is_ready and not around.cache.stale and planned_on != self._planned_on:
            self._planned_on = planned_on
        return is_time

    def has_had_one(self, pod: Pod) -> bool:
        return pod.uid in self._done

    def may_have_one(self, pod: Pod) -> bool:
        holds, uid = self._cluster.holds, pod.uid
        is_served = any(
            uid in each for each in (holds.nominated, holds.assumed, holds.reserving, holds.planned)
        )
        has_failed = uid in self._failed or self._done.get(uid, 0) >= _MAX_PREEMPTIONS
        return holds.waits(uid) and not (is_served or has_failed) and len(holds.reserving) < MAX_PLANS

    def begin(self, placements: Sequence[Placement]) -> bool:
        """Reserves the room in memory, if the plan is still wanted and the rate limit allows it."""
        holds, job = self._cluster.holds, WaitingJob([each.pod_info for each in placements])
        if not all(self.may_have_one(m.pod) and not holds.nodes_reserved_for(m.pod.uid) for m in job.members):
            return False
        if not self._evictor.admits(job, victims := [pod for each in placements for pod in each.victims]):
            return False
        self._cluster.chosen_victims.choose(job.first.pod, victims)
        for each in placements:
            self._cluster.begin_reserving(each.pod)
        return True

    async def see_through(
        self,
        placements: Sequence[Placement],
        whom: str,
        cause: Cause = FOR_CLAIMS,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> bool:
        """After `begin`. Whether the victims are going."""
        pods, around, are_going = [each.pod for each in placements], self._around, False
        term = around.leadership.term

        def may_write() -> bool:
            all_wait = all(self._cluster.holds.waits(pod.uid) and self._is_ours(pod) for pod in pods)
            return all_wait and around.leadership.term == term and is_wanted()

        try:
            with contained(log, "cannot preempt for a pod", pods[0]):
                if are_going := await self._evictor.preempt(placements, may_write, whom, cause):
                    self._done.update({pod.uid: self._done.get(pod.uid, 0) + 1 for pod in pods})
                # A victim that the API server refused is passed over, so another plan may do at once.
                elif not self._evictor.was_refused([v for each in placements for v in each.victims]):
                    self._failed.update({pod.uid: True for pod in pods})
        finally:
            for pod in pods:
                self._cluster.end_reserving(pod.uid)
        return are_going
