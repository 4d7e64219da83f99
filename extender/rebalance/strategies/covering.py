"""The fewest pods, and then the fewest GPUs, whose requests add up to what a node lacks."""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from extender.model.pod.demand import Amounts
from extender.rebalance.state.residents import Resident, eviction_order

# The problem is NP-hard. The first descent is the greedy answer, and nearly always ends the search.
_MAX_BRANCHES = 200


class Cost(NamedTuple):
    pods: int
    gpus: int


def cost_of(residents: list[Resident]) -> Cost:
    return Cost(len(residents), sum(each.gpus for each in residents))


def cheapest_cover(residents: list[Resident], lacking: Amounts) -> list[Resident] | None:
    """With pods of 4, 2, 1 and 1 GPUs: the 2 when two are lacking, the 4 when three, 4 and 1 when five."""

    def use_of(resident: Resident) -> float:
        return sum(min(resident.pod.demand.get(resource, 0) / n, 1) for resource, n in lacking.items())

    useful = list(filter(use_of, residents))
    useful.sort(key=lambda each: (-use_of(each), each.gpus, eviction_order(each)))
    best: list[Resident] | None = None
    branches: list[tuple[list[Resident], list[Resident], Amounts]] = [([], useful, lacking)]
    for _ in range(_MAX_BRANCHES):
        if not branches:
            break
        chosen, rest, missing = branches.pop()
        if not (least := _least_cost(chosen, rest, missing)) or (best and least >= cost_of(best)):
            continue
        if not missing:
            best = chosen
            continue
        first, demand = rest[0], rest[0].pod.demand
        # The branch that skips this pod skips those with the same demand too, since they would do no better.
        branches.append((chosen, [each for each in rest if each.pod.demand != demand], missing))
        left = {name: n - demand.get(name, 0) for name, n in missing.items() if n > demand.get(name, 0)}
        branches.append(([*chosen, first], rest[1:], left))
    return best


def _least_cost(chosen: list[Resident], rest: list[Resident], missing: Amounts) -> Cost | None:
    """No way to complete the choice is cheaper. None if there is no way."""
    more = 0
    for resource, amount in missing.items():
        sizes = sorted((each.pod.demand.get(resource, 0) for each in rest), reverse=True)
        more = max(more, bisect_left(list(accumulate(sizes)), amount) + 1)
    if more > len(rest):
        return None
    return Cost(len(chosen) + more, cost_of(chosen).gpus + sum(sorted(each.gpus for each in rest)[:more]))
