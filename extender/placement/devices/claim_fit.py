"""Whether a pod's resource claims fit a node, as kube-scheduler would find.

Behind kube-scheduler this feeds scores and plans, and refuses nothing: it has checked the claims itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots, zeros
from extender.model.dra.allocator import Allocation, Specs, allocate
from extender.model.dra.claims import ClaimSpec
from extender.model.dra.device_parts import parts_between
from extender.model.dra.pod_claims import by_dra, without_dra
from extender.model.gpu.parts import CARD
from extender.placement.cycle_state import CycleState
from extender.placement.devices import claim_diagnostics
from extender.placement.devices.cards import listed_by_plugin
from extender.placement.filters.node_match import matches_any_term
from extender.placement.memos import Memos, mixed
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, Wakes, rule, when

# For all the nodes of one call together, which is about 200 ms. The rest wait for the next call.
MAX_STEPS_IN_ALL = 100_000
_STEPS_OF_A_NODE = 20  # what it costs to begin a search
_FITS, _FULL, _NEVER, _UNKNOWN, _UNTRIED = range(5)
_NOT_EVALUATED = "kube-extender does not evaluate DRA resource claims"
CANNOT_ALLOCATE = "cannot allocate all claims"  # in kube-scheduler's words


class _Answers(NamedTuple):
    """Per candidate."""

    outcome: Ints
    cards: Ints  # the idle ones that it would begin to use
    fallbacks: Ints
    parts: Ints  # what its new claims would amount to, in parts of a card. On a full node, once it is empty


class _ClaimMemos(Memos):
    """Unlike those of shared cards, these stay true when a node is rewritten: the hash covers its devices."""

    # A rule and two scores ask the same in turn: the candidates, what else it depended on, and the answers.
    latest: tuple[Slots, object, _Answers] | None = None


@rule(
    Scope.STOCK | Scope.TOP,
    Reads.FIXED_FACTS | Reads.PODS_ON_NODE,
    wakes=lambda state: when(state.pod_info.pod.resource_claims, Wakes.CATALOG),
)
def claimed_devices(state: CycleState) -> Refusals:
    need, cluster = state.pod_info.need, state.cluster
    reachable = state.everywhere()
    for terms in need.node_terms:
        reachable &= matches_any_term(cluster.nodes, terms, state.slots)
        yield Refusal("resourceclaim not available on the node"), ~reachable
    if need.joins_others and need.node_terms:
        # As when a victim's replacement names the victim's claim.
        reason = "its resourceclaim would keep devices that another pod waits for"
        yield Refusal(reason, Status.RESOLVABLE), _short_among(state, reachable)
    if not need.is_evaluated:
        yield from _by_amount(state)
        return
    for slot in _slots_of_shared_claims(state).values():
        reason = "another pod that shares its resourceclaim is going elsewhere"
        yield Refusal(reason, Status.RESOLVABLE), state.slots != slot
        yield Refusal(CANNOT_ALLOCATE, Status.RESOLVABLE), _short_among(state, state.slots == slot)
    outcome, detail = _answers(state).outcome, partial(claim_diagnostics.short_of_devices, state)
    yield Refusal(CANNOT_ALLOCATE, detail=detail), outcome == _NEVER
    yield Refusal(CANNOT_ALLOCATE, Status.RESOLVABLE, detail=detail), outcome == _FULL


@rule(Scope.STOCK, needs_catalog=True)
def unknown_claims(state: CycleState) -> Refusals:
    need = state.pod_info.need
    if need.missing:
        yield Refusal(need.missing), state.everywhere()
    for cause in need.unknown:
        yield Refusal(f"{_NOT_EVALUATED} of this pod ({cause})", Status.NOT_EVALUATED), state.everywhere()
    if need.is_evaluated and (unknown := (outcome := _answers(state).outcome) >= _UNKNOWN).any():
        cause = "there were too many nodes to search at once"
        if (outcome == _UNKNOWN).any():
            cause = _why_unknown(state, int((outcome == _UNKNOWN).argmax()))
        yield Refusal(f"{_NOT_EVALUATED} on some nodes ({cause})", Status.NOT_EVALUATED), unknown


def lacks_devices(state: CycleState) -> Mask:
    """The candidates on which the claims surely do not fit."""
    lacking = ~state.everywhere()
    for _, refused in claimed_devices(state):
        lacking |= refused
    return lacking


def cards_taken(state: CycleState) -> Ints:
    """Per candidate: how many idle cards the pod would begin to use. A share of a used card takes none."""
    pod_info = state.pod_info
    usual = zeros(len(state.slots)) + sum(pod_info.gpus.values())
    if not pod_info.need.is_evaluated:
        return usual
    outcome, cards, *_ = _answers(state)
    for resource in pod_info.gpus:
        if (plain := without_dra(pod_info.pod.demand, resource)) > 0:
            cards = cards + plain * (listed_by_plugin(state, resource) > 0)
    return np.where(outcome == _FITS, cards, usual)


def parts_claimed(state: CycleState) -> Ints:
    """Per candidate: what its unallocated claims would amount to. If in doubt, a card or more."""
    pod_info = state.pod_info
    doubtful = zeros(len(state.slots)) + CARD * bool(pod_info.need.unknown and not pod_info.gpus)
    if not (pod_info.gpus and pod_info.need.is_evaluated):
        return doubtful
    outcome, *_, parts = _answers(state)
    return np.where(outcome >= _UNKNOWN, CARD * max(sum(pod_info.gpus.values()), 1), parts)


def first_choice(state: CycleState) -> Ints | None:
    """100 where each firstAvailable gets its first entry, and less for each entry that is passed over."""
    most = sum(len(request) - 1 for _, spec in state.pod_info.need.claims for request in spec.requests)
    return 100 * (most - _answers(state).fallbacks) // most if most else None


def _short_among(state: CycleState, among: Mask) -> Mask:
    """Where a pod has been promised devices that are not free yet."""
    short, use = among.copy(), state.cluster.device_use
    short[among] = [use.on(slot).is_short for slot in state.slots[among].tolist()]
    return short


def _by_amount(state: CycleState) -> Refusals:
    """For a stand-in that asks for so many of DRA's cards, and names no claim."""
    pod = state.pod_info.pod
    for resource in () if pod.resource_claims else state.pod_info.gpus:
        if wanted := pod.demand.get(name := by_dra(resource)):
            too_few = state.allocatable(name) - state.requested(name) < wanted
            yield Refusal(CANNOT_ALLOCATE, Status.RESOLVABLE), too_few


