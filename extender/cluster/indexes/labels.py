"""The labels of many objects by key, so that a selector costs array operations and no walk over them."""

from collections import OrderedDict

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots, grown
from extender.cluster.indexes.traits import Trait
from extender.model.selectors import Labels, Requirement, Selector

_EVERY_ROW = slice(None)
# A column keeps the values of objects that are gone. It is rebuilt once they outnumber the others by this.
_SPARE_VALUES = 64


class LabelTable:
    """Each object has a row. A key's column is built on first use and kept current from then on."""

    def __init__(self, size: int, max_columns: int) -> None:
        self._size = size
        self._max_columns = max_columns
        self._by_key: dict[str, dict[int, str]] = {}
        self._columns: OrderedDict[str, Trait[str]] = OrderedDict()  # cachetools is 1.7x slower
        # Shared by every key that no object has, so that invented keys cost nothing and evict nothing.
        self._absent = Trait[str](size, {})

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def add(self, row: int, labels: Labels) -> None:
        for key, value in labels.items():
            if (by_row := self._by_key.get(key)) is None:
                by_row = self._by_key[key] = {}
            by_row[row] = value
            if (column := self._columns.get(key)) is not None:
                column.set(row, value)
                if len(column.values) > 2 * len(by_row) + _SPARE_VALUES:
                    del self._columns[key]

    def remove(self, row: int, labels: Labels) -> None:
        for key in labels:
            by_row = self._by_key[key]
            del by_row[row]
            if not by_row:
                del self._by_key[key]
                self._columns.pop(key, None)
            elif (column := self._columns.get(key)) is not None:
                column.codes[row] = 0

    def grow(self, size: int) -> None:
        self._size = size
        for column in (self._absent, *self._columns.values()):
            column.codes = grown(column.codes, size)

    def column(self, key: str) -> Trait[str]:
        if (column := self._columns.get(key)) is not None:
            self._columns.move_to_end(key)
            return column
        if key not in self._by_key:
            return self._absent
        column = self._columns[key] = Trait(self._size, self._by_key[key])
        if len(self._columns) > self._max_columns:
            self._columns.popitem(last=False)
        return column

    def selected(self, selector: Selector, among: Mask) -> Ints:
        """The rows of `among` that match."""
        rows: Slots | None = None
        # `In` usually leaves the fewest rows for the others to look at.
        for requirement in sorted(selector, key=lambda each: each.operator != "In"):
            if requirement.key not in self._by_key:
                rows = rows if requirement.admits(None) else np.zeros(0, np.int64)
            elif rows is None:
                rows = np.flatnonzero(self._meets(requirement, _EVERY_ROW) & among)
            elif len(rows):
                rows = rows[self._meets(requirement, rows)]
        return np.flatnonzero(among) if rows is None else rows

    def _meets(self, requirement: Requirement, rows: Slots | slice) -> Mask:
        # A label such as the host name has a value per row, so avoid asking about each value.
        column = self.column(requirement.key)
        match requirement.operator:
            case "In":
                return column.among(requirement.values, rows)
            case "NotIn":
                return ~column.among(requirement.values, rows)
            case "Exists":
                return column.codes[rows] > 0
            case "DoesNotExist":
                return np.logical_not(column.codes[rows])
        return column.where(requirement.admits, np.arange(self._size)[rows])
