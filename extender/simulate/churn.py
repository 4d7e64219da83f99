"""The churn run: pods arrive at random, wait until they fit, run for a random time, and leave.

Time is in minutes. A pod that fits passes older ones that do not, as it does with kube-scheduler.
"""

import heapq
import random
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from extender.model.errors import InvalidInput
from extender.simulate.fill import MAX_PODS
from extender.simulate.floor import Floor
from extender.simulate.placer import Placer
from extender.simulate.workload import PodType, Spot, Workload

MEAN_LIFETIME = 60.0  # it only sets the scale of the waiting times
WARM_UP = 60.0  # what arrives before this is not counted
DURATION = 240.0  # three mean lifetimes are counted after the warm-up


class Visit(NamedTuple):
    arrives: float
    number: int
    lifetime: float
    pod_type: PodType


class Wait(NamedTuple):
    pod_type: PodType
    minutes: float  # so far, if it is not over
    is_over: bool


class Churn(NamedTuple):
    allocated: float  # in percent, the mean over the moments at which a counted pod arrived
    waits: list[Wait]


def draw_visits(workload: Workload, load: int, seed: int) -> list[Visit]:
    """If none waited, the pods would hold `load` percent of the GPUs on average, from the first moment."""
    dice, empty = random.Random(seed), Floor(workload.machines)
    possible = {
        pod_type for pod_type in {pod.pod_type for pod in workload.pods} if len(empty.fitting(pod_type))
    }
    pod_types = [pod.pod_type for pod in workload.pods if pod.pod_type in possible]
    if not (asked := sum(pod_type.gpu_milli for pod_type in pod_types)):
        raise InvalidInput("no GPU pod fits any node, even an empty one")
    at_once = round(workload.gpu_milli * load / 100 * len(pod_types) / asked)
    later = round(at_once * DURATION / MEAN_LIFETIME)
    if at_once + later > MAX_PODS:
        raise InvalidInput(f"keeping these nodes busy would take over {MAX_PODS:,} such pods")
    times = [0.0] * at_once + sorted(dice.uniform(0, DURATION) for _ in range(later))
    return [
        Visit(time, number, dice.expovariate(1 / MEAN_LIFETIME), dice.choice(pod_types))
        for number, time in enumerate(times)
    ]


def churn(workload: Workload, visits: list[Visit], placer: Placer, report: Callable[[float], None]) -> Churn:
    queue, samples = _Queue(placer), []
    for visit in visits:
        queue.run_until(visit.arrives)
        if visit.arrives >= WARM_UP:
            samples.append(placer.floor.allocated)
        queue.add(visit)
        report(visit.number / len(visits))
    queue.run_until(DURATION)
    waits = [
        Wait(pod_type, queue.started.get(number, DURATION) - arrives, number in queue.started)
        for arrives, number, _, pod_type in visits
        if arrives >= WARM_UP
    ]
    return Churn(100 * sum(samples) / max(len(samples), 1) / workload.gpu_milli, waits)


class _Queue:
    def __init__(self, placer: Placer) -> None:
        self.started: dict[int, float] = {}
        self._placer = placer
        self._running: list[tuple[float, Visit, Spot]] = []  # a heap, by the time of leaving
        self._waiting: defaultdict[PodType, deque[Visit]] = defaultdict(deque)

    def add(self, visit: Visit) -> None:
        if visit.pod_type in self._waiting or not self._start(visit, visit.arrives):
            self._waiting[visit.pod_type].append(visit)

    def run_until(self, time: float) -> None:
        while self._running and self._running[0][0] <= time:
            now, visit, spot = heapq.heappop(self._running)
            self._placer.remove(str(visit.number), visit.pod_type, spot)
            self._retry(spot.machine, now)

    def _retry(self, machine: int, now: float) -> None:
        """Only this machine has gained room, so only what fits there is worth another try."""
        pod_types, floor = list(self._waiting), self._placer.floor
        while pod_types := [
            each for each in pod_types if each in self._waiting and floor.fits_on(each, machine)
        ]:
            oldest = min(self._waiting[pod_type][0] for pod_type in pod_types)
            if not self._start(oldest, now):
                pod_types.remove(oldest.pod_type)
                continue
            self._waiting[oldest.pod_type].popleft()
            if not self._waiting[oldest.pod_type]:
                del self._waiting[oldest.pod_type]

    def _start(self, visit: Visit, now: float) -> bool:
        if spot := self._placer.place(str(visit.number), visit.pod_type):
            self.started[visit.number] = now
            heapq.heappush(self._running, (now + visit.lifetime, visit, spot))
        return spot is not None
