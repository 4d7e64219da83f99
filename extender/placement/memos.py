"""Answers per node that stay true until that node changes. One placement changes one node."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from extender.cluster.arrays import Ints, Slots, zeros

MAX_KEYS = 128  # each kind of pod has a key, and each key a few columns over all nodes
_SPREAD = 0x5851F42D4C957F2D  # large and odd, so that it spreads small differences over all 64 bits

Columns: TypeAlias = tuple[NDArray[Any], ...]


def mixed(prints: Ints, more: Ints) -> Ints:
    """Hashes that also tell apart the nodes on which `more` differs."""
    return prints * _SPREAD + more


class Memos:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._by_key: OrderedDict[Hashable, tuple[Ints, Columns]] = OrderedDict()  # cachetools is 8% slower

    def look_up(
        self, key: Hashable, slots: Slots, prints: Ints, compute: Callable[[Slots, Ints], Columns]
    ) -> Columns:
        """`prints` are hashes of the nodes' states; `compute` is asked about those whose hash is new."""
        if key not in self._by_key:
            self._by_key[key] = zeros(self._capacity) - 1, ()
            if len(self._by_key) > MAX_KEYS:
                self._by_key.popitem(last=False)
        self._by_key.move_to_end(key)
        known, columns = self._by_key[key]
        stale = (known[slots] != prints).nonzero()[0]
        if len(stale) or not columns:
            fresh = compute(slots[stale], prints[stale])
            columns = columns or tuple(np.zeros(self._capacity, each.dtype) for each in fresh)
            for column, values in zip(columns, fresh, strict=True):
                column[slots[stale]] = values
            known[slots[stale]] = prints[stale]
            self._by_key[key] = known, columns
        return tuple(column[slots] for column in columns)

    def forget(self, key: Hashable, slots: Slots) -> None:
        self._by_key[key][0][slots] = -1
