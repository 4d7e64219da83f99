"""Everything known about the cluster. Ending a hold is always safe to repeat."""

import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from extender.cluster.budgets import Budgets
from extender.cluster.catalog import Catalog
from extender.cluster.changes import Change, PendingPods
from extender.cluster.chosen_victims import ChosenVictims
from extender.cluster.derived import Derived
from extender.cluster.devices.claim_index import ClaimIndex
from extender.cluster.devices.pools import Pools
from extender.cluster.devices.resolver import Resolver
from extender.cluster.devices.use import DeviceUse
from extender.cluster.holds import Hold, Holds
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.jobs import Jobs
from extender.cluster.nodes import UNKNOWN, NodeTable
from extender.cluster.teams.usage import TeamUsage
from extender.cluster.transaction import Transaction, Transactions
from extender.model.gpu.requests import GpuRequest
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.nodes import Node
from extender.model.pod.record import Pod
from extender.model.selectors import Selector

EXPECTED_SECONDS = 10.0  # a pod that is not bound by then no longer counts on its expected node
MAX_EXPECTED = 4096  # bounds the memory when filter calls come and binds do not
_MAX_DEPARTED = 5000


class Cluster:
    def __init__(
        self,
        pool: Selector = (),
        clock: Callable[[], float] = time.monotonic,
        shared_gpus: bool = False,
        catalog: Catalog | None = None,
    ) -> None:
        self.shared_gpus = shared_gpus
        self.wall_clock: Callable[[], float] = time.time  # only for times that other processes read
        self.clock = clock
        self.nodes = NodeTable(pool, shared_gpus)
        self.assumed = Ledger(self.nodes)  # bound pods, and those with a bind under way
        self.expected = Ledger(self.nodes)
        self.pods: dict[str, Pod] = {}  # by UID, pending ones too
        self.holds = Holds(self.nodes, self.assumed, self.pods, lambda: self.wall_clock())
        self.chosen_victims = ChosenVictims(self.pods, clock)
        self.jobs = Jobs(self.assumed.index)
        self.budgets = Budgets()
        self.catalog = catalog or Catalog()
        self.pools, self.claims = Pools(), ClaimIndex(self.catalog, clock)
        self.resolver = Resolver(self.nodes, self.pools, self.claims, self.holds.waits)
        ledgers = self.assumed, self.expected
        self.device_use = DeviceUse(
            self.nodes, self.pools, self.claims, self.resolver, ledgers, self._has_left
        )
        self.team_usage = TeamUsage(self.nodes, ledgers, self.holds, self.claims, self.resolver)
        self.transactions = Transactions(
            self.nodes, self._write_node, self.assumed, self.budgets, self.device_use.unsettle_for
        )
        self.knows_pods = False  # False until a whole list of pods has been applied
        self.on_pool_joined: Callable[[str], None] = lambda name: None
        self.on_member_lost: Callable[[Pod], None] = lambda pod: None  # of a gang, and it did not succeed
        self.on_preempted: Callable[[Pod], None] = lambda pod: None  # a scheduler has marked it as a victim
        self.joining: set[str] = set()  # nodes new to the pool, whose pods are still being listed
        self.departed_outsiders: deque[str] = deque(maxlen=_MAX_DEPARTED)  # their pods may outlive them
        self.pending: list[PendingPods] = []
        self.changes = dict.fromkeys(Change, 0)  # how many of each kind there have been
        self.on_change: Callable[[Change, str], None] = lambda change, node: None
        self.gpu_requests: Counter[GpuRequest] = Counter()  # of the placed pods, whatever a what-if pretends
        self.gpu_turnover = 0  # how many GPU pods have come or gone
        self.oldest_gpu_pod = np.full(1, np.inf)  # per slot, when it started; infinite if unknown
        self.derived = Derived()

    @property
    def revision(self) -> int:
        """Rises with every change that could alter a verdict."""
        return sum(self.changes.values())

    def changed(self, change: Change, node: str = "") -> None:
        """With no node, the change may matter on any."""
        self.changes[change] += 1
        self.on_change(change, node)

    def set_node(self, node: Node) -> bool:
        old, node = self.nodes.get(node.name), self._with_devices(node)
        if changed := old != node:
            self._write_node(node.name, node)
            if not old or replace(old, images=node.images) != node:  # no rule looks at images
                self.changed(Change.NODE, node.name)
            if node.devices is not (old and old.devices):
                self.recount_claims(self.assumed.pods_on(self.nodes.slot_of(node.name)))
        return changed

    def recount_claims(self, pods: Iterable[Pod]) -> None:
        """Brings the demand of those that are bound up to date with their claims."""
        for pod in [pod for pod in pods if pod.resource_claims and self.pods.get(pod.uid) is pod]:
            self.set_pod(pod)

    def remove_node(self, name: str) -> None:
        if self.nodes.get(name):
            self._write_node(name, None)
            self.changed(Change.NODE, name)

    def set_pod(self, pod: Pod) -> bool:
        """Whether any total changed. A terminating pod keeps its room until it is gone or finished."""
        if pod.finished:
            was_bound = self.remove_pod(pod.uid, pod.succeeded)
            if pod.succeeded:
                self.jobs.add_succeeded(pod)
            return was_bound
        old = self.pods.get(pod.uid)
        if pod.resource_claims and pod.node:
            pod = self.resolver.bound(pod)
        if old and old.counts_as(pod):
            old.refresh(pod)
            return False
        self._forget(pod.uid)
        self.pods[pod.uid] = pod
        self.claims.index_pod(pod, True)
        if pod.node:
            self._end_wait(pod.uid, pod.node)
            self._place(self.assumed, pod)
            self.changed(Change.POD_PLACED, pod.node)
            if pod.terminating:
                self.jobs.member_left(pod)
            if pod.gpu_request:
                self.gpu_turnover += 1
                self._date(pod.node)
        else:
            self.jobs.add_unbound(pod)
        return bool(pod.node)

    def remove_pod(self, uid: str, succeeded: bool = False) -> bool:
        self._end_wait(uid, "")
        self.jobs.remove_succeeded(uid)
        was_bound = self._forget(uid)
        if (old := self.pods.pop(uid, None)) and was_bound:
            self.gpu_turnover += old.gpu_request is not None
            self.jobs.member_left(old)
            self.claims.note_departure(uid)
            if old.in_gang and not succeeded:
                self.on_member_lost(old)
        return was_bound

    def placed(self, uid: str) -> Pod | None:
        """The pod as it counts on its node, if it is bound or held."""
        return self.assumed.pods.get(uid)

    def hold(self, pod: Pod, node: str) -> None:
        self.release(pod.uid)
        if not self.placed(pod.uid):
            self.holds.assumed[pod.uid] = hold = Hold(pod.on(node, pod.shares), self.clock())
            self._place(self.assumed, hold.pod)
            self.changed(Change.POD_PLACED, node)

    def nominate(self, pod: Pod, node: str) -> None:
        """With no node, the nomination ends. A pod from the watch keeps the cards that we chose."""
        earlier = self.holds.nominated.get(pod.uid)
        if earlier and earlier.node != node:
            self._unnominate(pod.uid)
            earlier = None
        if node:
            kept = earlier.shares if earlier else None
            cards = pod.shares if pod.node else kept
            self.holds.nominated[pod.uid] = pod.on(node, cards)

    def begin_reserving(self, placed: Pod) -> None:
        self.holds.reserving[placed.uid] = placed

    def end_reserving(self, uid: str) -> None:
        if self.holds.reserving.pop(uid, None):
            self.changed(Change.POD_LEFT)

    def plan(self, placed: Pod) -> None:
        self.holds.planned[placed.uid] = placed

    def unplan(self, uid: str, bound_to: str = "") -> None:
        self.holds.starting.discard(uid)
        if (planned := self.holds.planned.pop(uid, None)) and planned.node != bound_to:
            self.changed(Change.POD_LEFT, planned.node)

    def hold_room(self, by_node: dict[str, HeldRoom] | None) -> None:
        """Replaces all held room. With None, it is again what the nodes' annotations say."""
        holds = self.holds
        before, holds.holding = self.nodes.held_room if holds.holding is None else holds.holding, by_node
        for node, record in before.items():
            if (by_node or {}).get(node) != record:
                self.changed(Change.POD_LEFT, node)

    def expect(self, pod: Pod, node: str) -> None:
        self.drop_expected(pod.uid)
        if not self.placed(pod.uid):
            self.holds.expected[pod.uid] = expected = Hold(pod.on(node, pod.shares), self.clock())
            self._place(self.expected, expected.pod)

    def unseen_nominees(self) -> list[Pod]:
        """The pods for which we have just named victims to kube-scheduler, on their nodes."""
        return [each.pod for each in self.holds.expected.values() if self.chosen_victims.has_any(each.pod)]

    def release(self, uid: str, bound_to: str = "") -> None:
        self.drop_expected(uid)
        if hold := self.holds.assumed.pop(uid, None):
            self._unplace(self.assumed, hold.pod)
            if hold.pod.node != bound_to:
                self.jobs.member_left(hold.pod)
                self.changed(Change.POD_LEFT, hold.pod.node)

    def drop_expected(self, uid: str) -> None:
        if expected := self.holds.expected.pop(uid, None):
            self._unplace(self.expected, expected.pod)

    def expire_expected(self) -> None:
        oldest_kept = self.clock() - EXPECTED_SECONDS
        while self.holds.expected:
            uid, expected = next(iter(self.holds.expected.items()))
            if expected.since > oldest_kept and len(self.holds.expected) < MAX_EXPECTED:
                break
            self.drop_expected(uid)

    def what_if(
        self, without: Iterable[str] = (), beside: Iterable[Pod] = (), nodes: Collection[Node] = ()
    ) -> Transaction:
        """For a `with` block in which the pods with these UIDs are gone, and those others on their nodes.

        The `nodes` of a request take the place of our own copies.
        """
        return Transaction(self.transactions, without, beside, nodes and [*map(self._with_devices, nodes)])

    def as_if_released(self) -> Transaction:
        """A what-if without the claims that still linger after their pods have gone."""
        return self.what_if(without=self.claims.lingering())

    def _with_devices(self, node: Node) -> Node:
        return node.with_devices(self.pools.inventory(node.name))

    def _has_left(self, uid: str) -> bool:
        """In a what-if. A waiting pod is hidden only so that it does not compete with itself."""
        return self.transactions.hides(uid) and not self.holds.waits(uid)

    def _write_node(self, name: str, node: Node | None) -> None:
        slot = self._claim(name)
        old = self.nodes.records[slot]
        self.nodes.write(slot, node)
        self.assumed.touch(slot)
        self.expected.touch(slot)
        if self.shared_gpus and (old and old.cards) != (node and node.cards):
            self.assumed.recount_cards(slot)
            self.expected.recount_cards(slot)
        if (old and old.devices) or (node and node.devices):
            self.device_use.unsettle([name])
        self._release_if_unused(name)

    def _forget(self, uid: str) -> bool:
        """Takes the pod out of every total and index. Whether it was bound."""
        if old := self.pods.get(uid):
            self.claims.index_pod(old, False)
        if old and old.node:
            self._unplace(self.assumed, old)
            if old.gpu_request:
                self._date(old.node)
            self.changed(Change.POD_LEFT, old.node)
        elif old:
            self.jobs.remove_unbound(old)
        return bool(old and old.node)

    def _date(self, node: str) -> None:
        slot = self.nodes.slot_of(node)
        bound = (pod for pod in self.assumed.pods_on(slot) if pod.uid not in self.holds.assumed)
        self.oldest_gpu_pod[slot] = min((pod.since for pod in bound if pod.gpu_request), default=np.inf)

    def _end_wait(self, uid: str, bound_to: str) -> None:
        self.release(uid, bound_to)
        self._unnominate(uid)
        self.end_reserving(uid)
        self.unplan(uid, bound_to)
        for follower in self.pending:
            follower.left(uid)

    def _unnominate(self, uid: str) -> None:
        if self.holds.nominated.pop(uid, None):
            self.changed(Change.POD_LEFT)  # anywhere: it may have kept pods out of its whole zone

    def _place(self, ledger: Ledger, pod: Pod) -> None:
        self._claim(pod.node)
        ledger.add(pod)
        if pod.gpu_request and ledger is self.assumed:
            self.gpu_requests[pod.gpu_request] += 1

    def _unplace(self, ledger: Ledger, pod: Pod) -> None:
        ledger.remove(pod)
        if pod.gpu_request and ledger is self.assumed:
            self.gpu_requests[pod.gpu_request] -= 1
            if not self.gpu_requests[pod.gpu_request]:
                del self.gpu_requests[pod.gpu_request]
        self._release_if_unused(pod.node)

    def _claim(self, name: str) -> int:
        slot = self.nodes.slot_of(name)
        if slot == UNKNOWN:
            slot = self.nodes.claim(name)
            self.assumed.follow_growth()
            self.expected.follow_growth()
            if more := self.nodes.capacity - len(self.oldest_gpu_pod):
                self.oldest_gpu_pod = np.append(self.oldest_gpu_pod, np.full(more, np.inf))
            self.oldest_gpu_pod[slot] = np.inf
        return slot

    def _release_if_unused(self, name: str) -> None:
        slot = self.nodes.slot_of(name)
        if not (self.nodes.records[slot] or self.assumed.pods_on(slot) or self.expected.pods_on(slot)):
            self.nodes.release(slot)
