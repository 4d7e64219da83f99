"""How many evictions a round has left: the policy's limits, and disruption budgets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.pod.record import Pod

# More than a round could carry out in hours, and few enough to plan in seconds.
MAX_MOVES = 5000


class RoundLimits(NamedTuple):
    total: int | None = None
    per_node: int | None = None
    per_namespace: int | None = None


class Allowance:
    def __init__(self, limits: RoundLimits, cluster: Cluster) -> None:
        self._limits = limits
        self._cluster = cluster
        self._spent: Counter[object] = Counter()
        self._overall = f"the limit of {MAX_MOVES:,} moves in a round", MAX_MOVES
        if limits.total is not None and limits.total <= MAX_MOVES:
            self._overall = "maxNoOfPodsToEvictTotal", limits.total

    def used_up(self) -> str | None:
        name, limit = self._overall
        return f"{name} is reached" if self._spent[name, ""] >= limit else None

    def refusal(self, pods: Sequence[Pod], budgeted: bool = True) -> str | None:
        """For pods that go only together. A budget need allow just one, since they are evicted in turn."""
        wanted: Counter[object] = Counter()
        for pod in pods:
            for name, subject, limit in self._counters(pod):
                wanted[name, subject] += 1
                if self._spent[name, subject] + wanted[name, subject] > limit:
                    return f"{name} is reached"
            if budgeted and (refusal := self._budget_refusal(pod)):
                return refusal
        return None

    def _budget_refusal(self, pod: Pod) -> str | None:
        budgets = self._cluster.budgets.charged_for(pod)
        if len(budgets) > 1:
            return "two disruption budgets select it, so the API server refuses to evict it"
        if budgets and self._spent[budgets[0]] >= budgets[0].allowed:
            return "its disruption budget allows no more"
        return None

    def charge(self, pod: Pod, budgeted: bool = True) -> None:
        self._spent.update((name, subject) for name, subject, _ in self._counters(pod))
        self._spent.update(self._cluster.budgets.charged_for(pod) if budgeted else ())

    def _counters(self, pod: Pod) -> Iterator[tuple[str, str, int]]:
        """Each limit that the pod counts against: its name, its node or namespace, and its value."""
        name, limit = self._overall
        yield name, "", limit
        if self._limits.per_node is not None:
            yield "maxNoOfPodsToEvictPerNode", pod.node, self._limits.per_node
        if self._limits.per_namespace is not None:
            yield "maxNoOfPodsToEvictPerNamespace", pod.namespace, self._limits.per_namespace
