"""What kind of card each node would give a pod."""

import numpy as np

from extender.cluster.arrays import Ints
from extender.cluster.indexes.traits import Trait
from extender.model.dra.inventory import View
from extender.model.dra.needs import gpus_for
from extender.model.dra.pod_claims import by_dra
from extender.model.dra.selectors import Unevaluated
from extender.model.gpu.card_labels import Card, card_labels
from extender.model.gpu.sources import card_among, card_of
from extender.placement.cycle_state import CycleState


def cards_of(state: CycleState, resource: str | None) -> Trait[Card]:
    """For a pod with claims, it is about the devices that those select."""
    cluster, need = state.cluster, state.pod_info.need
    keys, shared = card_labels(resource, state.policy.gpu), cluster.shared_gpus
    cards = cluster.nodes.trait((keys, resource), lambda node: card_of(node, resource, keys, shared))
    if not (need.is_evaluated and state.pod_info.gpus):
        return cards

    def selected(card: Card | None, view: View | None) -> Card | None:
        try:
            gpus = [gpu for request in need.requests for gpu in gpus_for(view, request)] if view else []
        except Unevaluated:
            return card
        return card_among(gpus, view.inventory, card) if gpus and view and card else card

    key = cards_of, keys, resource, need.requests
    return cluster.nodes.remembered(
        key, lambda: cards.joined(cluster.resolver.views(need.attributes), selected)
    )


def listed_by_plugin(state: CycleState, resource: str) -> Ints:
    """Per candidate: its amount of the resource, without the cards that only DRA hands out."""
    if by_dra(resource) not in state.cluster.nodes.allocatable:
        return state.allocatable(resource)
    return state.allocatable(resource) - state.allocatable(by_dra(resource))


def free_by_plugin(state: CycleState, resource: str) -> Ints:
    free = state.allocatable(resource) - state.requested(resource)
    if by_dra(resource) not in state.cluster.nodes.allocatable:
        return free
    return free - state.allocatable(by_dra(resource)) + state.requested(by_dra(resource))


def per_card(state: CycleState, resource: str) -> Ints:
    """Per candidate: how many of the resource stand for one physical card."""
    return cards_of(state, resource).numbers(lambda card: card.per_card if card else 1, state.slots)


def physical_cards(state: CycleState, resource: str) -> Ints:
    cards: Ints = np.ceil(state.allocatable(resource) / per_card(state, resource)).astype(np.int64)
    return cards
