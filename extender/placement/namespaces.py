"""The namespaces that a selector covers."""

from typing import NamedTuple

from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.model.selectors import Selector, matches

_MAX_REMEMBERED = 64


class _Known(NamedTuple):
    catalog_changes: int
    in_use: set[str]
    by_selector: dict[Selector, tuple[str, ...]]


def namespaces_matching(cluster: Cluster, selector: Selector, own: str) -> tuple[str, ...]:
    """Among `own` and those that have pods. Kept until either they or their labels change."""
    state = cluster.changes[Change.CATALOG], {own, *cluster.firm.namespaces, *cluster.guessed.namespaces}
    known: _Known | None = cluster.derived.get(_Known)
    if not known or known[:2] != state or len(known.by_selector) > _MAX_REMEMBERED:
        known = cluster.derived[_Known] = _Known(*state, {})
    if selector not in known.by_selector:
        labels = cluster.catalog.namespace_labels.within()
        matching = (name for name in known.in_use if matches(selector, labels.get(name, {})))
        known.by_selector[selector] = tuple(sorted(matching))
    return known.by_selector[selector]
