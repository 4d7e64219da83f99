"""Room that is promised to pods which the watch does not show on a node yet.

    assumed    a bind is under way or has succeeded. Counts in full, like a bound pod.
    nominated  a scheduler is preempting for the pod on that node.
    reserved   an eviction of ours freed the room, and a node annotation says for whom.
    expected   we think that kube-scheduler will pick that node. Moves scores, never refuses a pod.

A nominated or reserved pod may never arrive. So it is in no total: whoever judges another pod puts it on
its node in a what-if, where a pod that counts already is not added again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from extender.cluster.nodes import NodeTable
from extender.model.node_annotations.reservations import Reservation
from extender.model.pod.record import Pod


class Hold(NamedTuple):
    pod: Pod
    since: float


class Holds:
    """Each table is by UID, and each pod is as it would count on its node. `Cluster` writes them."""

    def __init__(self, nodes: NodeTable, pods: Mapping[str, Pod], wall_clock: Callable[[], float]) -> None:
        self.assumed: dict[str, Hold] = {}
        self.nominated: dict[str, Pod] = {}
        self.expected: OrderedDict[str, Hold] = OrderedDict()
        self._nodes = nodes
        self._pods = pods
        self._wall_clock = wall_clock

    def is_live(self, reservation: Reservation) -> bool:
        waiting = self._pods.get(reservation.uid)
        return bool(waiting and not waiting.node) and reservation.holds_at(self._wall_clock())

    def reserved(self) -> Iterator[Pod]:
        for node, reservations in self._nodes.reservations.items():
            for reservation in filter(self.is_live, reservations):
                yield reservation.as_pod(self._pods[reservation.uid], node)

    def nodes_reserved_for(self, uid: str) -> list[str]:
        by_node = self._nodes.reservations.items()
        return [node for node, kept in by_node for each in kept if each.uid == uid and self.is_live(each)]

    def reserved_against(self, pod: Pod) -> list[Pod]:
        return _against(pod, self.reserved())

    def nominated_against(self, pod: Pod) -> list[Pod]:
        return _against(pod, self.nominated.values())


def _against(pod: Pod, promised: Iterable[Pod]) -> list[Pod]:
    """Those whose room the pod may not take: others, of equal or higher priority."""
    return [each for each in promised if each.uid != pod.uid and each.priority >= pod.priority]
