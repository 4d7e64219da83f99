"""Placed pods as rows, and how many of them a selector finds on each node."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from extender.cluster.arrays import Ints, Mask, grown, zeros
from extender.cluster.indexes.labels import LabelTable
from extender.model.pod.record import Pod
from extender.model.selectors import Requirement, Selector, matches

# Stands among a pod's labels for its namespace. No real label key has brackets.
NAMESPACE = "(namespace)"
MAX_COUNTS = 512
# A column takes 1.2 MiB at 150,000 pods, and selectors use only a few keys.
_MAX_LABEL_COLUMNS = 32
# Catching up on this many changes costs about as much as counting afresh.
_JOURNAL_LENGTH = 256


def in_namespaces(*names: str) -> Selector:
    return (Requirement(NAMESPACE, "In", frozenset(names)),)


class PodQuery(NamedTuple):
    namespaces: Selector  # on the NAMESPACE key alone
    selector: Selector
    counts_terminating: bool = False

    def covers(self, namespace: str) -> bool:
        return all(requirement.admits(namespace) for requirement in self.namespaces)

    def finds(self, pod: Pod) -> bool:
        return (
            (self.counts_terminating or not pod.terminating)
            and matches(self.selector, pod.labels)
            and self.covers(pod.namespace)
        )


@dataclass(slots=True)
class _Count:
    by_slot: Ints
    changes_seen: int


class PodTable:
    """A count catches up only when it is used, so one pod's selectors add nothing to another pod's cost."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}  # by UID
        self._pods: list[Pod | None] = []
        self._free_rows: list[int] = []
        self._slots = zeros(0)
        self._in_use: Mask = np.zeros(0, dtype=np.bool_)
        self._staying: Mask = np.zeros(0, dtype=np.bool_)
        self._labels = LabelTable(0, _MAX_LABEL_COLUMNS)
        self._counts: LRUCache[PodQuery, _Count] = LRUCache(MAX_COUNTS)
        self._journal: deque[tuple[Pod, int, int]] = deque(maxlen=_JOURNAL_LENGTH)  # pod, slot, 1 or -1
        self._changes = 0

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, uid: str) -> Pod | None:
        row = self._rows.get(uid)
        return None if row is None else self._pods[row]

    def add(self, pod: Pod, slot: int) -> None:
        if not self._free_rows:
            self._grow()
        self._rows[pod.uid] = row = self._free_rows.pop()
        self._pods[row], self._slots[row] = pod, slot
        self._in_use[row], self._staying[row] = True, not pod.terminating
        self._labels.add(row, {**pod.labels, NAMESPACE: pod.namespace})
        self._record(pod, slot, 1)

    def remove(self, pod: Pod, slot: int) -> None:
        self._free_rows.append(row := self._rows.pop(pod.uid))
        self._pods[row], self._in_use[row], self._staying[row] = None, False, False
        self._labels.remove(row, {**pod.labels, NAMESPACE: pod.namespace})
        self._record(pod, slot, -1)

    def find(self, query: PodQuery) -> Iterator[Pod]:
        return filter(None, map(self._pods.__getitem__, self._rows_of(query).tolist()))

    def terminating(self) -> list[Pod]:
        rows = np.flatnonzero(self._in_use & ~self._staying)
        return list(filter(None, map(self._pods.__getitem__, rows.tolist())))

    def count(self, query: PodQuery, slots: int) -> Ints:
        """For each of so many slots. The array is valid until the next change."""
        count = self._counts.get(query)
        if not count or len(count.by_slot) != slots or self._changes - count.changes_seen > _JOURNAL_LENGTH:
            by_slot = np.bincount(self._slots[self._rows_of(query)], minlength=slots)
            count = self._counts[query] = _Count(by_slot, self._changes)
        for pod, slot, sign in islice(reversed(self._journal), self._changes - count.changes_seen):
            if query.finds(pod):
                count.by_slot[slot] += sign
        count.changes_seen = self._changes
        return count.by_slot

    def _rows_of(self, query: PodQuery) -> Ints:
        among = self._in_use if query.counts_terminating else self._staying
        return self._labels.selected(query.selector + query.namespaces, among)

    def _record(self, pod: Pod, slot: int, sign: int) -> None:
        self._journal.append((pod, slot, sign))
        self._changes += 1

    def _grow(self) -> None:
        old_size = len(self._pods)
        size = old_size + max(16, old_size // 4)
        self._free_rows.extend(range(size - 1, old_size - 1, -1))
        self._pods += [None] * (size - old_size)
        self._slots = grown(self._slots, size)
        self._in_use, self._staying = grown(self._in_use, size), grown(self._staying, size)
        self._labels.grow(size)
