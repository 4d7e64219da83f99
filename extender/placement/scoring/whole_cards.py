"""A pod that names a model means the card, and not a slice or a replica that goes by the same name."""

from extender.cluster.arrays import Ints
from extender.model.gpu.card_labels import Cut, card_labels
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import cards_of


def whole_cards(state: CycleState) -> Ints | None:
    """100 where it would get whole cards, for such a pod and for one that asks for several GPUs."""
    pod_info = state.pod_info
    if not (resource := next(iter(pod_info.gpus), None)):
        return None
    if not (pod_info.annotations.models or pod_info.gpus_at_once > 1 or _selects_a_model(state, resource)):
        return None
    cards = cards_of(state, resource)
    if all(card.cut is Cut.WHOLE for card in cards.values if card):
        return None
    return cards.numbers(lambda card: 100 if card and card.cut is Cut.WHOLE else 0, state.slots)


def _selects_a_model(state: CycleState, resource: str) -> bool:
    pod_info, keys = state.pod_info, card_labels(resource, state.policy.gpu).model
    required = (each for term in pod_info.required_terms or () for each in term.labels)
    return any(each.key in keys and each.operator == "In" for each in (*pod_info.node_selector, *required))
