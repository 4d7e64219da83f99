"""The search for the node on which the fewest moves make room."""

from collections.abc import Callable
from typing import NamedTuple

from extender.rebalance.draft import Step
from extender.rebalance.residents import Resident
from extender.rebalance.turn import Goal, Turn

# Nodes are tried in order of their least possible cost, so the best is nearly always among the first.
MAX_NODES_TRIED = 32


class Cost(NamedTuple):
    pods: int
    gpus: int


class Prospect(NamedTuple):
    least_cost: Cost
    slot: int
    movable: list[Resident]


# From a node's movable pods, those that have to go; None if even all of them are too few.
Chooser = Callable[[int, list[Resident]], list[Resident] | None]


def cheapest_clearing(
    turn: Turn, prospects: list[Prospect], choose: Chooser, goal: Goal
) -> tuple[int, list[Step]] | None:
    """The node, and its moves, which are made in the draft."""
    best: tuple[Cost, int, list[Step]] | None = None
    for prospect in sorted(prospects, key=lambda each: each[:2])[:MAX_NODES_TRIED]:
        if best and prospect.least_cost >= best[0]:
            break
        if steps := _clear(turn, prospect, choose, goal):
            turn.draft.take_back(steps)
            cost = cost_of([step.move.resident for step in steps])
            best = best if best and best[0] <= cost else (cost, prospect.slot, steps)
    if not best:
        return None
    for step in best[2]:
        turn.draft.take(step)
    return best[1:]


def cost_of(residents: list[Resident]) -> Cost:
    return Cost(len(residents), sum(each.gpus for each in residents))


def _clear(turn: Turn, prospect: Prospect, choose: Chooser, goal: Goal) -> list[Step] | None:
    movable = list(prospect.movable)
    while chosen := choose(prospect.slot, movable):
        if reason := turn.allowance.refusal([each.pod for each in chosen]):
            turn.note(reason)
            return None
        if isinstance(tried := turn.try_together(chosen, goal), list):
            return tried
        movable.remove(tried)  # smaller pods may have places where it has none
    return None
