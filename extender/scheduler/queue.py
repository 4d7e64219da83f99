"""Pods waiting for the built-in scheduler.

active          ready to be tried, by priority and then age
backoff         becomes active at a set time
unschedulable   waits for a kind of change that could help, then serves out its backoff
gated           has scheduling gates, or belongs to a scheduler that we are not standing in for
in flight       being bound, or preempting
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from extender.actions.reporter import Waiting
from extender.cluster.changes import Change
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo

FIRST_BACKOFF = 0.5  # seconds, doubled after each failure
MAX_BACKOFF = 10.0  # kube-scheduler's default
# As in kube-scheduler, a pod is retried after this long, in case we missed the change that helps it.
MAX_UNSCHEDULABLE_SECONDS = 300.0
_MIN_PARK_SECONDS = 0.1  # a deadline that has just passed must not make the loop spin


class State(Enum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in_flight"


@dataclass(slots=True, eq=False)
class QueuedPod:
    raw: Json
    pod_info: PodInfo
    state: State | None = None  # None when not in the queue
    edits: int = 0  # rises when the pod asks for something else, or no longer waits
    failures: int = 0
    not_before: float = 0.0
    reported: Waiting | None = None
    ticket: int = 0  # heap items with an older one are void


class Queue:
    def __init__(self, clock: Callable[[], float], order: Callable[[QueuedPod], tuple[Any, ...]]) -> None:
        self.sizes: Counter[State | None] = Counter()
        self._clock = clock
        self._order = order
        self._tickets = itertools.count(1)
        self._active: list[tuple[Any, int, QueuedPod]] = []
        self._timers: list[tuple[Any, int, QueuedPod]] = []
        self._woken_by: dict[Change, set[QueuedPod]] = {change: set() for change in Change}

    def activate(self, entry: QueuedPod) -> None:
        self.move(entry, State.ACTIVE)
        self._push(self._active, self._order(entry), entry)

    def retry_at(self, entry: QueuedPod, when: float) -> None:
        self.move(entry, State.BACKOFF)
        self._push(self._timers, when, entry)

    def back_off(self, entry: QueuedPod) -> None:
        self._count_failure(entry)
        self.retry_at(entry, entry.not_before)

    def park(self, entry: QueuedPod, until: Iterable[Change], at_most: float = math.inf) -> None:
        self._count_failure(entry)
        self.move(entry, State.UNSCHEDULABLE)
        seconds = min(max(at_most, _MIN_PARK_SECONDS), MAX_UNSCHEDULABLE_SECONDS)
        self._push(self._timers, self._clock() + seconds, entry)
        for change in until:
            self._woken_by[change].add(entry)

    def wake(self, changes: Collection[Change]) -> None:
        for change in changes:
            for entry in list(self._woken_by[change]):
                self.retry_at(entry, entry.not_before)

    def pop(self) -> QueuedPod | None:
        while self._timers and self._timers[0][0] <= self._clock():
            _, ticket, entry = heapq.heappop(self._timers)
            if ticket == entry.ticket:
                self.activate(entry)
        while self._active:
            _, ticket, entry = heapq.heappop(self._active)
            if ticket == entry.ticket:
                self.move(entry, State.IN_FLIGHT)
                return entry
        return None

    def move(self, entry: QueuedPod, state: State | None) -> None:
        if entry.state is State.UNSCHEDULABLE:
            for waiting in self._woken_by.values():
                waiting.discard(entry)
        self.sizes[entry.state] -= 1
        self.sizes[state] += 1
        entry.state, entry.ticket = state, next(self._tickets)

    def _count_failure(self, entry: QueuedPod) -> None:
        entry.not_before = self._clock() + min(FIRST_BACKOFF * 2 ** min(entry.failures, 10), MAX_BACKOFF)
        entry.failures += 1

    def _push(self, heap: list[tuple[Any, int, QueuedPod]], key: Any, entry: QueuedPod) -> None:
        # A standby never pops, so void items are cleared here, once they are about half of the heap.
        if len(heap) > 2 * sum(self.sizes[state] for state in State) + 100:
            heap[:] = [item for item in heap if item[1] == item[2].ticket]
            heapq.heapify(heap)
        heapq.heappush(heap, (key, entry.ticket, entry))
