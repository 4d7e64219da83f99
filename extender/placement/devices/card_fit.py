"""Whether a pod fits a node's shared cards, by the rules of HAMi's own scheduler."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.cards import CONTAINERS, CORES, MEMORY, CardKind
from extender.model.gpu import shares
from extender.model.gpu.model_names import is_model
from extender.model.gpu.shares import Ask, ShareRequest
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_diagnostics import short_of_cards
from extender.placement.filters.gpu_rules import unless_dra
from extender.placement.memos import Memos
from extender.placement.rule import Miss, Reads, Refusal, Refusals, Scope, Status, rule

# Fitting several containers is bin packing. Past this many tries a node counts as full.
MAX_TRIES = 500
# For all the nodes of one request together, which is about 100 ms. The rest wait for the pod's next try.
MAX_TRIES_IN_ALL = 2000
_FITS, _FULL, _NEVER, _UNTRIED = range(4)

# Orders the ways to give one container its cards, best first: (ask, cards that fit, use so far).
Chooser: TypeAlias = Callable[[Ask, list[int], Ints], Iterator[tuple[int, ...]]]


# The device plugin fails a pod that has no cards, so this applies even when nothing else does.
@rule(Scope.OURS | Scope.INDISPENSABLE | Scope.TOP, Reads.FIXED_FACTS | Reads.PODS_ON_NODE)
def shared_cards(state: CycleState) -> Refusals:
    request = state.pod_info.share_request
    if request is None or not state.cluster.shared_gpus:
        return
    if request.mishandled:
        yield Refusal(request.mishandled), state.everywhere()
        return
    shared = sharing_nodes(state)
    if request.is_share:
        yield Refusal("node does not share its GPUs (no HAMi device plugin)"), ~shared
    if request.privileged:
        yield Refusal("a privileged container would see every card of a node that shares GPUs"), shared
    if not any(ask.cards for ask in request.asks) or not np.count_nonzero(shared):
        return
    answers = _answers(state, request)
    detail = partial(_nearest_miss, state, request)
    reason = "node has too few healthy cards of the kind and size that the pod asks for"
    yield Refusal(reason, detail=detail), shared & (answers == _NEVER)
    reason = "node has too few cards with enough free memory and cores"
    yield Refusal(reason, Status.RESOLVABLE, detail=detail), shared & (answers == _FULL)
    reason = "node's cards have not been tried for this many containers yet"
    yield Refusal(reason), shared & (answers == _UNTRIED)


def sharing_nodes(state: CycleState) -> Mask:
    """Those with HAMi's device plugin. A node that has moved to DRA may still carry its old annotation."""
    return unless_dra(state, shares.CARDS, state.cluster.nodes.cards.shared[state.slots])


def eligible_cards(state: CycleState) -> Mask:
    """Per candidate and card: those that the pod would take if they were empty and large enough."""
    table, annotations = state.cluster.nodes.cards, state.pod_info.annotations
    request = state.pod_info.share_request
    selector = request.selector if request else shares.CardSelector()

    def suits(kind: CardKind) -> bool:
        wanted = not annotations.models or any(is_model(model, kind.model) for model in annotations.models)
        return wanted and kind.memory >= annotations.min_memory_mib and selector.admits(kind.model, kind.mode)

    by_kind = np.array([bool(kind and suits(kind)) for kind in table.kinds])
    eligible: Mask = by_kind[table.kind_codes[state.slots]]
    if selector.ids:
        eligible &= _named(state, selector.ids)
    if selector.not_ids:
        eligible &= ~_named(state, selector.not_ids)
    return eligible


