"""One fact for each row of a table, such as a label of each node."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, Slots, zeros

_Value = TypeVar("_Value", bound=Hashable)
_Other = TypeVar("_Other", bound=Hashable)


class Trait(Generic[_Value]):
    """Stored as codes into its distinct values; code 0 is None.

    A test then runs once per distinct value rather than once per row.
    """

    def __init__(self, size: int, by_row: Mapping[int, _Value | None]) -> None:
        self.values: list[_Value | None] = list(dict.fromkeys((None, *by_row.values())))
        self._code_of = {value: code for code, value in enumerate(self.values)}
        self.codes: Ints = zeros(size)
        rows = np.fromiter(by_row, np.int64, len(by_row))
        self.codes[rows] = np.fromiter(map(self._code_of.__getitem__, by_row.values()), np.int64, len(rows))

    def set(self, row: int, value: _Value | None) -> None:
        self.codes[row] = code = self._code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)

    def joined(
        self, other: "Trait[_Other]", join: Callable[[_Value | None, _Other | None], _Value | None]
    ) -> "Trait[_Value]":
        """One fact made of two. It does not follow later changes."""
        pairs, rows = np.unique(self.codes * len(other.values) + other.codes, return_inverse=True)
        codes = (divmod(pair, len(other.values)) for pair in pairs.tolist())
        trait = Trait(len(pairs), dict(enumerate(join(self.values[a], other.values[b]) for a, b in codes)))
        trait.codes = trait.codes[rows]
        return trait

    def at(self, row: int) -> _Value | None:
        return self.values[self.codes.item(row)]

    def has_value(self, rows: Slots) -> Mask:
        return self.codes[rows] > 0

    def where(self, test: Callable[[_Value | None], object], rows: Slots) -> Mask:
        return self.numbers(lambda value: bool(test(value)), rows) > 0

    def numbers(self, measure: Callable[[_Value | None], int], rows: Slots) -> Ints:
        if len(rows) < len(self.values):
            return np.array([measure(self.values[code]) for code in self.codes[rows].tolist()], np.int64)
        return np.array([measure(value) for value in self.values], dtype=np.int64)[self.codes[rows]]

    def by_code(self, numbers: Mapping[_Value, float]) -> Floats:
        """The number for each distinct value; 0 for those not given."""
        found = np.zeros(len(self.values))
        for value in numbers.keys() & self._code_of.keys():
            found[self._code_of[value]] = numbers[value]
        return found

    def among(self, values: Iterable[_Value], rows: Slots | slice) -> Mask:
        codes = [self._code_of[value] for value in values if value in self._code_of]
        if len(codes) == 1:
            equal: Mask = self.codes[rows] == codes[0]
            return equal
        wanted = np.zeros(len(self.values), dtype=np.bool_)
        wanted[codes] = True
        return wanted[self.codes[rows]]
