"""Scores that keep GPUs usable, 0 to 100."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import cards_of
from extender.placement.filters.gpu_rules import model_rank
from extender.placement.packing import fragmentation
from extender.placement.packing.gpu_room import installed_gpus, room_on

# Cards sold under one size report slightly different amounts: 81559 and 81920 MiB are both "80GB".
_SAME_SIZE = 1.1
# A card is sought after when the pods that need its node hold half a GPU for each one left for them, over
# and above the least wanted card on offer. So they keep room to grow to three times their size.
_SOUGHT_AFTER = 0.5
_LONG_RUN_SECONDS = 6 * 3600  # gets half the points, which tells minutes from hours and hours from days


def model_order(state: CycleState) -> Ints | None:
    wanted = state.pod_info.annotations.models
    if len(wanted) < 2:
        return None

    def score(rank: int | None) -> int:
        return 0 if rank is None else 100 * (len(wanted) - rank) // len(wanted)

    cards = cards_of(state, next(iter(state.pod_info.gpus), None))
    return cards.numbers(lambda card: score(card and model_rank(card, wanted)), state.slots)


def smallest_card(state: CycleState, viable: Mask) -> Floats | None:
    """100 for the smallest card that serves; under 50 for the others, so that packing cannot outvote it.

    A card gets 0, however small, when other pods need nodes like its own and those are running out.
    """
    resource = next(iter(state.pod_info.gpus))
    key = smallest_card, resource, state.policy.gpu, state.pod_info.need.requests
    by_slot = state.cluster.nodes.remembered(key, lambda: _card_sizes(state, resource))
    if not len(by_slot) or not np.count_nonzero(viable):
        return None
    sizes = by_slot[state.slots]
    pressure = fragmentation.pressure(state)
    sought_after = pressure > pressure[viable].min() + _SOUGHT_AFTER
    if not len(on_offer := sizes[viable & (sizes > 0) & ~sought_after]):
        return None
    smallest = int(on_offer.min())
    points = np.where(sizes <= smallest * _SAME_SIZE, 100.0, 50 * smallest / np.maximum(sizes, 1))
    return np.where(sought_after, 0.0, points)


def _card_sizes(state: CycleState, resource: str) -> Ints:
    """MiB per slot; empty if all cards are of one size."""
    cards = cards_of(state, resource)
    known = [card.memory_mib for card in cards.values if card and card.memory_mib]
    if not known or max(known) <= min(known) * _SAME_SIZE:
        return zeros(0)
    return cards.numbers(lambda card: (card and card.memory_mib) or 0, np.arange(len(cards.codes)))


def packing(state: CycleState, viable: Mask) -> Floats:
    """100 where the fewest usable GPUs are lost, 50 where one more is lost, 33 for two more."""
    losses = fragmentation.losses(state)
    least = losses[viable].min() if np.count_nonzero(viable) else losses.min()
    points: Floats = 100 / (1 + np.maximum(losses - least, 0))
    return points


def long_runners(state: CycleState) -> Floats | None:
    """Higher where a GPU pod has run for long. That node will not be free soon anyway, and others may."""
    ages = state.cluster.wall_clock() - state.cluster.oldest_gpu_pod[state.slots]
    if ages.max() <= 0:
        return None
    ages = np.maximum(ages, 0)
    points: Floats = 100 * ages / (ages + _LONG_RUN_SECONDS)
    return points


def gpu_spreading(state: CycleState) -> Floats:
    """The share of the node's GPUs that is free."""
    points: Floats = 100.0 * room_on(state).free() / np.maximum(installed_gpus(state), 1)
    return points


def off_gpu_nodes(state: CycleState, has_gpus: Mask) -> Floats | None:
    """For a pod with no GPUs: 100 on a node that has none, at most 50 on the others."""
    if not np.count_nonzero(has_gpus):
        return None
    points, on_gpu_nodes = np.full(len(has_gpus), 100.0), replace(state, slots=state.slots[has_gpus])
    points[has_gpus] = packing(on_gpu_nodes, on_gpu_nodes.everywhere()) / 2
    return points
