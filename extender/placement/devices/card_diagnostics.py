"""Why a pod does not fit a node's shared cards, in words. Only `explain` asks."""

import numpy as np

from extender.cluster.arrays import Mask
from extender.cluster.cards import CONTAINERS, CORES, MEMORY
from extender.model.gpu.shares import CARDS, NUMA_BIND, Ask
from extender.placement.cycle_state import CycleState
from extender.placement.diagnostics import few_physical, least, listed
from extender.placement.rule import Miss


def short_of_cards(
    state: CycleState, eligible: Mask, fitting: dict[Ask, tuple[Mask, Mask]], among: Mask
) -> Miss:
    """The first obstacle on the node that gets furthest.

    The masks are per candidate and card. `fitting` has the cards that would do if empty, and that do now.
    """
    table, most = state.cluster.nodes.cards, max(ask.cards for ask in fitting)
    present = table.kind_codes[state.slots] > 0
    if not (enough := among & (present.sum(axis=1) >= most)).any():
        return _too_few(state, most, present, among)
    if not (among := enough & (eligible.sum(axis=1) >= most)).any():
        return _wrong_kind(state, most, eligible, enough)
    for now in (False, True):
        for ask, masks in fitting.items():
            counts = (eligible & masks[now]).sum(axis=1)
            if not (among & (counts >= ask.cards)).any():
                return (_too_full if now else _too_small)(state, ask, eligible, eligible & masks[now], among)
            among = among & (counts >= ask.cards)
    request, row = state.pod_info.share_request, int(among.argmax())
    if request and request.one_numa_node and most > 1:
        return Miss(
            row, "enough cards have room, but not on one NUMA node", f"free a card, or drop {NUMA_BIND}"
        )
    return Miss(
        row, "each container fits alone, but not all together", "ask for smaller shares, or free a card"
    )


def _too_few(state: CycleState, wanted: int, present: Mask, among: Mask) -> Miss:
    row = least(-(usable := present.sum(axis=1)), among)
    node = state.cluster.nodes.records[state.slots[row]]
    if node and len(node.cards) >= wanted:
        fact = f"asks for {wanted} card(s); {len(node.cards) - usable[row]} of the node's {len(node.cards)}"
        return Miss(row, f"{fact} are unhealthy, cordoned or in MIG mode", "repair or uncordon them")
    return few_physical(state, CARDS, wanted, usable, among)


def _wrong_kind(state: CycleState, wanted: int, eligible: Mask, among: Mask) -> Miss:
    row = least(-eligible.sum(axis=1), among)
    node = state.cluster.nodes.records[state.slots[row]]
    kinds = listed(
        f"{card.model} ({card.memory} MiB)" for card in (node.cards if node else ()) if card.usable
    )
    fact = f"asks for {wanted} card(s); its annotations accept {eligible[row].sum()} of the node's {kinds}"
    return Miss(row, fact, "widen the annotations that name models, memory, modes or card IDs")


def _asks(ask: Ask) -> str:
    memory = f"{ask.memory} MiB" if ask.memory else f"{ask.percent or 100}% of the memory"
    return f"asks {ask.cards} x {memory} and {ask.cores}% of the cores"


def _too_small(state: CycleState, ask: Ask, eligible: Mask, fitting: Mask, among: Mask) -> Miss:
    limits = state.cluster.nodes.cards.limits.take(state.slots, axis=1) * eligible
    row = least(-limits[MEMORY].max(axis=1), among)
    card = np.where(fitting[row], -1, limits[MEMORY, row]).argmax()
    has = f"{limits[MEMORY, row, card]} MiB and {limits[CORES, row, card]}% in all"
    which = "the other cards have at most" if fitting[row].any() else "the largest card has"
    return Miss(
        row, f"{_asks(ask)}; {which} {has}", "ask for a smaller share, or add a node with larger cards"
    )


def _too_full(state: CycleState, ask: Ask, eligible: Mask, fitting: Mask, among: Mask) -> Miss:
    limits, use = state.cluster.nodes.cards.limits.take(state.slots, axis=1), state.card_use()
    free = np.maximum(limits - use, 0)
    # Of the cards that do not do, the one that comes nearest.
    nearness = np.where(eligible & ~fitting, free[MEMORY] * (free[CONTAINERS] > 0), -1)
    row = least(-nearness.max(axis=1), among & (fitting.sum(axis=1) == fitting.sum(axis=1)[among].max()))
    card = nearness[row].argmax()
    which = (
        f"{fitting[row].sum()} card(s) have room, and the next" if fitting[row].any() else "the emptiest card"
    )
    if not free[CONTAINERS, row, card]:
        fact = f"{which} has the {limits[CONTAINERS, row, card]} containers that it may have"
        return Miss(row, f"{_asks(ask)}; {fact}", "free a card, or raise HAMi's deviceSplitCount")
    has = f"{free[MEMORY, row, card]} of {limits[MEMORY, row, card]} MiB and {free[CORES, row, card]}% free"
    return Miss(row, f"{_asks(ask)}; {which} has {has}", "ask for a smaller share, or free a card")