def _slots_of_shared_claims(state: CycleState) -> dict[int, int]:
    """By position among the pod's claims: where another pod that names it has been placed."""
    use = state.cluster.device_use
    slots = ((n, key and use.slot_assumed_for(key)) for n, (key, _) in enumerate(state.pod_info.need.claims))
    return {n: slot for n, slot in slots if isinstance(slot, int)}


def _groups(state: CycleState) -> Iterator[tuple[Specs, Slots | slice]]:
    """What is to be allocated, with the candidates on which it is. Mostly that is the same on all."""
    need, shared = state.pod_info.need, _slots_of_shared_claims(state)
    if not (need.extended or shared):
        yield tuple(spec for _, spec in need.claims), slice(None)
        return
    is_skipped = [state.slots == shared.get(n, -1) for n in range(len(need.claims))]
    is_skipped += [listed_by_plugin(state, request.name) > 0 for request in need.extended]
    remaining = state.everywhere()
    while remaining.any():
        pattern = [bool(each[remaining.argmax()]) for each in is_skipped]
        rows = np.logical_and.reduce([each == skips for each, skips in zip(is_skipped, pattern, strict=True)])
        remaining &= ~rows
        specs = [spec for (_, spec), skips in zip(need.claims, pattern, strict=False) if not skips]
        served = [
            (r,) for r, skips in zip(need.extended, pattern[len(need.claims) :], strict=True) if not skips
        ]
        yield (*specs, *([ClaimSpec(tuple(served))] if served else [])), np.flatnonzero(rows)


def _answers(state: CycleState) -> _Answers:
    cluster, count = state.cluster, len(state.slots)
    memos = cluster.derived.get(
        _ClaimMemos, cluster.nodes.capacity, lambda: _ClaimMemos(cluster.nodes.capacity)
    )
    need, use_prints = state.pod_info.need, cluster.device_use.prints(state.counts_expected)
    circumstances = need, state.counts_expected, cluster.device_use.version, cluster.nodes.writes
    if memos.latest and memos.latest[0] is state.slots and memos.latest[1] == circumstances:
        return memos.latest[2]
    views = cluster.resolver.views(need.attributes)
    answers = _Answers(*(zeros(count) for _ in _Answers._fields))
    for specs, rows in _groups(state):
        if not any(spec.requests for spec in specs):
            continue
        slots = state.slots[rows]
        prints = views.numbers(lambda view: view.print if view else 0, slots)
        prints = mixed(prints, use_prints[slots])
        key = specs, state.counts_expected
        found = memos.look_up(key, slots, prints, partial(_search, state, specs))
        memos.forget(key, slots[found[0] == _UNTRIED])
        for column, values in zip(answers, found, strict=True):
            column[rows] = values
    if answers.outcome.max(initial=0) < _UNTRIED:
        memos.latest = state.slots, circumstances, answers
    return answers


def _search(state: CycleState, specs: Specs, slots: Slots, prints: Ints) -> _Answers:
    """Once for each distinct state of a node."""
    _, first, copy_of = np.unique(prints, return_index=True, return_inverse=True)
    found, steps = np.full((len(first), 4), (_UNTRIED, 0, 0, 0), np.int64), 0
    views = state.cluster.resolver.views(state.pod_info.need.attributes)
    for row, slot in enumerate(slots[first].tolist()):
        if steps > MAX_STEPS_IN_ALL:
            break
        if not (view := views.at(slot)):
            found[row, 0] = _NEVER
            continue
        now, inventory = state.cluster.device_use.on(slot, state.counts_expected), view.inventory
        after = allocate(view, now.use, specs)
        steps += after.steps + _STEPS_OF_A_NODE
        if after.unknown or (after.use is not None and now.in_doubt):
            found[row, 0] = _UNKNOWN
        elif after.use is None:
            alone = allocate(view, inventory.idle, specs)
            found[row, 0] = _NEVER if _is_refused(alone) else _FULL
            found[row, 3] = parts_between(inventory, inventory.idle, alone.use or inventory.idle).total()
        else:
            cards = sum(inventory.cards_in(after.use).values()) - sum(inventory.cards_in(now.use).values())
            found[row] = _FITS, cards, after.fallbacks, parts_between(inventory, now.use, after.use).total()
    return _Answers(*found[copy_of].T)


def _is_refused(allocation: Allocation) -> bool:
    return allocation.use is None and not allocation.unknown


def _why_unknown(state: CycleState, row: int) -> str:
    slot, views = int(state.slots[row]), state.cluster.resolver.views(state.pod_info.need.attributes)
    view, use = views.at(slot), state.cluster.device_use.on(slot, state.counts_expected).use
    specs = next(specs for specs, rows in _groups(state) if slot in state.slots[rows])
    return (view and allocate(view, use, specs).unknown) or "a pod there has a claim that was not evaluated"
