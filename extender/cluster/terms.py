"""The affinity terms of placed pods, found by the labels of a pod that they might concern."""

from collections import Counter
from collections.abc import Iterator

from extender.model.neighbours import AffinityTerm
from extender.model.selectors import Labels, anchors_among, anchors_of, matches


class TermIndex:
    def __init__(self) -> None:
        self._holders: dict[AffinityTerm, Counter[int]] = {}  # pods with the term, by slot
        self._by_label: dict[tuple[str, str], set[AffinityTerm]] = {}

    def __bool__(self) -> bool:
        return bool(self._holders)

    def charge(self, term: AffinityTerm, slot: int, sign: int) -> None:
        holders = self._holders.get(term)
        if holders is None:
            holders = self._holders[term] = Counter()
            for label in anchors_of(term.selector):
                self._by_label.setdefault(label, set()).add(term)
        holders[slot] += sign
        if not holders[slot]:
            del holders[slot]
        if not holders:
            del self._holders[term]
            for label in anchors_of(term.selector):
                self._by_label[label].remove(term)
                if not self._by_label[label]:
                    del self._by_label[label]

    def selecting(self, labels: Labels) -> Iterator[tuple[AffinityTerm, Counter[int]]]:
        for label in anchors_among(labels):
            for term in self._by_label.get(label, ()):
                if matches(term.selector, labels):
                    yield term, self._holders[term]
