"""Finds the node on which preemption does least harm, for a pod that fits nowhere."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from extender.cluster.arrays import Slots
from extender.cluster.state import Cluster
from extender.model.pod.record import Pod, real_demand
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY, VictimPolicy
from extender.placement.preemption.victims import Harm, broken_jobs, choose_victims, harm_of, shortfall
from extender.placement.steps import Steps

# Estimates cost about 30 microseconds a node and exact answers a few milliseconds, while other pods wait.
MAX_ESTIMATED_NODES = 1000
MAX_EXAMINED_NODES = 100
ENOUGH_ANSWERS = 20  # nodes are examined in order of their estimates, so later ones seldom win


class Eviction(NamedTuple):
    node: str
    victims: list[Pod]


def cheapest_eviction(
    policy: VictimPolicy, preemptor: Pod, slots: Slots, fits_on: Callable[[str], bool]
) -> Steps[Eviction | None]:
    cluster, nodes, candidates = policy.cluster, policy.cluster.nodes, policy.candidates
    slots = slots[policy.any_on(slots)]
    for resource, amount in real_demand(preemptor).items() if len(slots) else ():
        slots = slots[policy.room(resource)[slots] >= amount]
    # By name from here on, since a slot can pass to another node during a pause.
    estimates: list[tuple[Harm, int, str]] = []
    for node in [nodes.names[slot] for slot in slots.tolist()]:
        lower = candidates(slot := nodes.slot_of(node))
        if lower and (least := _least_harm(cluster, shortfall(cluster, preemptor, slot), lower)):
            estimates.append((least, slot, node))
        if len(estimates) == MAX_ESTIMATED_NODES or (yield):
            break
    answers: list[tuple[Harm, int, Eviction]] = []
    for least, place, node in sorted(estimates)[:MAX_EXAMINED_NODES]:
        if answers and (len(answers) == ENOUGH_ANSWERS or min(each[0] for each in answers) <= least):
            break
        slot, fits = nodes.slot_of(node), partial(fits_on, node)
        if victims := (yield from choose_victims(cluster, preemptor, slot, candidates(slot), fits)):
            answers.append((harm_of(cluster, victims), place, Eviction(node, victims)))
    return min(answers, key=lambda each: each[:2])[2] if answers else None


def _least_harm(cluster: Cluster, short: dict[str, int], lower: list[Pod]) -> Harm | None:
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
    in_reach = (pod for pod in lower if pod.terminating or pod.priority <= ceiling)
    alone = [pod for pod in in_reach if not broken_jobs(cluster, [pod])]
    are_enough = alone and all(sum(pod.demand.get(r, 0) for pod in alone) >= n for r, n in short.items())
    lowest = min((pod.priority for pod in living), default=0)
    return Harm(0, ceiling, 0 if are_enough else 1, count, count * lowest)
