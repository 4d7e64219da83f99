"""The planner's own copy of the cluster, on which moves are tried and taken back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from extender.cluster.arrays import Ints, Mask, zeros
from extender.cluster.devices.updates import index_catalog
from extender.cluster.state import Cluster
from extender.model.pod.record import Pod, real_demand
from extender.model.policy import Policy
from extender.model.selectors import Selector
from extender.placement.engine import Engine
from extender.placement.filters.node_match import selects
from extender.rebalance.planning.plan import Move
from extender.rebalance.state.census import Survey, Workload
from extender.rebalance.state.residents import Resident


class Step(NamedTuple):
    move: Move
    placed: Pod | None  # the replacement, under the UID of the pod that it replaces


# Is told of each step, with 1 when it is taken and -1 when it is taken back.
Follower: TypeAlias = Callable[[Step, int], None]


class Draft:
    """Masks and columns here have an entry for every slot."""

    def __init__(self, survey: Survey, policy: Policy, node_selector: Selector) -> None:
        self.survey = survey
        # In a fixed order, like the nodes, so that ties fall alike in every run.
        self._residents = sorted(survey.residents, key=lambda each: (each.pod.namespace, each.pod.name))
        self.cluster = cluster = _cluster_of(survey, self._residents)
        # A nominee counts on its node, as kube-scheduler would count it. Nobody else sees this copy, so
        # the what-if is never closed.
        self.what_if = cluster.what_if(beside=cluster.holds.nominated.values()).__enter__()
        self.engine = Engine(cluster, policy, offline=True)
        nodes = cluster.nodes
        self.every_slot = np.arange(nodes.capacity)
        self.ready: Mask = nodes.in_pool.copy()
        self.ready[nodes.slots_of(list(survey.unready_nodes))] = False
        self.open = self.ready.copy()  # nodes that may take a replacement
        self.in_scope: Mask = self.ready & selects(nodes, node_selector, self.every_slot)
        self.pods_at_start = cluster.assumed.requested("pods").copy()
        self.workloads: dict[Workload, list[Resident]] = defaultdict(list)
        self.moved: dict[str, Step] = {}  # by UID
        self.departures = zeros(nodes.capacity)  # how many unfinished pods the plan takes off each node
        self._followers: list[Follower] = []
        self._on_slot: dict[int, list[Resident]] = defaultdict(list)
        self._withheld: dict[str, Ints] = defaultdict(lambda: zeros(nodes.capacity))
        self.terminating = [
            each for each in self._residents if each.pod.terminating and cluster.placed(each.pod.uid)
        ]
        self._leaving: dict[str, Ints] = defaultdict(lambda: zeros(nodes.capacity))
        for resident in self.terminating:
            for resource, amount in resident.pod.demand.items():
                self._leaving[resource][self.slot_of(resident)] += amount
        self._replicas = Counter(each.controller_key for each in self._residents if each.is_active)
        for resident in self._residents:
            self.workloads[resident.pod.workload].append(resident)
            self._on_slot[nodes.slot_of(resident.pod.node)].append(resident)
        self._reserved = {(pod.uid, pod.node): pod for pod in cluster.holds.reserved()}
        for reserved in self._reserved.values():
            self.withhold(reserved)

    def slot_of(self, resident: Resident) -> int:
        return self.cluster.nodes.slot_of(resident.pod.node)

    def lasting(self, resource: str) -> Ints:
        """Requests, less those of terminating pods. Counting those would make the next round evict more."""
        return self.cluster.assumed.requested(resource) - self._leaving[resource]

    def residents_on(self, slot: int) -> list[Resident]:
        """Those that are neither finished nor leaving."""
        return [each for each in self._stayers(slot) if not each.pod.finished]

    def residents(self, finished_too: bool = False) -> Iterator[Resident]:
        for slot in np.flatnonzero(self.in_scope).tolist():
            yield from self._stayers(slot) if finished_too else self.residents_on(slot)

    def waiting(self) -> list[Resident]:
        return [each for each in self._residents if each.pod.is_waiting]

    def replicas(self, resident: Resident) -> int:
        """How many pods its controller has, ready or not."""
        return self._replicas[resident.controller_key]

    def expects_pods(self, slot: int) -> bool:
        """Whether a replacement or a Pending pod counts on the node."""
        staying = {each.pod.uid for each in self._on_slot.get(slot, ()) if each.pod.uid not in self.moved}
        return any(pod.uid not in staying for pod in self.cluster.assumed.pods_on(slot))

    def has_room_now(self, pod: Pod) -> Mask:
        """False where the pod would need withheld room."""
        nodes, assumed = self.cluster.nodes, self.cluster.assumed
        room: Mask = (self._withheld["pods"] == 0) | ~(nodes.cards.shared & bool(pod.gpu_request))
        for resource, amount in real_demand(pod).items():
            withheld = self._withheld[resource]
            left = nodes.allocatable_of(resource) - assumed.requested(resource) - withheld
            room &= (withheld == 0) | (left >= amount)
        return room

    def withhold(self, pod: Pod, sign: int = 1) -> None:
        """No move may count on this pod's room, although the cluster shows it as free."""
        slot = self.cluster.nodes.slot_of(pod.node)
        for resource, amount in real_demand(pod).items():
            self._withheld[resource][slot] += sign * amount

    def seat(self, placed: Pod) -> None:
        """Counts a Pending pod on a node, in place of the room that is reserved or held for it there."""
        self.what_if.add(placed)
        self._count_promises(placed, -1)

    def unseat(self, placed: Pod) -> None:
        self.what_if.remove(placed.uid)
        self._count_promises(placed, 1)

    def _count_promises(self, placed: Pod, sign: int) -> None:
        if reserved := self._reserved.get((placed.uid, placed.node)):
            self.withhold(reserved, sign)
        held = self.cluster.holds.held()
        if (record := held.get(placed.node)) and record.owner in (placed.job, (placed.namespace, placed.uid)):
            demand = real_demand(placed)
            requests = {name: n + sign * demand.get(name, 0) for name, n in record.requests.items()}
            self.cluster.hold_room(held | {placed.node: record.model_copy(update={"requests": requests})})

    def follow(self, follower: Follower) -> None:
        """It is first told of the steps so far."""
        self._followers.append(follower)
        for step in self.moved.values():
            follower(step, 1)

    def take(self, step: Step) -> None:
        self.moved[step.move.pod.uid] = step
        self.what_if.remove(step.move.pod.uid)
        if step.placed:
            self.what_if.add(step.placed)
        self._count(step, 1)

    def take_back(self, steps: list[Step]) -> None:
        for step in reversed(steps):
            del self.moved[step.move.pod.uid]
            self.what_if.put_back(step.move.pod.uid)
            self._count(step, -1)

    def _stayers(self, slot: int) -> Iterator[Resident]:
        pods = self._on_slot.get(slot, ())
        return (each for each in pods if not each.pod.terminating and each.pod.uid not in self.moved)

    def _count(self, step: Step, sign: int) -> None:
        if step.move.pod.finished:
            return
        # Moves run side by side, so none may count on room that another has yet to free.
        self.withhold(step.move.pod, sign)
        self.departures[self.slot_of(step.move.resident)] += sign
        for follower in self._followers:
            follower(step, sign)


def _cluster_of(survey: Survey, residents: list[Resident]) -> Cluster:
    cluster = Cluster(survey.pool, shared_gpus=survey.shared_gpus, catalog=survey.catalog)
    cluster.wall_clock, cluster.knows_pods = lambda: survey.now, True
    index_catalog(cluster)
    for node in sorted(survey.nodes, key=lambda node: node.name):
        cluster.set_node(node)
    for budget in survey.budgets:
        cluster.budgets.put(budget)
    for resident in residents:
        if not cluster.nodes.is_outside_pool(resident.pod.node):
            cluster.set_pod(resident.pod)
        if resident.is_active and not resident.pod.node:
            cluster.nominate(resident.pod, resident.nominated_node)
    return cluster
