"""Room that is promised to pods which the watch does not show on a node yet.

    assumed    a bind is under way or has succeeded. Counts in full, like a bound pod.
    nominated  a scheduler is preempting for the pod on that node.
    reserved   an eviction of ours freed the room, and a node annotation says for whom: a waiting pod,
               or the replacement of a pod that the rebalancer moves.
    planned    a reservation that is only in memory, for a member of a gang that is about to start, or
               for the replacement of a member that was lost.
    starting   planned, and another member is bound or on its way. It counts against more urgent pods too.
    held       a job has waited long for room that other pods still use. By node, not by pod.
    expected   we think that kube-scheduler will pick that node. It moves scores and counts against its
               team's cap, but keeps no pod off the node.
    queued     --plan-ahead has chosen that node for a pod in kube-scheduler's queue. It counts only for the
               pods that are planned after it. Once it is nominated, kube-scheduler keeps the room.

A nominated, reserved or planned pod may never arrive. So it is in no total: whoever filters for another pod
puts it on its node in a what-if, where a pod that counts already is not added again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from extender.cluster.indexes.ledger import Ledger
from extender.cluster.nodes import NodeTable
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.node_annotations.reservations import Arrival, Reservation
from extender.model.pod.record import SYSTEM_CRITICAL, Pod


class Hold(NamedTuple):
    pod: Pod
    since: float


class Holds:
    """Each table is by UID, and each pod is as it would count on its node. `Cluster` writes them."""

    def __init__(
        self, nodes: NodeTable, placed: Ledger, pods: Mapping[str, Pod], wall_clock: Callable[[], float]
    ) -> None:
        self.assumed: dict[str, Hold] = {}
        self.nominated: dict[str, Pod] = {}
        self.reserving: dict[str, Pod] = {}  # reserved from the plan on, before any annotation says so
        self.planned: dict[str, Pod] = {}
        self.starting: set[str] = set()
        self.holding: dict[str, HeldRoom] | None = None  # by node. If we choose it, annotations only follow
        self.expected: OrderedDict[str, Hold] = OrderedDict()
        self.queued: dict[str, Pod] = {}
        self._nodes = nodes
        self._placed = placed
        self._pods = pods
        self._wall_clock = wall_clock

    def waits(self, uid: str) -> bool:
        """Whether the pod exists and has no node. A gated pod counts, and so keeps its room."""
        return uid in self._pods and not self._pods[uid].node

    def is_live(self, reservation: Reservation, node: str) -> bool:
        if not reservation.holds_at(self._wall_clock()):
            return False
        if isinstance(reservation, Arrival):
            return reservation.is_awaited_among(self._placed.pods_on(self._nodes.slot_of(node)))
        return self.waits(reservation.uid)

    def reserved(self, but_for: Pod | None = None) -> Iterator[Pod]:
        """Without the room that the pod `but_for` may take as a replacement."""
        yield from self.planned.values()
        yield from self.reserving.values()
        for node, reservations in self._nodes.reservations.items():
            for each in reservations:
                if not self.is_live(each, node):
                    continue
                if not isinstance(each, Arrival):
                    yield self._as_last_planned(each, node)
                elif not (but_for and each.is_for(but_for)):
                    yield each.as_replacement(self._pods.get(each.uid), node)

    def _as_last_planned(self, reservation: Reservation, node: str) -> Pod:
        """A what-if has a pod on one node only, so an old annotation must not draw it off its new node."""
        promised = self.planned.get(reservation.uid) or self.reserving.get(reservation.uid)
        if promised and promised.node != node:
            return replace(promised, priority=max(promised.priority, reservation.priority))
        return reservation.as_pod(self._pods[reservation.uid], node)

    def nodes_reserved_for(self, uid: str) -> list[str]:
        if promised := self.planned.get(uid) or self.reserving.get(uid):
            return [promised.node]
        by_node = self._nodes.reservations.items() if self.waits(uid) else ()
        return [node for node, kept in by_node for r in kept if r.uid == uid and self.is_live(r, node)]

    def reserved_against(self, pod: Pod) -> list[Pod]:
        """A gang's plan has shown that its members fit beside each other.

        Room that is reclaimed is reserved at a priority above the pod's own, which counts on that node.
        """
        reserved, own = list(self.reserved(but_for=pod)), pod.gang_or_self
        raised = {e.node: e.priority for e in reserved if e.priority > pod.priority and e.gang_or_self == own}
        starting = self.starting if pod.priority < SYSTEM_CRITICAL else ()
        return [
            each
            for each in reserved
            if (each.priority >= raised.get(each.node, pod.priority) or each.uid in starting)
            and each.uid != pod.uid
            and not (pod.in_gang and each.job == pod.job)
        ]

    def held(self) -> dict[str, HeldRoom]:
        """By node. It ends as soon as its pods are bound or deleted."""
        if not (records := self._nodes.held_room if self.holding is None else self.holding):
            return {}
        now = self._wall_clock()
        return {
            n: each for n, each in records.items() if each.holds_at(now) and any(map(self.waits, each.uids))
        }

    def nominated_against(self, pod: Pod) -> list[Pod]:
        return _against(pod, self.nominated.values())

    def queued_against(self, pod: Pod) -> list[Pod]:
        return _against(pod, self.queued.values())


def _against(pod: Pod, promised: Iterable[Pod]) -> list[Pod]:
    """Those whose room the pod may not take: others, of equal or higher priority."""
    return [each for each in promised if each.uid != pod.uid and each.priority >= pod.priority]
