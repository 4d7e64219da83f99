"""Counts of pods per topology domain, over the whole cluster."""

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.pods import PodQuery
from extender.placement.cycle_state import CycleState


def count_by_domain(state: CycleState, key: str, query: PodQuery, counted_nodes: Slots) -> Ints:
    """Indexed by the label's codes. Entry 0 is for the nodes that lack the label."""
    nodes, pods = state.cluster.nodes, state.count(query)
    if counted_nodes is nodes.all_slots():
        counted_nodes = ((pods != 0) & nodes.in_pool).nonzero()[0]  # most nodes have none of the pods
    label = nodes.label(key)
    return np.bincount(label.codes[counted_nodes], pods[counted_nodes], len(label.values)).astype(np.int64)


def domains_with(state: CycleState, key: str, slots: Slots) -> Mask:
    """By the label's codes: the domains that have one of these nodes."""
    nodes = state.cluster.nodes
    if slots is nodes.all_slots():
        return nodes.domain_sizes(key) > 0
    return np.bincount(domains_of(state, key, slots), None, len(nodes.label(key).values)) > 0


def domains_of(state: CycleState, key: str, slots: Slots) -> Ints:
    return state.cluster.nodes.label(key).codes[slots]
