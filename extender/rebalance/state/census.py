"""Follows what the rebalancer needs and the cluster state leaves out, such as readiness and finished pods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from extender.cluster.catalog import Catalog
from extender.cluster.state import Cluster
from extender.kube.catalog_kinds import FOR_REBALANCING
from extender.kube.kinds import NODES, PODS, MirroredKind
from extender.kube.usage import Usage
from extender.model.budgets import Budget
from extender.model.node_annotations.departures import UNHELPFUL_MOVES, Departure
from extender.model.node_annotations.reservations import Arrival
from extender.model.nodes import Node
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.record import read_pod
from extender.model.selectors import Selector
from extender.rebalance.state.residents import Resident, read_resident

Workload: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class Survey:
    """The cluster at one moment. It shares nothing that changes, so it can be planned on in a thread."""

    now: float
    pool: Selector
    shared_gpus: bool
    nodes: list[Node]
    unready_nodes: frozenset[str]
    residents: list[Resident]
    budgets: list[Budget]
    catalog: Catalog
    unhelpful_moves: list[Departure]
    usage: Mapping[str, Usage | str] = field(default_factory=dict)  # by query; text says why there is none


class Census:
    def __init__(self, cluster: Cluster) -> None:
        self.residents: dict[str, Resident] = {}
        self.unhelpful_moves: dict[str, tuple[Departure, ...]] = {}  # by node
        self._cluster = cluster
        self._unrecorded_moves: list[Departure] = []
        self._workloads: dict[Workload, dict[str, Resident]] = {}
        self._unready_nodes: set[str] = set()

    def kinds(self) -> tuple[MirroredKind, ...]:
        """For a live cache, which then feeds both the cluster state and this."""
        nodes = replace(NODES, put=self._put_node, drop=self._drop_node)
        pods = replace(
            PODS, put=self._put_pod, drop=self._drop_pod, keys=lambda _: self.residents, field_selector=""
        )
        return tuple(nodes if kind is NODES else pods if kind is PODS else kind for kind in FOR_REBALANCING)

    def witness(self, kind: MirroredKind, conformed: Json) -> None:
        """For a snapshot."""
        if kind is NODES:
            self._read_node(conformed)
        elif kind is PODS:
            self._read_pod(conformed)

    def pods_of(self, workload: Workload) -> Mapping[str, Resident]:
        return self._workloads.get(workload, {})

    def is_going(self, uid: str) -> bool:
        return uid not in self.residents or self.residents[uid].pod.terminating

    def keep_in_mind(self, move: Departure) -> None:
        """An unhelpful move that no node shows, as when its node is gone or we may not patch it."""
        now = self._cluster.wall_clock()
        self._unrecorded_moves = [*(each for each in self._unrecorded_moves if each.holds_at(now)), move]

    def remembered_moves(self) -> list[Departure]:
        return [*(move for moves in self.unhelpful_moves.values() for move in moves), *self._unrecorded_moves]

    def survey(self) -> Survey:
        cluster = self._cluster
        return Survey(
            now=cluster.wall_clock(),
            pool=cluster.nodes.pool,
            shared_gpus=cluster.shared_gpus,
            nodes=list(map(self._without_abandoned_moves, cluster.nodes)),
            unready_nodes=frozenset(self._unready_nodes),
            residents=list(map(self._with_claimed_cards, self.residents.values())),
            budgets=list(cluster.budgets),
            catalog=cluster.catalog.copy(),
            unhelpful_moves=self.remembered_moves(),
        )

    def _with_claimed_cards(self, resident: Resident) -> Resident:
        """Its claims may have changed since the pod last did."""
        cluster, pod = self._cluster, resident.pod
        if not pod.resource_claims or pod.finished:
            return resident
        return replace(
            resident, pod=cluster.pods.get(pod.uid, pod) if pod.node else cluster.resolver.waiting(pod)
        )

    def _without_abandoned_moves(self, node: Node) -> Node:
        """Drops the records of moves whose pod still runs, as after a crash, so that they can be redone."""
        if not (node.departures or node.reservations):
            return node
        departures = tuple(each for each in node.departures if self.is_going(each.uid))
        kept = (r for r in node.reservations if not isinstance(r, Arrival) or self.is_going(r.uid))
        return replace(node, departures=departures, reservations=tuple(kept))

    def _put_node(self, cluster: Cluster, raw: Json) -> bool | None:
        self._read_node(raw)
        return NODES.put(cluster, raw)

    def _drop_node(self, cluster: Cluster, name: str) -> None:
        self._read_node({"metadata": {"name": name}})
        NODES.drop(cluster, name)

    def _put_pod(self, cluster: Cluster, raw: Json) -> bool | None:
        changed = PODS.put(cluster, raw)
        self._read_pod(conform(raw, object_schema.POD, PODS.name))
        return changed

    def _drop_pod(self, cluster: Cluster, uid: str) -> None:
        self._forget_pod(uid)
        PODS.drop(cluster, uid)

    def _read_node(self, raw: Json) -> None:
        name, conditions = raw["metadata"]["name"], raw.get("status", {}).get("conditions", ())
        self._unready_nodes.discard(name)
        if any(each.get("type") == "Ready" and each.get("status") != "True" for each in conditions):
            self._unready_nodes.add(name)
        self.unhelpful_moves.pop(name, None)
        if moves := UNHELPFUL_MOVES.read(raw["metadata"].get("annotations", {})):
            self.unhelpful_moves[name] = moves

    def _read_pod(self, conformed: Json) -> None:
        uid = str(PODS.key(conformed["metadata"]))
        resident = read_resident(conformed, self._cluster.pods.get(uid) or read_pod(conformed))
        self._forget_pod(uid)
        self.residents[uid] = resident
        self._workloads.setdefault(resident.pod.workload, {})[uid] = resident

    def _forget_pod(self, uid: str) -> None:
        if old := self.residents.pop(uid, None):
            del self._workloads[old.pod.workload][uid]
            if not self._workloads[old.pod.workload]:
                del self._workloads[old.pod.workload]


def unreplaced_controllers(moves: Iterable[Departure], now: float) -> set[tuple[str, str]]:
    """They made no replacement, as under a quota, so each further eviction would cost a replica."""
    return {(move.namespace, move.controller) for move in moves if move.unreplaced and move.holds_at(now)}


def is_recovering(pods: Iterable[Resident]) -> bool:
    """Whether a workload has yet to show that a new pod of its own comes up.

    Evicting one more would then risk them all, as when the image can no longer be pulled.
    """
    unfinished = [each for each in pods if not each.pod.finished]
    # Only a ReplicaSet makes the replacement while the old pod is still there.
    if any(each.pod.terminating and not each.controller.startswith("ReplicaSet/") for each in unfinished):
        return True
    living = [each for each in unfinished if not each.pod.terminating]
    newest = max((each.created for each in living), default=0)
    return any(each.created == newest and not each.ready for each in living)
