"""The affinity terms of placed pods, found by the labels of a pod that they might concern."""

from collections import Counter
from collections.abc import Iterator

from cachetools import LRUCache

from extender.model.pod.footprint import AffinityTerm
from extender.model.selectors import Labels, anchors_among, anchors_of, matches

_MAX_REMEMBERED = 64


class TermIndex:
    def __init__(self) -> None:
        self._holders: dict[AffinityTerm, Counter[int]] = {}  # pods with the term, by slot
        self._by_label: dict[tuple[str, str], set[AffinityTerm]] = {}
        # By labels, until a term comes or goes. Replicas, and each rule in turn, ask the same.
        self._selecting = LRUCache[object, list[tuple[AffinityTerm, Counter[int]]]](_MAX_REMEMBERED)

    def __bool__(self) -> bool:
        return bool(self._holders)

    def charge(self, term: AffinityTerm, slot: int, sign: int) -> None:
        holders = self._holders.get(term)
        if holders is None:
            holders = self._holders[term] = Counter()
            self._selecting.clear()
            for label in anchors_of(term.selector):
                self._by_label.setdefault(label, set()).add(term)
        holders[slot] += sign
        if not holders[slot]:
            del holders[slot]
        if not holders:
            del self._holders[term]
            self._selecting.clear()
            for label in anchors_of(term.selector):
                self._by_label[label].remove(term)
                if not self._by_label[label]:
                    del self._by_label[label]

    def selecting(self, labels: Labels) -> Iterator[tuple[AffinityTerm, Counter[int]]]:
        """Each with the number of pods that have it, by slot."""
        if (found := self._selecting.get(key := tuple(labels.items()))) is None:
            nearby = (term for label in anchors_among(labels) for term in self._by_label.get(label, ()))
            found = [(term, self._holders[term]) for term in nearby if matches(term.selector, labels)]
            self._selecting[key] = found
        return iter(found)
