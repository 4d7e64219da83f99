"""Node selectors, node affinity and taints, over columns."""

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.nodes import NodeTable
from extender.model.incoming import Incoming
from extender.model.selectors import NodeTerm, Requirement, Selector
from extender.model.taints import untolerated


def selects(nodes: NodeTable, selector: Selector, slots: Slots) -> Mask:
    selected = nodes.present[slots]
    for requirement in selector:
        selected &= _meets(nodes, requirement, slots)
    return selected


def matches_term(nodes: NodeTable, term: NodeTerm, slots: Slots) -> Mask:
    if not term.labels and not term.names:
        return np.zeros(len(slots), dtype=np.bool_)
    matched = selects(nodes, term.labels, slots)
    for requirement in term.names:
        named = np.isin(slots, [nodes.slot_of(name) for name in requirement.values])
        matched &= named if requirement.operator == "In" else ~named
    return matched


def matches_any_term(nodes: NodeTable, terms: tuple[NodeTerm, ...], slots: Slots) -> Mask:
    matched = np.zeros(len(slots), dtype=np.bool_)
    for term in terms:
        matched |= matches_term(nodes, term, slots)
    return matched


def matches_required_affinity(nodes: NodeTable, incoming: Incoming, slots: Slots) -> Mask:
    matched = selects(nodes, incoming.node_selector, slots)
    if incoming.required_terms is not None:
        matched &= matches_any_term(nodes, incoming.required_terms, slots)
    return matched


def untolerated_count(nodes: NodeTable, incoming: Incoming, effects: tuple[str, ...], slots: Slots) -> Ints:
    taints = nodes.trait("taints", lambda node: node.taints or None)
    return taints.numbers(lambda found: len(untolerated(found or (), incoming.tolerations, effects)), slots)


def _meets(nodes: NodeTable, requirement: Requirement, slots: Slots) -> Mask:
    # A label such as the host name has a value per node, so avoid asking about each value.
    label = nodes.label(requirement.key)
    match requirement.operator:
        case "In":
            return label.among(requirement.values, slots)
        case "NotIn":
            return ~label.among(requirement.values, slots)
        case "Exists":
            return label.has_value(slots)
        case "DoesNotExist":
            return ~label.has_value(slots)
    return label.where(requirement.admits, slots)
