"""What LowNodeUtilization and HighNodeUtilization share."""

import numpy as np
from pydantic import Field

from extender.cluster.arrays import Mask
from extender.model.parsing.fields import CountOrZero, LabelValue, Percent
from extender.model.parsing.validation import Settings
from extender.rebalance.planning.turn import Turn
from extender.rebalance.state.residents import Resident, eviction_order
from extender.rebalance.strategies.base import Strategy


class _Exclusions(Settings):
    exclude: frozenset[LabelValue] = frozenset()
    include: tuple[str, ...] = Field(default=(), max_length=0)


class ByUtilization(Strategy):
    point = "balance"
    thresholds: dict[str, Percent] = Field(min_length=1)
    number_of_nodes: CountOrZero = 0
    evictable_namespaces: _Exclusions = _Exclusions()

    def idle_reason(self, under: Mask, known: Mask) -> str | None:
        if not (count := np.count_nonzero(under)):
            return "no node is under the thresholds"
        if count <= (ignored := self.number_of_nodes):
            return f"only {count} node(s) are under the thresholds, and numberOfNodes is {ignored}"
        return "every node is under the thresholds" if count == np.count_nonzero(known) else None

    def candidates(self, turn: Turn, slot: int) -> list[Resident]:
        excluded = self.evictable_namespaces.exclude
        pods = [each for each in turn.draft.residents_on(slot) if each.pod.namespace not in excluded]
        return sorted(pods, key=eviction_order)
