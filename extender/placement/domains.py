"""Counts of pods per topology domain, over the whole cluster."""

import numpy as np

from extender.cluster.arrays import Ints, Slots
from extender.cluster.index import PodQuery
from extender.placement.question import Question


def count_by_domain(question: Question, key: str, query: PodQuery, counted_nodes: Slots) -> Ints:
    """Indexed by the label's codes. Entry 0 is for the nodes that lack the label."""
    label = question.cluster.nodes.label(key)
    pods = question.count(query)[counted_nodes]
    return np.bincount(label.codes[counted_nodes], pods, len(label.values)).astype(np.int64)


def domains_of(question: Question, key: str, slots: Slots) -> Ints:
    return question.cluster.nodes.label(key).codes[slots]
