"""What pods request of each resource, added up per node."""

from collections import OrderedDict

from extender.cluster.arrays import Ints, zeros
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.pod.demand import Amounts

# Far more resources than a cluster has. Pods can invent names, so there has to be a bound.
_MAX_COLUMNS = 256


class Totals:
    """The sums are Python integers, which cannot overflow. A resource gets a column on first use."""

    def __init__(self, size: int) -> None:
        self._sums: dict[str, dict[int, int]] = {}  # by resource, then slot
        self._columns: OrderedDict[str, Ints] = OrderedDict()  # with cachetools, `charge` is 1.7x slower
        self._nothing = zeros(size)

    def __bool__(self) -> bool:
        return bool(self._sums)

    def __contains__(self, resource: str) -> bool:
        return resource in self._sums

    def charge(self, slot: int, demand: Amounts, sign: int) -> None:
        for resource, amount in demand.items():
            if not amount:
                continue
            if (sums := self._sums.get(resource)) is None:
                sums = self._sums[resource] = {}
            sums[slot] = total = sums.get(slot, 0) + sign * amount
            if (column := self._columns.get(resource)) is not None:
                column[slot] = total if total < MAX_AMOUNT else MAX_AMOUNT
            if not total:
                del sums[slot]
                if not sums:
                    del self._sums[resource]

    def of(self, resource: str) -> Ints:
        """Per slot. A sum beyond MAX_AMOUNT reads as that, which fills any node."""
        if (column := self._columns.get(resource)) is not None:
            return column
        if (sums := self._sums.get(resource)) is None:
            return self._nothing
        column = self._columns[resource] = zeros(len(self._nothing))
        column[list(sums)] = [min(total, MAX_AMOUNT) for total in sums.values()]
        if len(self._columns) > _MAX_COLUMNS:
            self._columns.popitem(last=False)
        return column

    def grow(self, size: int) -> None:
        self._nothing = zeros(size)
        self._columns.clear()
