"""Events that tell a waiting job's owner where it stands."""

import math
from dataclasses import dataclass
from itertools import islice

from extender.actions.jobs.surroundings import Surroundings
from extender.model.jobs import JobKey
from extender.model.pod.record import Pod
from extender.placement.cycle import Cycle
from extender.placement.queueing.status import statuses
from extender.placement.steps import Steps

_MAX_JOBS = 200  # from the head of the line. Each costs a look at every node
_SILENT_SECONDS = 3.0  # most jobs have started by then
_UNTRIED_SECONDS = 60.0  # a burst has passed by then
# The counts change with every pod that ends, so a job hears of them less and less often.
_FIRST_GAP_SECONDS = 2.0
_MAX_GAP_SECONDS = 600.0
_REPEAT_SECONDS = 1800.0  # the API server keeps an Event for an hour


@dataclass(slots=True)
class _Told:
    message: str
    holds: bool
    at: float
    gap: float


class Announcer:
    def __init__(self, around: Surroundings, cycle: Cycle) -> None:
        self._around = around
        self._cycle = cycle
        self._told: dict[JobKey, _Told] = {}

    def round(self) -> Steps[None]:
        around, cluster = self._around, self._around.engine.cluster
        line = yield from around.waiting.line(self._is_stuck)
        policy = around.engine.policy
        line = [
            j
            for j in line
            if (policy.gangs.enabled if j.first.gang else policy.queueing.hold_after < math.inf)
        ]
        earlier, self._told, now = self._told, {}, cluster.clock()
        for job, status in islice(statuses(self._cycle, line), _MAX_JOBS):
            told, message, holds = earlier.get(job.owner), str(status), bool(status.held_nodes)
            is_starting = any(each.pod.uid in cluster.holds.planned for each in job.members)
            is_news = not told or holds != told.holds or now - told.at >= _REPEAT_SECONDS
            is_update = told and message != told.message and now - told.at >= told.gap
            has_waited = holds or cluster.wall_clock() - job.since >= _SILENT_SECONDS
            if (is_news or is_update) and has_waited and not is_starting:
                reason = "RoomHeld" if holds else "RoomReleased" if told and told.holds else "Waiting"
                around.tell((each.pod for each in job.members), reason, message)
                told = _Told(
                    message, holds, now, min(2 * told.gap, _MAX_GAP_SECONDS) if told else _FIRST_GAP_SECONDS
                )
            if told:
                self._told[job.owner] = told
            yield

    def _is_stuck(self, pod: Pod) -> bool:
        """A single pod that its scheduler has not come to yet waits for its turn, and not for room."""
        around = self._around
        waited = around.engine.cluster.wall_clock() - pod.since
        is_overdue = waited >= min(_UNTRIED_SECONDS, around.engine.policy.queueing.hold_after)
        return (pod.in_gang or pod.was_tried or is_overdue) and around.waiting.is_ours(pod)
