"""Pods that fit nowhere: one answer for all replicas, and a wake-up only for a change that could help."""

import logging
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import or_

import numpy as np
import orjson

from extender.actions.pacing import in_slices, rest_after
from extender.cluster.arrays import Mask, Slots, grown
from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import real_demand
from extender.model.pod.replicas import is_personal, template_of
from extender.placement import rules
from extender.placement.admission.gangs import gang_key
from extender.placement.admission.outcome import Admission
from extender.placement.admission.phase import admit
from extender.placement.engine import Engine
from extender.placement.hosts import possible_hosts
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY, VictimPolicy
from extender.placement.rule import Reads, Wakes
from extender.placement.steps import Steps
from extender.scheduler.queue import MAX_UNSCHEDULABLE_SECONDS, Queue, QueuedPod
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

_CHANGES = {Wakes.POD_PLACED: Change.POD_PLACED, Wakes.CATALOG: Change.CATALOG}
# Held room refuses one replica and not another, by its age.
_FOR_ANY_REPLICA = tuple(each for each in rules.BUILT_IN if not each.reads & Reads.HELD_ROOM)


@dataclass(eq=False)
class _ParkedGroup:
    """The replicas of one template, or the members of one gang."""

    members: list[PodInfo]  # of replicas, only the first
    reason: str
    until: float
    demands: list[Amounts]  # a gang's members may differ
    victims: VictimPolicy
    counts_neighbours: bool  # so a change on one node can open another
    woken_by: set[Change]
    admission: Admission
    # Nodes that no pod's leaving could open, as by their labels or their size.
    excluded: Mask
    tickets: dict[QueuedPod, int] = field(default_factory=dict)  # an entry with a newer one has moved on

    def waiting(self) -> Iterator[QueuedPod]:
        return (entry for entry, ticket in self.tickets.items() if entry.ticket == ticket)


class _Prospects:
    """After some changes, the nodes worth filtering again. Every parked group asks, so it must be cheap."""

    def __init__(self, cluster: Cluster, changed: dict[Change, set[str]]) -> None:
        self._pool = cluster.nodes.all_slots()
        self._touched = {change: _marked(cluster, names) for change, names in changed.items()}
        self._room = cache(VictimPolicy.room)

    def of(self, refused: _ParkedGroup) -> Slots:
        if (rewritten := self._touched.get(Change.NODE)) is not None:
            refused.excluded = grown(refused.excluded, len(rewritten)) & ~rewritten
        if not (touched := [self._touched[change] for change in refused.woken_by & self._touched.keys()]):
            return self._pool[:0]
        hosts = self._pool
        if not refused.counts_neighbours:
            hosts = hosts[reduce(np.logical_or, touched)[hosts]]
        hosts = hosts[~refused.excluded[hosts]]
        for demand in refused.demands:
            slots = hosts
            for resource, amount in demand.items():
                slots = slots[self._room(refused.victims, resource)[slots] >= amount]
            if len(slots):
                break
        return slots


