"""How full each node is, in percent: by requests, or by what was measured."""

from collections.abc import Mapping

import numpy as np

from extender.cluster.arrays import Floats, Mask
from extender.kube.usage import METRIC_RESOURCE, Usage
from extender.rebalance.planning.draft import Draft, Step
from extender.rebalance.state.residents import Resident

Levels = Mapping[str, float]
_ROUNDING = 1e-9


class Loads:
    """By requests. The arrays have an entry for every slot, and follow the draft."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.known: Mask = draft.in_scope
        self.cordoned = draft.cluster.nodes.cordoned(draft.every_slot)
        self._percent_per_unit: dict[str, Floats] = {}

    def used(self, resource: str) -> Floats:
        return self.draft.lasting(resource).astype(np.float64)

    def capacity(self, resource: str) -> Floats:
        return self.draft.cluster.nodes.allocatable_of(resource).astype(np.float64)

    def size_of(self, resident: Resident, resource: str) -> float:
        return resident.pod.demand.get(resource, 0)

    def percent(self, resource: str, adding: Resident | None = None) -> Floats:
        """0 where the node has none of the resource."""
        if resource not in self._percent_per_unit:
            capacity = self.capacity(resource)
            self._percent_per_unit[resource] = 100 / np.where(capacity > 0, capacity, np.inf)
        used = self.used(resource) + (self.size_of(adding, resource) if adding else 0)
        percent: Floats = used * self._percent_per_unit[resource]
        return percent

    def within(self, levels: Levels, adding: Resident | None = None) -> Mask:
        """The nodes on which every resource is at or under its level."""
        within = self.known.copy()
        for resource, level in levels.items():
            within &= self.percent(resource, adding) <= level + _ROUNDING
        return within

    def beyond(self, levels: Levels, slot: int) -> dict[str, float]:
        percents = {resource: float(self.percent(resource)[slot]) for resource in levels}
        return {resource: n for resource, n in percents.items() if n > levels[resource] + _ROUNDING}

    def mean(self, resource: str) -> float:
        listed = self.known & (self.capacity(resource) > 0)
        return float(self.percent(resource)[listed].mean()) if listed.any() else 0.0

    def in_order(self, nodes: Mask, levels: Levels) -> list[int]:
        """Emptiest first."""
        slots = np.flatnonzero(nodes)
        fullness = np.sum([self.percent(resource)[slots] for resource in levels], axis=0)
        ordered: list[int] = slots[np.argsort(fullness, kind="stable")].tolist()
        return ordered


class MeasuredLoads(Loads):
    def __init__(self, draft: Draft, usage: Usage) -> None:
        super().__init__(draft)
        names = draft.cluster.nodes.names
        self.known = self.known & np.array([name in usage.nodes for name in names])
        self._pods = usage.pods
        self._used = {
            resource: np.array([usage.nodes.get(name, {}).get(resource, 0.0) for name in names], np.float64)
            for resource in {resource for measured in usage.nodes.values() for resource in measured}
        }
        self._per_pod = self._used.get(METRIC_RESOURCE, 0) / np.maximum(draft.pods_at_start, 1)
        for resident in draft.terminating:
            self._add(resident, draft.slot_of(resident), -1)
        draft.follow(self._count)

    def used(self, resource: str) -> Floats:
        return self._used[resource] if resource in self._used else super().used(resource)

    def capacity(self, resource: str) -> Floats:
        return np.ones(len(self.known)) if resource == METRIC_RESOURCE else super().capacity(resource)

    def size_of(self, resident: Resident, resource: str) -> float:
        """A query says nothing of pods, so each is taken to cause an even part of its node's figure."""
        if resource == METRIC_RESOURCE:
            return float(self._per_pod[self.draft.slot_of(resident)])
        return self._pods.get(resident.pod.full_name, {}).get(resource, super().size_of(resident, resource))

    def _count(self, step: Step, sign: int) -> None:
        resident = step.move.resident
        self._add(resident, self.draft.slot_of(resident), -sign)
        if step.placed:
            self._add(resident, self.draft.cluster.nodes.slot_of(step.placed.node), sign)

    def _add(self, resident: Resident, slot: int, sign: int) -> None:
        for resource, used in self._used.items():
            used[slot] += sign * self.size_of(resident, resource)
