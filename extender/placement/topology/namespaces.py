"""The namespaces that a selector covers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from extender.cluster.indexes.labels import LabelTable
from extender.cluster.pods import NAMESPACE
from extender.cluster.state import Cluster
from extender.model.parsing.limits import POD_REQUIREMENTS
from extender.model.selectors import Labels, Requirement, Selector, matches

_MAX_REMEMBERED = 256


class _Namespaces(NamedTuple):
    names: np.ndarray
    labels: LabelTable
    by_selector: LRUCache[Selector, Requirement]


def namespaces_matching(cluster: Cluster, selector: Selector) -> Requirement:
    """As a requirement on a pod's namespace. One that we have not seen is taken to have no labels."""
    store = cluster.catalog.namespace_labels
    known = cluster.derived.get(_Namespaces, store.version, lambda: _index(store.within()))
    if selector not in known.by_selector:
        matching = np.zeros(len(known.names), dtype=np.bool_)
        matching[known.labels.selected(selector, ~matching)] = True
        known.by_selector[selector] = (
            Requirement(NAMESPACE, "NotIn", frozenset(known.names[~matching]))
            if matches(selector, {})
            else Requirement(NAMESPACE, "In", frozenset(known.names[matching]))
        )
    return known.by_selector[selector]


def _index(namespaces: Mapping[str, Labels]) -> _Namespaces:
    labels = LabelTable(len(namespaces), POD_REQUIREMENTS.most)
    for row, each in enumerate(namespaces.values()):
        labels.add(row, each)
    return _Namespaces(np.array(list(namespaces), dtype=np.object_), labels, LRUCache(_MAX_REMEMBERED))