class Unschedulable:
    def __init__(self, engine: Engine, queue: Queue, preempts: bool) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._queue = queue
        self._preempts = preempts
        self._refused: dict[Hashable, _ParkedGroup] = {}
        self._changed: dict[Change, set[str]] = {}  # nodes, since the last look; "" stands for any
        self._next_look = 0.0
        engine.cluster.on_change = lambda change, node: self._changed.setdefault(change, set()).add(node)

    def forget(self) -> None:
        self._refused.clear()

    def park(self, entries: list[QueuedPod], reason: str) -> None:
        """A pod, or the members of a gang."""
        cluster, members = self._cluster, [entry.pod_info for entry in entries]
        first, now = members[0], cluster.wall_clock()
        relaxes_in = min(each.next_relaxation(now - 1) for each in members) - now
        may_preempt = [each.pod.priority for each in members if each.may_preempt and self._preempts]
        wakes = reduce(or_, (rules.wakes(self._engine.state(each)) for each in members))
        also_woken_by = {change for flag, change in _CHANGES.items() if flag in wakes}
        unlike = {id(each.pod.demand): each.pod for each in members}.values()  # replicas share one demand
        refused = _ParkedGroup(
            members=members,
            reason=reason,
            until=cluster.clock() + min(relaxes_in, MAX_UNSCHEDULABLE_SECONDS),
            demands=list(map(real_demand, unlike)),
            victims=VictimPolicy(cluster, max(may_preempt, default=LOWEST_PRIORITY)),
            counts_neighbours=Wakes.OTHER_NODES in wakes,
            woken_by={Change.NODE, Change.POD_LEFT, *also_woken_by},
            admission=admit(self._engine, members),
            excluded=self._excluded(first),
        )
        # A held pod cannot be a victim until the watch shows it on its node.
        if any(refused.victims.outranks(hold.pod) for hold in cluster.holds.assumed.values()):
            refused.woken_by.add(Change.POD_PLACED)
        key = gang_key(first) or self._template(entries[0]) or first.pod.uid
        if earlier := self._refused.get(key):
            refused.tickets = {entry: entry.ticket for entry in earlier.waiting()}
        self._refused[key] = refused
        for entry in entries:
            self._join(refused, entry)

    def join_replicas(self, entry: QueuedPod) -> str | None:
        """If they were refused and nothing has helped since, parks it with them and gives their reason."""
        refused = self._refused.get(self._template(entry)) if self._refused else None
        if not refused or self._cluster.clock() >= refused.until:
            return None
        self._join(refused, entry)
        return refused.reason

    async def wake(self) -> None:
        if self._changed and (began := time.perf_counter()) >= self._next_look:
            changed, self._changed = self._changed, {}
            self._queue.wake(changed)
            if self._refused:
                await in_slices(self._cluster, self._look(changed))
            self._next_look = (now := time.perf_counter()) + rest_after(now - began)

    def _join(self, refused: _ParkedGroup, entry: QueuedPod) -> None:
        self._queue.park(entry, (), refused.until - self._cluster.clock())
        refused.tickets[entry] = entry.ticket

    def _template(self, entry: QueuedPod) -> bytes | None:
        """Equal for pods that fare alike. None for one that may fare better than its replicas."""
        pod_info = entry.pod_info
        holds, uid = self._cluster.holds, pod_info.pod.uid
        has_room = holds.nodes_reserved_for(uid) or any(uid in each.uids for each in holds.held().values())
        if has_room or pod_info.gang or is_personal(pod_info) or self._engine.policy.plugins:
            return None
        return orjson.dumps(template_of(entry.raw))

    def _excluded(self, pod_info: PodInfo) -> Mask:
        nodes = self._cluster.nodes
        if pod_info.gang:  # its members may each want other nodes
            return np.zeros(nodes.capacity, dtype=np.bool_)
        return ~nodes.mask_of(possible_hosts(self._engine.state(pod_info)))

    def _look(self, changed: dict[Change, set[str]]) -> Steps[None]:
        prospects = _Prospects(self._cluster, changed)
        reserved = {pod.uid for pod in self._cluster.holds.reserved()}
        for key, refused in list(self._refused.items()):
            yield
            # One that has been given room since then no longer fares as its replicas do.
            for entry in list(refused.waiting()) if reserved and isinstance(key, bytes) else ():
                if entry.pod_info.pod.uid in reserved:
                    self._queue.retry_at(entry, entry.not_before)
            if not any(refused.waiting()) or self._could_help(refused, prospects.of(refused)):
                for entry in list(self._refused.pop(key).waiting()):
                    self._queue.retry_at(entry, entry.not_before)

    def _could_help(self, refused: _ParkedGroup, slots: Slots) -> bool:
        pod_info = refused.members[0]
        if pod_info.gang:
            now = admit(self._engine, refused.members)
            return now != refused.admission or bool(len(slots) and not now.obstacle)
        if not len(slots):
            return False
        with contained(log, "cannot filter for a pod", pod_info.pod):
            verdict = self._engine.filter(pod_info, slots, _FOR_ANY_REPLICA)
            return bool(verdict.passing.any() or (verdict.resolvable() & refused.victims.any_on(slots)).any())
        return True  # its next attempt reports the fault on the pod


def _marked(cluster: Cluster, names: set[str]) -> Mask:
    return cluster.nodes.mask_of(cluster.nodes.slots_of(list(names))) | ("" in names)
