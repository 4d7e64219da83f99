"""How many usable GPUs a node would lose by taking a pod. The pod goes where the loss is least."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, Slots, zeros
from extender.cluster.cards import CONTAINERS
from extender.model.gpu.requests import Size
from extender.model.gpu.shares import Ask, CardSelector
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import eligible_cards, has_room
from extender.placement.devices.claim_fit import cards_taken
from extender.placement.memos import Columns, mixed
from extender.placement.packing.gpu_room import Room, fingerprints, room_on
from extender.placement.packing.workload_mix import WorkloadMix, current_mix, fraction_of_card

IDLE_CARD = -1  # in place of a card's position: any card that is not in use
_MIN_NODES_TO_MERGE = 8  # with fewer, there is little to save by looking for nodes that are alike
# Added to the loss for each free GPU, so that between equal losses the fuller node wins.
_TIE_BREAK = 1e-4


def losses(state: CycleState) -> Floats:
    """In GPUs. It is about what the pod requests, and more where it leaves other GPUs unusable."""
    return _best_outcomes(state)[0]


def best_card(state: CycleState) -> int:
    """For a one-card pod on the state's only candidate."""
    return int(_best_outcomes(state)[1][0])


def pressure(state: CycleState) -> Floats:
    mix = current_mix(state)
    return mix.pressure[mix.node_class[state.slots]]


def _best_outcomes(state: CycleState) -> Columns:
    """The least loss on each candidate, and the card that gives it."""
    mix, pod_info = current_mix(state), state.pod_info
    demand, request = pod_info.pod.demand, pod_info.share_request
    size = Size(demand.get("cpu", 0), demand.get("memory", 0), 0)
    if pod_info.gpus and pod_info.pod.gpu_request:
        size = pod_info.pod.gpu_request.size._replace(cards=sum(pod_info.gpus.values()))
    if has_claims := bool(pod_info.gpus and pod_info.need.is_evaluated):
        size = size._replace(cards=1)  # how many depends on the node
    selector = request.selector if request else CardSelector()

    def compute(slots: Slots, prints: Ints) -> tuple[Floats, Ints]:
        # Idle nodes are many and alike, unless the pod names cards.
        if len(slots) < _MIN_NODES_TO_MERGE or selector.ids or selector.not_ids:
            return _compute(replace(state, slots=slots), mix, size)
        _, first, copy_of = np.unique(prints, return_index=True, return_inverse=True)
        loss, card = _compute(replace(state, slots=slots[first]), mix, size)
        return loss[copy_of], card[copy_of]

    key = size, selector, pod_info.annotations.models, pod_info.annotations.min_memory_mib
    prints = fingerprints(state, mix.node_class)
    if has_claims:
        return mix.memos.look_up((key, cards_taken), state.slots, mixed(prints, cards_taken(state)), compute)
    return mix.memos.look_up(key, state.slots, prints, compute)


def _compute(state: CycleState, mix: WorkloadMix, size: Size) -> tuple[Floats, Ints]:
    before, classes = room_on(state), mix.node_class[state.slots]
    count = len(classes)
    rows, cards, after = _outcomes(state, mix, size, before)
    # One call prices the rooms before and after, so they need equally many columns.
    padding = np.zeros((count, after.partial.shape[1] - before.partial.shape[1]), np.float32)
    padded = before._replace(partial=np.concatenate((before.partial, padding), axis=1))
    both = Room(*map(np.concatenate, zip(padded, after, strict=True)))
    worth = mix.worth(both, np.concatenate((classes, classes[rows])))
    loss = (worth[rows] - worth[count:]).round(5) + _TIE_BREAK * before.free()[rows] * bool(size.cards)
    if len(rows) == count:
        return loss, cards
    left_on_card = np.where(cards == IDLE_CARD, 1, before.partial[rows, cards])
    order = np.lexsort((left_on_card, loss, rows))
    best = order[np.searchsorted(rows[order], np.arange(count))]
    return loss[best], cards[best]


def _outcomes(state: CycleState, mix: WorkloadMix, size: Size, before: Room) -> tuple[Ints, Ints, Room]:
    """Each way to take the pod: its node's row, its card, and the room left. Every node has at least one."""
    rows = np.arange(len(before.whole))
    cards, opened = zeros(len(rows)) + IDLE_CARD, np.float32(size.cards)
    after = Room(before.cpu - size.cpu, before.memory - size.memory, before.whole, before.partial)
    if not (size.is_share and before.partial.size):
        taken = cards_taken(state).astype(np.float32) if state.pod_info.need.is_evaluated else opened
        return rows, cards, after._replace(whole=np.maximum(before.whole - taken, 0))
    need = fraction_of_card(size, mix.card_memory)[mix.node_class[state.slots]].astype(np.float32)
    used, idle = _cards_with_room(state, size)
    if size.cards == 1:
        opening = np.flatnonzero(idle.any(axis=1) | ~used.any(axis=1))
        joining_rows, joining_cards = np.nonzero(used)
        rows, cards = np.concatenate((opening, joining_rows)), np.concatenate((cards[opening], joining_cards))
        order = np.argsort(rows, kind="stable")
        rows, cards = rows[order], cards[order]
        joined = cards[:, None] == np.arange(used.shape[1])
    else:
        rank = np.where(used, before.partial, np.inf).argsort(axis=1).argsort(axis=1)
        joined = used & (rank < size.cards)
    after, need = after.rows(rows), need[rows, None]
    opened_by_row = (opened - joined.sum(axis=1)).astype(np.float32)
    leftovers = (1 - need) * (np.arange(min(size.cards, used.shape[1])) < opened_by_row[:, None])
    partial = np.maximum(np.concatenate((after.partial - need * joined, leftovers), axis=1), 0)
    return rows, cards, after._replace(whole=np.maximum(after.whole - opened_by_row, 0), partial=partial)


def _cards_with_room(state: CycleState, size: Size) -> tuple[Mask, Mask]:
    """Those partly in use, and the idle ones."""
    ask = Ask(1, size.card_memory, size.card_percent, size.card_cores, is_init=False)
    limits, use = state.cluster.nodes.cards.limits.take(state.slots, axis=1), state.card_use()
    fitting = eligible_cards(state) & has_room(ask, limits, use)
    return fitting & (use[CONTAINERS] > 0), fitting & (use[CONTAINERS] == 0)
