"""The clock of a replay. Every job is run to its end, and nobody is evicted."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from extender.simulate.jobs.trace import GPUS_PER_NODE, TraceJob
from extender.simulate.runs import Report


class Start(NamedTuple):
    job: TraceJob
    at: int
    nodes: Sequence[int]  # one for each pod

    @property
    def wait(self) -> int:
        return self.at - self.job.submitted

    @property
    def end(self) -> int:
        return self.at + self.job.seconds


class Queueing(Protocol):
    wakes_at: float  # when it may act even though no job comes or ends

    def submit(self, job: TraceJob) -> None: ...

    def finish(self, start: Start) -> None: ...

    def start_jobs(self, now: int) -> Iterable[Start]: ...


def replay(jobs: Sequence[TraceJob], nodes: int, queueing: Queueing, report: Report) -> list[Start]:
    coming, starts, free = deque(jobs), list[Start](), [GPUS_PER_NODE] * nodes
    running: list[tuple[int, int]] = []  # its end, and its position in `starts`
    while len(starts) < len(jobs):
        events = coming[0].submitted if coming else math.inf, running[0][0] if running else math.inf
        now = math.ceil(min(*events, queueing.wakes_at))
        while running and running[0][0] <= now:
            queueing.finish(ended := starts[heapq.heappop(running)[1]])
            for node in ended.nodes:
                free[node] += ended.job.gpus_per_pod
        while coming and coming[0].submitted <= now:
            queueing.submit(coming.popleft())
        for start in queueing.start_jobs(now):
            for node in start.nodes:
                free[node] -= start.job.gpus_per_pod
            if len(start.nodes) != start.job.pods or any(free[node] < 0 for node in start.nodes):
                raise RuntimeError(f"{start.job.name} was started in part, or on GPUs that are in use")
            heapq.heappush(running, (start.end, len(starts)))
            starts.append(start)
        report(len(starts) / len(jobs))
    return starts
