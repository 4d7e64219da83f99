"""The kinds of object that we mirror, and how each enters and leaves the cluster state."""

import logging
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from extender.cluster.state import Cluster
from extender.kube.decoding import decode, decode_pod_page
from extender.model.budgets import read_budget
from extender.model.errors import excerpt
from extender.model.gpu import shares
from extender.model.nodes import read_node
from extender.model.parsing import object_schema, stand_ins
from extender.model.parsing.conforming import Schema
from extender.model.parsing.documents import Json
from extender.model.pod.record import namespace_of, read_pod, stand_in_uid

log = logging.getLogger(__name__)

Decoder: TypeAlias = Callable[[bytes], Json]


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    group_version: str = "v1"
    namespaced: bool = True

    @property
    def api_group(self) -> str:
        return self.group_version.rpartition("/")[0]


@dataclass(frozen=True, kw_only=True)
class MirroredKind(Kind):
    schema: Schema
    key: Callable[[Json], Hashable]  # from the object's metadata
    keys: Callable[[Cluster], Collection[Any]]
    also_kept: Callable[[Cluster], Collection[Any]] = (
        lambda cluster: ()
    )  # keys that are not counted as objects
    put: Callable[[Cluster, Json], bool | None]  # True if it changed what placement sees
    drop: Callable[[Cluster, Any], object]
    mark_listed: Callable[[Cluster], None] = lambda cluster: None
    # For an optional kind: while its watch is failing, nothing may rely on what we have of it.
    mark_stale: Callable[[Cluster, bool], None] = lambda cluster, stale: None
    stand_in: Callable[[Json, str], Json] | None = None  # with none, an unreadable object counts as absent
    decode_page: Decoder = decode
    field_selector: str = ""
    optional: bool = False  # we carry on without it if it is not served or not permitted

    def set_aside(self, cluster: Cluster, raw: Json, cause: str) -> Json | None:
        """Puts a stand-in in the place of an object that `put` refused, and returns it."""
        if self.stand_in is None:
            self.drop(cluster, self.key(raw["metadata"]))
            return None
        self.put(cluster, stand_in := self.stand_in(raw, cause))
        return stand_in


# Is shown each object that a reader puts into the cluster state.
Witness: TypeAlias = Callable[[MirroredKind, Json], None]


def log_set_aside(kind: Kind, raw: Json, error: Exception) -> None:
    name = "/".join(filter(None, map(raw["metadata"].get, ("namespace", "name"))))
    fields = {"kind": kind.plural, "object": name, "error": str(error)}
    log.warning("set aside %s %s: %s", kind.name, excerpt(name, 320), error, extra=fields)


def _namespaced_name(metadata: Json) -> tuple[str, str]:
    return namespace_of(metadata), metadata["name"]


def _pod_key(metadata: Json) -> str:
    return metadata.get("uid") or stand_in_uid(*_namespaced_name(metadata))


def _put_pod(cluster: Cluster, raw: Json) -> bool:
    known = cluster.pods.get(raw["metadata"].get("uid", ""))
    # Most of a relist is unchanged, and reading a pod costs more than finding that out.
    if known and known.resource_version and known.resource_version == raw["metadata"].get("resourceVersion"):
        return False
    if cluster.nodes.is_outside_pool(raw.get("spec", {}).get("nodeName", "")):
        return cluster.remove_pod(_pod_key(raw["metadata"]))
    pod = read_pod(raw)
    if pod.is_preempted and known and known.node and not known.is_preempted:
        cluster.on_preempted(known)
    changed = cluster.set_pod(pod)
    if cluster.shared_gpus and pod.shares and not pod.node and cluster.pods.get(pod.uid) is pod:
        # HAMi's own scheduler writes a pod's cards before it binds.
        promised = raw["metadata"]["annotations"].get(shares.NODE)
        if promised and pod.uid not in cluster.holds.assumed:
            cluster.hold(pod, promised)
    if not pod.node and not pod.finished:
        if pod.terminating:
            cluster.nominate(pod, "")
        elif not any(follower.knows_nomination(pod) for follower in cluster.pending):
            cluster.nominate(pod, pod.nominated_node)
        for follower in cluster.pending:
            follower.saw(raw)
    return changed


def _put_node(cluster: Cluster, raw: Json) -> bool:
    node = read_node(raw)
    returns = not cluster.nodes.get(node.name) and node.name in cluster.departed_outsiders
    was_outside = returns or cluster.nodes.is_outside_pool(node.name)
    changed = cluster.set_node(node)
    if was_outside and not cluster.nodes.is_outside_pool(node.name):
        cluster.on_pool_joined(node.name)
    return changed


def _drop_node(cluster: Cluster, name: str) -> None:
    # A kubelet takes new labels only by registering again, and its pods stay on meanwhile.
    if cluster.nodes.is_outside_pool(name):
        cluster.departed_outsiders.append(name)
    cluster.remove_node(name)


NODES = MirroredKind(
    "Node",
    "nodes",
    namespaced=False,
    schema=object_schema.NODE,
    key=lambda metadata: metadata["name"],
    keys=lambda cluster: [node.name for node in cluster.nodes],
    put=_put_node,
    drop=_drop_node,
    stand_in=stand_ins.node_stand_in,
)
PODS = MirroredKind(
    "Pod",
    "pods",
    schema=object_schema.POD,
    key=_pod_key,
    keys=lambda cluster: cluster.pods,
    put=_put_pod,
    drop=Cluster.remove_pod,
    stand_in=stand_ins.pod_stand_in,
    decode_page=decode_pod_page,
    field_selector="status.phase!=Failed",  # a member that has succeeded still counts towards its gang
    also_kept=lambda cluster: cluster.jobs.succeeded,
)
BUDGETS = MirroredKind(
    "PodDisruptionBudget",
    "poddisruptionbudgets",
    "policy/v1",
    schema=object_schema.BUDGET,
    key=_namespaced_name,
    keys=lambda cluster: [(budget.namespace, budget.name) for budget in cluster.budgets],
    put=lambda cluster, raw: cluster.budgets.put(read_budget(raw)),
    drop=lambda cluster, key: cluster.budgets.drop(*key),
    stand_in=stand_ins.budget_stand_in,
)
EVENTS = Kind("Event", "events")
LEASES = Kind("Lease", "leases", "coordination.k8s.io/v1")
