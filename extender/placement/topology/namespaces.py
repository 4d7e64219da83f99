"""The namespaces that a selector covers."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from extender.cluster.indexes.labels import LabelTable
from extender.cluster.pods import NAMESPACE
from extender.cluster.state import Cluster
from extender.model.parsing.limits import POD_REQUIREMENTS
from extender.model.selectors import Requirement, Selector, matches

_MAX_REMEMBERED = 256


class _Namespaces(NamedTuple):
    version: int
    names: np.ndarray
    labels: LabelTable
    by_selector: LRUCache[Selector, Requirement]


def namespaces_matching(cluster: Cluster, selector: Selector) -> Requirement:
    """As a requirement on a pod's namespace. One that we have not seen is taken to have no labels."""
    known = _namespaces(cluster)
    if selector not in known.by_selector:
        matching = np.zeros(len(known.names), dtype=np.bool_)
        matching[known.labels.selected(selector, ~matching)] = True
        known.by_selector[selector] = (
            Requirement(NAMESPACE, "NotIn", frozenset(known.names[~matching]))
            if matches(selector, {})
            else Requirement(NAMESPACE, "In", frozenset(known.names[matching]))
        )
    return known.by_selector[selector]


def _namespaces(cluster: Cluster) -> _Namespaces:
    store = cluster.catalog.namespace_labels
    known: _Namespaces | None = cluster.derived.get(_Namespaces)
    if not known or known.version != store.version:
        labels = LabelTable(len(store.within()), POD_REQUIREMENTS.most)
        for row, each in enumerate(store.within().values()):
            labels.add(row, each)
        names = np.array(list(store.within()), dtype=np.object_)
        known = _Namespaces(store.version, names, labels, LRUCache(_MAX_REMEMBERED))
        cluster.derived[_Namespaces] = known
    return known
