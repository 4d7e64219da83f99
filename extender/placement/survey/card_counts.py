"""How many physical cards each node has, and how many of them are idle or partly in use."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints
from extender.model.dra.pod_claims import by_dra
from extender.model.gpu.shares import CARDS
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import per_card, physical_cards
from extender.placement.packing.gpu_room import installed_gpus, room_on


class CardCounts(NamedTuple):
    """Per candidate."""

    installed: Ints
    idle: Ints
    partly_used: Ints
    out_of_reach: dict[int, tuple[int, str]]  # by row: how many of the idle ones no pod could get, and why


def count_cards(state: CycleState, resource: str) -> CardCounts:
    counts = _by_amounts(state, resource)
    if resource == CARDS and (shared := state.cluster.nodes.cards.shared[state.slots]).any():
        room = room_on(state)
        counts.installed[shared] = installed_gpus(state)[shared]
        counts.idle[shared] = room.whole[shared]
        counts.partly_used[shared] = np.count_nonzero(room.partial, axis=1)[shared]
    for row in np.flatnonzero(state.allocatable(by_dra(resource))).tolist():
        _add_devices(state, resource, row, counts)
    return counts


def _by_amounts(state: CycleState, resource: str) -> CardCounts:
    """Nothing shows which card a replica or a slice is on. The device plugin spreads them, so we do too."""
    installed, parts = physical_cards(state, resource), per_card(state, resource)
    taken = np.minimum(state.requested(resource), state.allocatable(resource))
    touched = np.minimum(taken, installed)
    left = np.where(parts > 1, state.allocatable(resource) - taken, 0)
    idle = installed - touched
    return CardCounts(
        installed, idle, np.where(idle > 0, touched * (parts > 1), np.minimum(touched, left)), {}
    )


def _add_devices(state: CycleState, resource: str, row: int, counts: CardCounts) -> None:
    cluster, slot = state.cluster, int(state.slots[row])
    if not ((node := cluster.nodes.records[slot]) and node.devices):
        return
    now = cluster.device_use.on(slot)
    idle = {card for card in node.devices.idle_cards(now.use) if card.resource == resource}
    still_open = {card for card in node.devices.open_cards(now.use) if card.resource == resource}
    counts.partly_used[row] += len(still_open - idle)
    if now.in_doubt and idle:
        counts.out_of_reach[row] = len(idle), "a pod there has a claim that was not evaluated"
    elif idle - still_open:
        counts.out_of_reach[row] = len(idle - still_open), "the card is tainted"
