"""Deletion costs under which a ReplicaSet that scales down keeps its spread."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from extender.model.nodes import Node
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.model.policy import Policy
from extender.rebalance.state.census import Survey
from extender.rebalance.state.residents import Resident

_STEP = 1000  # a cost is a whole number, so fractional ranks are scaled up
_LOWEST = -(2**31)  # Kubernetes reads a cost as an int32


class CostChange(NamedTuple):
    pod: Pod
    cost: int


class _Axis(NamedTuple):
    key: str
    ratio: Mapping[str, float] | None = None

    def weight_of(self, domain: str) -> float:
        return self.ratio.get(domain, 0) / max(self.ratio.values()) if self.ratio else bool(domain)


def cost_changes(survey: Survey, policy: Policy) -> list[CostChange]:
    """The lowest cost goes first. A cost that someone else set is never changed."""
    nodes, groups = {node.name: node for node in survey.nodes}, defaultdict(list)
    for each in survey.residents:
        if each.controller.startswith("ReplicaSet/") and each.pod.node in nodes and each.is_active:
            groups[each.controller_key].append(each)
    changes = []
    for group in groups.values():
        if len(group) < 2 or not all(map(may_set_cost, group)):
            continue
        if axes := _axes(read_pod_info(orjson.loads(group[0].template), policy), nodes):
            costs = _costs(sorted(group, key=lambda each: (each.created, each.pod.name)), axes, nodes)
            changes += [CostChange(each.pod, cost) for each, cost in costs if each.deletion_cost != str(cost)]
    return changes


def may_set_cost(resident: Resident) -> bool:
    return resident.deletion_cost is None or resident.owns_deletion_cost


def _axes(pod_info: PodInfo, nodes: Mapping[str, Node]) -> list[_Axis]:
    """The narrowest first, taken to be the key with the most values."""
    axes = {constraint.key: _Axis(constraint.key) for constraint in pod_info.constraints}
    for rule in (each.rule for each in pod_info.spread_rules if each.rule.balances):
        axes[rule.topology_key] = _Axis(rule.topology_key, rule.ratio)
    if len(axes) < 2:
        return list(axes.values())
    return sorted(axes.values(), key=lambda axis: -len({n.labels.get(axis.key) for n in nodes.values()}))


def _costs(
    pods: list[Resident], axes: list[_Axis], nodes: Mapping[str, Node]
) -> Iterator[tuple[Resident, int]]:
    """The n-th pod of a domain costs -(n - 1/2) / its weight, so the fullest domain always loses first.

    Each wider axis counts pods in the order that the narrower one left. A new pod changes few costs.
    """
    depths: dict[Resident, float] = {}
    for axis in axes:
        seen: Counter[str] = Counter()
        for each in pods:
            domain = nodes[each.pod.node].labels.get(axis.key, "")
            seen[domain] += 1
            weight = axis.weight_of(domain)
            depths[each] = (seen[domain] - 0.5) / weight if weight else -_LOWEST
        pods = sorted(pods, key=depths.__getitem__)
    return ((each, -round(min(depths[each] * _STEP, -_LOWEST))) for each in pods)
