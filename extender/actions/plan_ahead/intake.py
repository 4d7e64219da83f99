"""Keeps a `SchedulerQueue` for each of our schedulers, from the watch."""

from collections import defaultdict
from collections.abc import Callable

from extender.actions.plan_ahead.scheduler_queue import QueuedPod, SchedulerQueue
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod


class Intake:
    def __init__(self, is_ours: Callable[[Pod], bool]) -> None:
        self.queues: dict[str, SchedulerQueue] = defaultdict(SchedulerQueue)  # by schedulerName
        self._is_ours = is_ours
        self._arrivals: dict[str, int] = {}  # a gated pod keeps its place in the queue
        self._scheduler_of: dict[str, str] = {}  # of each pod that has ever been queued

    def saw(self, pod: Pod, raw: Json, was_asked_about: bool) -> bool:
        """Whether the pod has joined a queue. None joins twice."""
        if not self._is_ours(pod):
            return False
        # Versions rise with each write, so they also put the pods of a list in order.
        version = int(pod.resource_version) if pod.resource_version.isdecimal() else 0
        arrival, queue = self._arrivals.setdefault(pod.uid, version), self.queues[pod.scheduler]
        # One that has failed comes back when kube-scheduler sees fit, and is for preemption to nominate.
        if was_asked_about or pod.was_tried or not pod.is_waiting:
            queue.remove(pod.uid)
        elif queued := queue.get(pod.uid):
            if not pod.nominated_node:  # otherwise it is planned already
                queued.pod, queued.raw = pod, conform(raw, object_schema.POD, "Pod")
        elif pod.uid not in self._scheduler_of:
            queue.add(QueuedPod(pod, conform(raw, object_schema.POD, "Pod"), arrival))
            self._scheduler_of[pod.uid] = pod.scheduler
            return True
        return False

    def left(self, uid: str) -> None:
        self._arrivals.pop(uid, None)
        if scheduler := self._scheduler_of.pop(uid, None):
            self.queues[scheduler].remove(uid)