def memory_needed(ask: Ask, limits: Ints) -> Ints | int:
    # The plugin reads 0 MiB as no limit, so a small percentage is never rounded down to it.
    return ask.memory or np.maximum(limits[MEMORY] * (ask.percent or 100) // 100, 1)


def has_room(ask: Ask, limits: Ints, use: Ints) -> Mask:
    room: Mask = use[CONTAINERS] < limits[CONTAINERS]
    room &= use[MEMORY] + memory_needed(ask, limits) <= limits[MEMORY]
    if not ask.cores:
        room &= (use[CORES] < limits[CORES]) | (use[CORES] == 0)
        return room
    room &= use[CORES] + ask.cores <= limits[CORES]
    # To ask for all of the cores is to ask for the card alone, unless its cores are oversubscribed.
    return room & ((limits[CORES] != 100) | (use[CONTAINERS] == 0)) if ask.cores == 100 else room


def search(
    request: ShareRequest, limits: Ints, use: Ints, eligible: Mask, numa: Sequence[int], choose: Chooser
) -> list[tuple[int, ...]] | None:
    """The cards of each container on one node. An init container's are free again after it."""
    tries = iter(range(MAX_TRIES))
    wanting = [ask for ask in request.asks if ask.cards]

    def place(rest: list[Ask], use: Ints) -> list[tuple[int, ...]] | None:
        if not rest:
            return []
        ask = rest[0]
        fitting = np.flatnonzero(eligible & has_room(ask, limits, use)).tolist()
        groups = [fitting]
        if request.one_numa_node:
            groups = [[card for card in fitting if numa[card] == node] for node in sorted(set(numa))]
        taken = np.broadcast_arrays(memory_needed(ask, limits), ask.cores, np.ones(len(eligible), np.int64))
        options = itertools.chain.from_iterable(choose(ask, group, use) for group in sorted(groups, key=len))
        for cards, _ in zip(options, tries, strict=False):
            after = use.copy()
            after[:, cards] += np.array(taken)[:, cards] * (not ask.is_init)
            if (others := place(rest[1:], after)) is not None:
                return [cards, *others]
            if ask.is_init:
                break  # its choice makes no difference to the others
        return None

    if (chosen := place(wanting, use)) is None:
        return None
    remaining = iter(chosen)
    return [next(remaining) if ask.cards else () for ask in request.asks]


def tightest_first(limits: Ints) -> Chooser:
    def choose(ask: Ask, fitting: list[int], use: Ints) -> Iterator[tuple[int, ...]]:
        free = (limits[MEMORY] - use[MEMORY]).tolist()
        return itertools.combinations(sorted(fitting, key=free.__getitem__), ask.cards)

    return choose


def numa_nodes(state: CycleState, slot: int) -> list[int]:
    node = state.cluster.nodes.records[slot]
    return [card.numa for card in node.cards] if node else []


def _nearest_miss(state: CycleState, request: ShareRequest, among: Mask) -> Miss:
    limits, use = state.cluster.nodes.cards.limits.take(state.slots, axis=1), state.card_use()
    asks = [ask for ask in request.asks if ask.cards]
    fitting = {ask: (has_room(ask, limits, use * 0), has_room(ask, limits, use)) for ask in asks}
    return short_of_cards(state, eligible_cards(state), fitting, among)


def _answers(state: CycleState, request: ShareRequest) -> Ints:
    nodes, annotations = state.cluster.nodes, state.pod_info.annotations
    memos = state.cluster.derived.get(Memos, nodes.version, lambda: Memos(nodes.capacity))

    def compute(slots: Slots, _prints: Ints) -> tuple[Ints]:
        stale = replace(state, slots=slots)
        use = stale.card_use()
        now = _fit(stale, request, use)
        if_empty = _fit(stale, request, use * 0) if (now == _FULL).any() else now
        return (np.where((now == _FULL) & (if_empty == _FULL), _NEVER, now),)

    key = request, annotations.models, annotations.min_memory_mib
    answers: Ints = memos.look_up(key, state.slots, state.card_prints(), compute)[0]
    memos.forget(key, state.slots[answers == _UNTRIED])
    return answers


def _fit(state: CycleState, request: ShareRequest, use: Ints) -> Ints:
    asks, eligible = [ask for ask in request.asks if ask.cards], eligible_cards(state)
    limits = state.cluster.nodes.cards.limits.take(state.slots, axis=1)
    counts = {ask: np.count_nonzero(eligible & has_room(ask, limits, use), axis=1) for ask in set(asks)}
    fits: Mask = np.logical_and.reduce([count >= ask.cards for ask, count in counts.items()])
    outcomes: Ints = np.where(fits, _FITS, _FULL)
    in_all = sum(ask.cards for ask in asks)
    numa_matters = request.one_numa_node and any(ask.cards > 1 for ask in asks)
    if len(asks) == 1 and not numa_matters:
        return outcomes
    # Where every container could have cards of its own, there is nothing to search for.
    doubtful = np.flatnonzero(fits & (numa_matters | (np.min(list(counts.values()), axis=0) < in_all)))
    free = ((limits[MEMORY] - use[MEMORY]) * eligible).sum(axis=1)
    outcomes[doubtful], tries = _UNTRIED, 0
    known: dict[object, int] = {}

    def counted(ask: Ask, fitting: list[int], use: Ints) -> Iterator[tuple[int, ...]]:
        nonlocal tries
        for cards in tightest_first(node[0])(ask, fitting, use):
            tries += 1
            yield cards

    # The roomiest first, so that a pod which fits anywhere is all but sure to hear of a node.
    for row in doubtful[np.argsort(-free[doubtful], kind="stable")].tolist():
        numa, node = numa_nodes(state, state.slots[row]), (limits[:, row], use[:, row], eligible[row])
        key = (*(each.tobytes() for each in node), *numa)
        if key not in known and tries < MAX_TRIES_IN_ALL:
            tries += 1
            known[key] = _FULL if search(request, *node, numa, counted) is None else _FITS
        outcomes[row] = known.get(key, _UNTRIED)
    return outcomes


def _named(state: CycleState, ids: tuple[str, ...]) -> Mask:
    table, wanted = state.cluster.nodes.cards, set(ids)
    named = np.zeros((len(state.slots), table.width), dtype=np.bool_)
    for row, slot in enumerate(state.slots.tolist()):
        for card, position in table.positions.get(slot, {}).items():
            if card in wanted:
                named[row, position] = True
    return named
