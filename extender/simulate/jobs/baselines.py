"""The usual ways of queueing, to compare with. Each starts gangs whole, on the fullest nodes that fit."""

import math
from collections.abc import Iterator

from extender.simulate.jobs.replay import Start
from extender.simulate.jobs.trace import GPUS_PER_NODE, TraceJob


class BestEffort:
    """Oldest first, and whatever fits passes whatever does not."""

    wakes_at = math.inf

    def __init__(self, nodes: int) -> None:
        self._free = [GPUS_PER_NODE] * nodes
        self._running: list[dict[str, Start]] = [{} for _ in range(nodes)]
        self._waiting: dict[str, TraceJob] = {}

    def submit(self, job: TraceJob) -> None:
        self._waiting[job.name] = job

    def finish(self, start: Start) -> None:
        for node in start.nodes:
            self._free[node] += start.job.gpus_per_pod
            del self._running[node][start.job.name]

    def start_jobs(self, now: int) -> Iterator[Start]:
        for job in list(self._waiting.values()):
            if start := self._start(job, now, self._free):
                yield start

    def _start(self, job: TraceJob, now: int, usable: list[int]) -> Start | None:
        if max(usable) < job.gpus_per_pod:
            return None
        fitting = [node for node, gpus in enumerate(usable) if gpus >= job.gpus_per_pod]
        if len(fitting) < job.pods:
            return None
        start = Start(job, now, sorted(fitting, key=self._free.__getitem__)[: job.pods])
        del self._waiting[job.name]
        for node in start.nodes:
            self._free[node] -= job.gpus_per_pod
            self._running[node][job.name] = start
        return start


class Fifo(BestEffort):
    """Nobody passes the oldest waiting job."""

    def start_jobs(self, now: int) -> Iterator[Start]:
        while self._waiting and (start := self._start(next(iter(self._waiting.values())), now, self._free)):
            yield start


class Easy(Fifo):
    """As Slurm's backfill, told every duration: a job passes the oldest only if that is not delayed."""

    def start_jobs(self, now: int) -> Iterator[Start]:
        yield from super().start_jobs(now)
        if len(self._waiting) < 2 or not any(self._free):
            return
        head, *others = self._waiting.values()
        soonest = sorted((self._has_room_at(node, head, now), node) for node in range(len(self._free)))[
            : head.pods
        ]
        starts_at, reserved = soonest[-1][0], {node for _, node in soonest}
        elsewhere = None
        for job in others:
            if elsewhere is None:
                elsewhere = [0 if node in reserved else gpus for node, gpus in enumerate(self._free)]
            if start := self._start(job, now, self._free if now + job.seconds <= starts_at else elsewhere):
                elsewhere = None
                yield start

    def _has_room_at(self, node: int, job: TraceJob, now: int) -> int:
        free = self._free[node]
        for end, gpus in sorted((each.end, each.job.gpus_per_pod) for each in self._running[node].values()):
            if free < job.gpus_per_pod:
                free, now = free + gpus, end
        return now
