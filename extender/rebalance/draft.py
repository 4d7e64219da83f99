"""The planner's own copy of the cluster, on which moves are tried and taken back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints, Mask, zeros
from extender.cluster.state import Cluster
from extender.model.pods import Pod, real_demand
from extender.model.policy import Policy
from extender.model.selectors import Selector
from extender.placement.engine import Engine
from extender.placement.node_match import selects
from extender.rebalance.census import Survey, Workload
from extender.rebalance.plan import Move
from extender.rebalance.residents import Resident


class Step(NamedTuple):
    move: Move
    placed: Pod | None  # the replacement, under the UID of the pod that it replaces


class Draft:
    """Masks and columns here have an entry for every slot."""

    def __init__(self, survey: Survey, policy: Policy, node_selector: Selector) -> None:
        self.survey = survey
        self.cluster = cluster = _cluster_of(survey)
        self.engine = Engine(cluster, policy, offline=True)
        nodes = cluster.nodes
        self.every_slot = np.arange(nodes.capacity)
        self.open: Mask = nodes.in_pool.copy()  # nodes that may take a replacement
        self.open[nodes.slots_of(list(survey.unready_nodes))] = False
        self.in_scope: Mask = self.open & selects(nodes, node_selector, self.every_slot)
        self.workloads: dict[Workload, list[Resident]] = defaultdict(list)
        self.moved: set[str] = set()
        self._on_slot: dict[int, list[Resident]] = defaultdict(list)
        self._freed: dict[str, Ints] = defaultdict(lambda: zeros(nodes.capacity))
        self._residents = sorted(survey.residents, key=lambda each: (each.pod.namespace, each.pod.name))
        self._replicas = Counter(
            (each.pod.namespace, each.controller)
            for each in self._residents
            if not (each.pod.finished or each.pod.terminating)
        )
        for resident in self._residents:
            self.workloads[resident.workload].append(resident)
            self._on_slot[nodes.slot_of(resident.pod.node)].append(resident)

    def slot_of(self, resident: Resident) -> int:
        return self.cluster.nodes.slot_of(resident.pod.node)

    def residents_on(self, slot: int) -> list[Resident]:
        """Those that are neither finished nor leaving."""
        return [each for each in self._stayers(slot) if not each.pod.finished]

    def residents(self, finished_too: bool = False) -> Iterator[Resident]:
        for slot in np.flatnonzero(self.in_scope).tolist():
            yield from self._stayers(slot) if finished_too else self.residents_on(slot)

    def waiting(self) -> list[Resident]:
        pods = (each for each in self._residents if not each.pod.node)
        return [each for each in pods if not (each.pod.terminating or each.pod.finished)]

    def replicas(self, resident: Resident) -> int:
        """How many pods its controller has, ready or not."""
        return self._replicas[resident.pod.namespace, resident.controller]

    def has_room_now(self, pod: Pod) -> Mask:
        """Moves run side by side, so none may count on room that another has yet to free."""
        nodes, firm = self.cluster.nodes, self.cluster.firm
        room: Mask = (self._freed["pods"] == 0) | ~(nodes.cards.shared & bool(pod.shape))
        for resource, amount in real_demand(pod).items():
            freed = self._freed[resource]
            room &= (freed == 0) | (
                nodes.allocatable_of(resource) - firm.requested(resource) - freed >= amount
            )
        return room

    def take(self, step: Step) -> None:
        pod = step.move.pod
        self.moved.add(pod.uid)
        if step.placed:
            self.cluster.set_pod(step.placed)
        else:
            self.cluster.remove_pod(pod.uid)
        self._count_freed(pod, 1)

    def take_back(self, steps: list[Step]) -> None:
        for step in reversed(steps):
            self.moved.remove(step.move.pod.uid)
            self.cluster.set_pod(step.move.pod)
            self._count_freed(step.move.pod, -1)

    def _stayers(self, slot: int) -> Iterator[Resident]:
        pods = self._on_slot.get(slot, ())
        return (each for each in pods if not each.pod.terminating and each.pod.uid not in self.moved)

    def _count_freed(self, pod: Pod, sign: int) -> None:
        for resource, amount in () if pod.finished else real_demand(pod).items():
            self._freed[resource][self.cluster.nodes.slot_of(pod.node)] += sign * amount


def _cluster_of(survey: Survey) -> Cluster:
    cluster = Cluster(survey.pool, shared_gpus=survey.shared_gpus)
    cluster.wall_clock, cluster.catalog = lambda: survey.now, survey.catalog
    cluster.device_classes, cluster.knows_pods = survey.device_classes, True
    for node in sorted(survey.nodes, key=lambda node: node.name):  # so that ties fall alike in every run
        cluster.set_node(node)
    for budget in survey.budgets:
        cluster.set_budget(budget)
    for resident in survey.residents:
        # A nominee counts on its node, as kube-scheduler would count it.
        pod = resident.pod
        pod = pod if pod.node or not resident.nominated_node else replace(pod, node=resident.nominated_node)
        if not cluster.nodes.is_outside_pool(pod.node):
            cluster.set_pod(pod)
    return cluster
