"""Finds the node on which preemption does least harm, for a pod that fits nowhere."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from extender.cluster.arrays import Slots
from extender.model.incoming import Incoming
from extender.model.pods import Pod
from extender.placement.engine import Engine
from extender.placement.victims import (
    LOWEST_PRIORITY,
    Harm,
    choose_victims,
    evictable_below,
    harm_of,
    shortfall,
)

# Estimates cost about 30 microseconds a node and exact answers a few milliseconds, all on the event loop.
MAX_ESTIMATED_NODES = 1000
MAX_EXAMINED_NODES = 100
ENOUGH_ANSWERS = 20


class Eviction(NamedTuple):
    node: str
    victims: list[Pod]


def cheapest_eviction(
    engine: Engine, incoming: Incoming, slots: Slots, fits_on: Callable[[int], bool]
) -> Eviction | None:
    cluster, priority = engine.cluster, incoming.pod.priority
    if not any(other < priority for other in cluster.firm.priorities):
        return None
    estimates = []
    for slot in slots.tolist():
        lower = evictable_below(cluster, incoming.pod, slot)
        if lower and (least := _least_harm(shortfall(cluster, incoming.pod, slot), lower)):
            estimates.append((least, slot, lower))
            if len(estimates) == MAX_ESTIMATED_NODES:
                break
    answers: list[tuple[Harm, int, list[Pod]]] = []
    for least, slot, lower in sorted(estimates, key=lambda each: each[:2])[:MAX_EXAMINED_NODES]:
        if answers and (len(answers) == ENOUGH_ANSWERS or min(answers)[0] <= least):
            break
        if victims := choose_victims(cluster, incoming.pod, slot, lower, partial(fits_on, slot)):
            answers.append((harm_of(cluster, victims), slot, victims))
    if not answers:
        return None
    _, slot, victims = min(answers)
    return Eviction(cluster.nodes.names[slot], victims)


def _least_harm(short: dict[str, int], lower: list[Pod]) -> Harm | None:
    """A bound from resources alone, which the true harm cannot be below. None if they cannot be freed."""
    ceiling, count = LOWEST_PRIORITY, 0
    by_priority = sorted(lower, key=lambda pod: LOWEST_PRIORITY if pod.terminating else pod.priority)
    for resource, missing in short.items():
        for pod in by_priority:
            missing -= pod.demand.get(resource, 0)
            if missing <= 0:
                ceiling = ceiling if pod.terminating else max(ceiling, pod.priority)
                break
        else:
            return None
    living = [pod for pod in lower if not pod.terminating]
    if len(living) == len(lower):  # whatever the pod lacks, such as room on a card, somebody has to go
        ceiling, count = max(ceiling, by_priority[0].priority), 1
    for resource, missing in short.items():
        missing -= sum(pod.demand.get(resource, 0) for pod in lower if pod.terminating)
        largest = max((pod.demand.get(resource, 0) for pod in living if pod.priority <= ceiling), default=0)
        count = max(count, math.ceil(missing / largest) if largest else 0)
    return Harm(0, ceiling, count, count * min((pod.priority for pod in living), default=0))
