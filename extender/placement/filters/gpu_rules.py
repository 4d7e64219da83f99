"""GPU count, model, memory and compute capability."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from extender.cluster.arrays import Mask
from extender.model.dra.pod_claims import without_dra
from extender.model.gpu.card_labels import Card, Cut, card_labels
from extender.model.gpu.model_names import is_model
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import cards_of, free_by_plugin, listed_by_plugin, physical_cards
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, rule


def model_rank(card: Card, wanted: tuple[str, ...]) -> int | None:
    """The position in `wanted` of the card's least wanted model; None if one is not wanted at all."""
    ranks = [
        next((rank for rank, name in enumerate(wanted) if is_model(name, model)), len(wanted))
        for model in card.models
    ]
    rank = (min if card.any_card else max)(ranks, default=len(wanted))
    return rank if rank < len(wanted) else None


def served_by_dra(state: CycleState, resource: str) -> bool:
    return resource in state.policy.gpu.dra_resources or resource in state.cluster.claims.served


def uncounted_by_dra(state: CycleState) -> list[str]:
    """The pod's plain requests that DRA serves, with a class or devices that we cannot see."""
    demand, counted = state.pod_info.pod.demand, [each.name for each in state.pod_info.need.extended]
    served = (name for name in demand if served_by_dra(state, name) and without_dra(demand, name) > 0)
    return [name for name in served if name not in counted]


def _plain_gpus(state: CycleState) -> list[tuple[str, int]]:
    """Those that its containers request, and not its claims."""
    demand = state.pod_info.pod.demand
    return [(name, n) for name in state.pod_info.gpus if (n := without_dra(demand, name)) > 0]


def _wants_unknown_gpus(state: CycleState) -> bool:
    """Whether it asks for a resource that no node has, so that `gpus_in_all` refuses it everywhere.

    Its cards are not looked up: each name that a pod invents would cost a pass over every node's labels.
    """
    listed = state.cluster.nodes.allocatable
    return any(name not in listed and not served_by_dra(state, name) for name, _ in _plain_gpus(state))


@rule(Scope.OURS)
def gpus_in_all(state: CycleState) -> Refusals:
    for resource, wanted in _plain_gpus(state):
        too_few = unless_dra(state, resource, listed_by_plugin(state, resource) < wanted)
        detail = partial(diagnostics.too_small, state, resource, wanted)
        yield Refusal(f"node has fewer than {wanted} {resource} in all", detail=detail), too_few


@rule(Scope.OURS, Reads.FIXED_FACTS)
def separate_cards(state: CycleState) -> Refusals:
    """Two replicas of one card look like one GPU to a container. Whoever asks for `.shared` knows that."""
    wanted = state.pod_info.gpus_at_once
    for resource, count in _plain_gpus(state) if wanted > 1 and not _wants_unknown_gpus(state) else ():
        cards = cards_of(state, resource)
        if resource.endswith(".shared") or not any(card and card.cut is Cut.REPLICA for card in cards.values):
            continue
        are_replicas = cards.where(lambda card: card and card.cut is Cut.REPLICA, state.slots)
        at_once = min(wanted, count)
        reason = f"node's {resource} are replicas of fewer than {at_once} cards"
        detail = partial(
            diagnostics.few_physical, state, resource, at_once, installed := physical_cards(state, resource)
        )
        yield Refusal(reason, detail=detail), are_replicas & (installed < at_once)


@rule(Scope.RECHECKED)
def gpus_free(state: CycleState) -> Refusals:
    for resource, wanted in _plain_gpus(state):
        too_few = free_by_plugin(state, resource) < wanted
        yield Refusal(f"Insufficient {resource}", Status.RESOLVABLE), unless_dra(state, resource, too_few)


@rule(Scope.OURS, Reads.FIXED_FACTS)
def card_requirements(state: CycleState) -> Refusals:
    if state.pod_info.annotations.constrains_cards and not _wants_unknown_gpus(state):
        for resource in state.pod_info.gpus or (None,):
            yield from _card_refusals(state, resource)


def _card_refusals(state: CycleState, resource: str | None) -> Refusals:
    annotations, keys = state.pod_info.annotations, card_labels(resource, state.policy.gpu)
    cards = cards_of(state, resource)

    def where(test: Callable[[Card], Any]) -> Mask:
        return cards.where(lambda card: card and test(card), state.slots)

    if annotations.models:
        yield _lacks("GPU model", keys.model), where(lambda card: not card.models)
        reason = f"GPU model is not one of {', '.join(annotations.models)}"
        detail = partial(diagnostics.wrong_model, state, cards)
        yield Refusal(reason, detail=detail), where(lambda card: model_rank(card, annotations.models) is None)
    if memory := annotations.min_memory_mib:
        yield _lacks("GPU memory", (m.key for m in keys.memory)), where(lambda card: not card.memory_mib)
        reason = f"GPU memory per card is less than {memory} MiB"
        detail = partial(diagnostics.small_card, state, cards)
        yield Refusal(reason, detail=detail), where(lambda card: (card.memory_mib or 0) < memory)
    if capability := annotations.min_capability:
        yield _lacks("compute capability", [f"{keys.capability}.major"]), where(lambda c: not c.capability)
        reason = f"GPU compute capability is less than {capability[0]}.{capability[1]}"
        detail = partial(diagnostics.old_card, state, cards)
        yield Refusal(reason, detail=detail), where(lambda card: (card.capability or (0, 0)) < capability)


def _lacks(fact: str, keys: Iterable[str]) -> Refusal:
    # The first two are the ones that an operator can add; the rest come from cloud providers.
    return Refusal(f"node has no readable {fact} label ({' or '.join(list(keys)[:2])})")


def unless_dra(state: CycleState, resource: str, refused: Mask) -> Mask:
    """DRA serves a resource on the nodes that list none of it, and there it counts as a claim."""
    return refused & (listed_by_plugin(state, resource) > 0) if served_by_dra(state, resource) else refused
