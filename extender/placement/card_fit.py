"""Whether a pod fits a node's shared cards, by the rules of HAMi's own scheduler."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.cards import CONTAINERS, CORES, MEMORY, CardKind
from extender.model import shares
from extender.model.cards import is_model
from extender.model.shares import Ask, ShareRequest
from extender.placement import misses
from extender.placement.gpu_rules import unless_dra
from extender.placement.memos import Memos
from extender.placement.question import Question, Refusal, Refusals

# Fitting several containers is bin packing. Past this many tries a node counts as full.
MAX_TRIES = 500
_FITS, _FULL, _NEVER = range(3)

# Orders the ways to give one container its cards, best first: (ask, cards that fit, use so far).
Chooser: TypeAlias = Callable[[Ask, list[int], Ints], Iterator[tuple[int, ...]]]


def shared_cards(question: Question) -> Refusals:
    request = question.incoming.share_request
    if request is None or not question.cluster.shared_gpus:
        return
    if request.mishandled:
        yield Refusal(request.mishandled), question.everywhere()
        return
    shared = sharing_nodes(question)
    if request.is_share:
        yield Refusal("node does not share its GPUs (no HAMi device plugin)"), ~shared
    if request.privileged:
        yield Refusal("a privileged container would see every card of a node that shares GPUs"), shared
    if not any(ask.cards for ask in request.asks) or not np.count_nonzero(shared):
        return
    answers = _answers(question, request)
    never, full = shared & (answers == _NEVER), shared & (answers == _FULL)
    detail = partial(misses.full_cards, question)
    yield (
        Refusal("node has too few healthy cards of the kind and size that the pod asks for", detail=detail),
        never,
    )
    yield (
        Refusal("node has too few cards with enough free memory and cores", curable=True, detail=detail),
        full,
    )


def sharing_nodes(question: Question) -> Mask:
    """The plugin's registration outlives it on a node that has moved to DRA."""
    return unless_dra(question, shares.CARDS, question.cluster.nodes.cards.shared[question.slots])


def eligible_cards(question: Question) -> Mask:
    """Per candidate and card: those that the pod would take if they were empty and large enough."""
    table, wishes = question.cluster.nodes.cards, question.incoming.wishes
    request = question.incoming.share_request
    selector = request.selector if request else shares.CardSelector()

    def suits(kind: CardKind) -> bool:
        wanted = not wishes.models or any(is_model(model, kind.model) for model in wishes.models)
        return wanted and kind.memory >= wishes.min_memory_mib and selector.admits(kind.model, kind.mode)

    eligible: Mask = np.array([bool(kind and suits(kind)) for kind in table.kinds])[
        table.kind_codes[question.slots]
    ]
    if selector.ids:
        eligible &= _named(question, selector.ids)
    if selector.not_ids:
        eligible &= ~_named(question, selector.not_ids)
    return eligible


def memory_needed(ask: Ask, limits: Ints) -> Ints | int:
    # The plugin reads 0 MiB as no limit, so a small percentage is never rounded down to it.
    return ask.memory or np.maximum(limits[MEMORY] * (ask.percent or 100) // 100, 1)


def has_room(ask: Ask, limits: Ints, use: Ints) -> Mask:
    room: Mask = (use[CONTAINERS] < limits[CONTAINERS]) & (
        use[MEMORY] + memory_needed(ask, limits) <= limits[MEMORY]
    )
    if not ask.cores:
        room &= (use[CORES] < limits[CORES]) | (use[CORES] == 0)
        return room
    room &= use[CORES] + ask.cores <= limits[CORES]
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
        groups = (
            [[card for card in fitting if numa[card] == node] for node in sorted(set(numa))]
            if request.one_numa_node
            else [fitting]
        )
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


def numa_nodes(question: Question, slot: int) -> list[int]:
    node = question.cluster.nodes.records[slot]
    return [card.numa for card in node.cards] if node else []


def _answers(question: Question, request: ShareRequest) -> Ints:
    nodes, wishes = question.cluster.nodes, question.incoming.wishes
    memos = question.cluster.derived.get(_answers)
    if memos is None or memos.version != (nodes.writes, nodes.capacity):
        memos = question.cluster.derived[_answers] = Memos(nodes.capacity, (nodes.writes, nodes.capacity))

    def compute(slots: Slots, _prints: Ints) -> tuple[Ints]:
        stale = replace(question, slots=slots)
        use = stale.card_use()
        fits = _fit(stale, request, use)
        could = fits if fits.all() else _fit(stale, request, use * 0)
        return (np.where(fits, _FITS, np.where(could, _FULL, _NEVER)),)

    key = request, wishes.models, wishes.min_memory_mib
    answers: Ints = memos.look_up(key, question.slots, question.card_prints(), compute)[0]
    return answers


def _fit(question: Question, request: ShareRequest, use: Ints) -> Mask:
    asks, eligible = [ask for ask in request.asks if ask.cards], eligible_cards(question)
    limits = question.cluster.nodes.cards.limits.take(question.slots, axis=1)
    counts = [np.count_nonzero(eligible & has_room(ask, limits, use), axis=1) for ask in asks]
    fits: Mask = np.logical_and.reduce([count >= ask.cards for ask, count in zip(asks, counts, strict=True)])
    in_all = sum(ask.cards for ask in asks)
    numa_matters = request.one_numa_node and any(ask.cards > 1 for ask in asks)
    if len(asks) == 1 and not numa_matters:
        return fits
    # Where every container could have cards of its own, there is nothing to search for.
    doubtful = fits & (numa_matters | (np.min(counts, axis=0) < in_all))
    answers: dict[object, bool] = {}
    for row in np.flatnonzero(doubtful).tolist():
        numa, node = numa_nodes(question, question.slots[row]), (limits[:, row], use[:, row], eligible[row])
        state = (*(each.tobytes() for each in node), *numa)
        if state not in answers:
            answers[state] = search(request, *node, numa, tightest_first(node[0])) is not None
        fits[row] = answers[state]
    return fits


def _named(question: Question, ids: tuple[str, ...]) -> Mask:
    table, wanted = question.cluster.nodes.cards, set(ids)
    named = np.zeros(table.kind_codes.shape, dtype=np.bool_)
    for slot, positions in table.positions.items():
        for card in wanted & positions.keys():
            named[slot, positions[card]] = True
    return named[question.slots]
