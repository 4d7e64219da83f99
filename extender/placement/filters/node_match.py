"""Node selectors, node affinity and taints, over columns.

A search for victims asks the same about one node again and again, so answers are kept until a node changes.
"""

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots, zeros
from extender.cluster.indexes.traits import Trait
from extender.cluster.nodes import NodeTable
from extender.model.pod.info import PodInfo
from extender.model.selectors import NodeTerm, Selector
from extender.model.taints import Taint, are_in_doubt, untolerated


def selects(nodes: NodeTable, selector: Selector, slots: Slots) -> Mask:
    if not selector:
        return nodes.present[slots]
    return nodes.remembered(("selector", selector), lambda: nodes.mask_of(nodes.selected(selector)))[slots]


def matches_any_term(nodes: NodeTable, terms: tuple[NodeTerm, ...], slots: Slots) -> Mask:
    def compute() -> Mask:
        matched = np.zeros(nodes.capacity, dtype=np.bool_)
        for term in terms:
            matched[_matching(nodes, term)] = True
        return matched

    return nodes.remembered(("any term", terms), compute)[slots]


def matched_weights(nodes: NodeTable, terms: tuple[tuple[int, NodeTerm], ...], slots: Slots) -> Ints:
    def compute() -> Ints:
        weights = zeros(nodes.capacity)
        for weight, term in terms:
            weights[_matching(nodes, term)] += weight
        return weights

    return nodes.remembered(("weights", terms), compute)[slots]


def matches_required_affinity(nodes: NodeTable, pod_info: PodInfo, slots: Slots) -> Mask:
    matched = selects(nodes, pod_info.node_selector, slots)
    if pod_info.required_terms is not None:
        matched &= matches_any_term(nodes, pod_info.required_terms, slots)
    return matched


def untolerated_count(nodes: NodeTable, pod_info: PodInfo, effects: tuple[str, ...], slots: Slots) -> Ints:
    def compute() -> Ints:
        tolerations, rows = pod_info.tolerations, np.arange(nodes.capacity)
        return _taints(nodes).numbers(lambda found: len(untolerated(found or (), tolerations, effects)), rows)

    return nodes.remembered(("untolerated", pod_info.tolerations, effects), compute)[slots]


def taints_in_doubt(nodes: NodeTable, pod_info: PodInfo, slots: Slots) -> Mask:
    def compute() -> Mask:
        rows = np.arange(nodes.capacity)
        return _taints(nodes).where(lambda found: are_in_doubt(found or (), pod_info.tolerations), rows)

    return nodes.remembered(("taints in doubt", pod_info.tolerations), compute)[slots]


def any_node_is_tainted(nodes: NodeTable) -> bool:
    return len(_taints(nodes).values) > 1


def _taints(nodes: NodeTable) -> Trait[tuple[Taint, ...]]:
    return nodes.trait("taints", lambda node: node.taints or None)


def _matching(nodes: NodeTable, term: NodeTerm) -> Slots:
    if not term.requirements:
        return zeros(0)
    slots = nodes.selected(term.labels)
    for requirement in term.names:
        named = nodes.mask_of(nodes.slots_of(list(requirement.values)))[slots]
        slots = slots[named if requirement.operator == "In" else ~named]
    return slots
