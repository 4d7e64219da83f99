"""GPU count, model, memory and compute capability."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from extender.cluster.arrays import Mask
from extender.cluster.indexes.traits import Trait
from extender.model.gpu.card_labels import Card, card_labels, is_model, read_card
from extender.model.nodes import Node
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, rule


def cards_of(state: CycleState, resource: str | None) -> Trait[Card]:
    keys = card_labels(resource, state.policy.gpu)
    shared = state.cluster.shared_gpus

    def read(node: Node) -> Card:
        card, usable = read_card(node.labels, keys), [each for each in node.cards if each.usable and shared]
        if not usable:
            return card
        models = tuple(dict.fromkeys(each.model for each in usable))
        memory = card.memory_mib or max(each.memory for each in usable)
        return Card(models, memory, card.capability, any_card=True)  # we pick the card, so one is enough

    return state.cluster.nodes.trait(keys, read)


def model_rank(card: Card, wanted: tuple[str, ...]) -> int | None:
    """The position in `wanted` of the card's least wanted model; None if one is not wanted at all."""
    ranks = [
        next((rank for rank, name in enumerate(wanted) if is_model(name, model)), len(wanted))
        for model in card.models
    ]
    rank = (min if card.any_card else max)(ranks, default=len(wanted))
    return rank if rank < len(wanted) else None


def served_by_dra(state: CycleState, resource: str) -> bool:
    return resource in state.policy.gpu.dra_resources or resource in state.cluster.device_classes.values()


@rule(Scope.OURS)
def gpus_in_all(state: CycleState) -> Refusals:
    for resource, wanted in state.pod_info.gpus.items():
        too_few = unless_dra(state, resource, state.allocatable(resource) < wanted)
        detail = partial(diagnostics.too_small, state, resource, wanted)
        yield Refusal(f"node has fewer than {wanted} {resource} in all", detail=detail), too_few


@rule(Scope.RECHECKED)
def gpus_free(state: CycleState) -> Refusals:
    for resource, wanted in state.pod_info.gpus.items():
        too_few = state.allocatable(resource) - state.requested(resource) < wanted
        yield Refusal(f"Insufficient {resource}", Status.RESOLVABLE), unless_dra(state, resource, too_few)


@rule(Scope.OURS, Reads.FIXED_FACTS)
def card_requirements(state: CycleState) -> Refusals:
    if state.pod_info.annotations.constrains_cards:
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
    """DRA serves a resource on the nodes that list none of it, and only kube-scheduler can count there."""
    return refused & (state.allocatable(resource) > 0) if served_by_dra(state, resource) else refused
