"""Charges our victims to their disruption budgets at once. A budget's own status follows only later."""

from collections.abc import Sequence
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.budgets import Budget
from extender.model.pod.record import Pod

# A budget's status never changes if the deletion fails or the victim was not Ready, so an assumed
# disruption has to lapse.
ASSUMED_SECONDS = 30.0


class _Disruption(NamedTuple):
    watched: Budget
    lowered: Budget | None
    until: float


class AssumedDisruptions:
    """An assumed disruption ends when the watch delivers the next version of its budget."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._open: dict[tuple[str, str], _Disruption] = {}

    def charge(self, victims: Sequence[Pod]) -> None:
        until = self._cluster.clock() + ASSUMED_SECONDS
        for victim in victims:
            for before in self._cluster.budgets.spend([victim]):
                earlier = self._open.get(key := (before.namespace, before.name))
                watched = earlier.watched if earlier and earlier.lowered is before else before
                self._open[key] = _Disruption(watched, self._cluster.budgets.get(*key), until)

    def lapse(self) -> None:
        for (namespace, name), disruption in list(self._open.items()):
            if disruption.until <= self._cluster.clock():
                del self._open[namespace, name]
                if self._cluster.budgets.get(namespace, name) is disruption.lowered:
                    self._cluster.budgets.put(disruption.watched)
