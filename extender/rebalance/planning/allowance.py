"""How many evictions a round has left: the policy's limits, and disruption budgets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.pod.record import Pod

# More than a round could carry out in hours, and few enough to plan in seconds.
MAX_MOVES = 5000


class EvictionLimits(NamedTuple):
    total: int | None = None
    per_node: int | None = None
    per_namespace: int | None = None


class Allowance:
    def __init__(self, limits: EvictionLimits, cluster: Cluster) -> None:
        self._limits = limits
        self._cluster = cluster
        self._spent: Counter[object] = Counter()

    def used_up(self) -> str | None:
        name, limit = self._overall()
        return _reached(name) if self._spent[name, ""] >= limit else None

    def refusal(self, pods: Sequence[Pod], budgeted: bool = True) -> str | None:
        """For pods that go only together. They take turns under a budget, so one allowance serves all."""
        wanted: Counter[object] = Counter()
        for pod in pods:
            for name, subject, limit in self._counters(pod):
                wanted[name, subject] += 1
                if self._spent[name, subject] + wanted[name, subject] > limit:
                    return _reached(name)
            if budgeted and (refusal := self.budget_refusal(pod)):
                return refusal
        return None

    def budget_refusal(self, pod: Pod) -> str | None:
        budgets = self._cluster.budgets.charged_for(pod)
        if len(budgets) > 1:
            return "two disruption budgets select it, so the API server refuses to evict it"
        if budgets and self._spent[budgets[0]] >= budgets[0].allowed:
            return "its disruption budget allows no more"
        return None

    def charge(self, pod: Pod, budgeted: bool = True) -> None:
        self._spent.update((name, subject) for name, subject, _ in self._counters(pod))
        self._spent.update(self._cluster.budgets.charged_for(pod) if budgeted else ())

    def _overall(self) -> tuple[str, int]:
        total = self._limits.total
        if total is None or total > MAX_MOVES:
            return f"the limit of {MAX_MOVES:,} moves in a round", MAX_MOVES
        return "maxNoOfPodsToEvictTotal", total

    def _counters(self, pod: Pod) -> Iterator[tuple[str, str, int]]:
        name, limit = self._overall()
        yield name, "", limit
        if self._limits.per_node is not None:
            yield "maxNoOfPodsToEvictPerNode", pod.node, self._limits.per_node
        if self._limits.per_namespace is not None:
            yield "maxNoOfPodsToEvictPerNamespace", pod.namespace, self._limits.per_namespace


def _reached(name: str) -> str:
    return f"{name} is reached"
