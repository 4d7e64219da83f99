"""The cluster of a command that looks once and changes nothing."""

import asyncio
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, NamedTuple

from extender.cli.options import option
from extender.cluster.state import Cluster
from extender.kube.kinds import MirroredKind, Witness
from extender.kube.read_once import read_cluster
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.parsing.object_schema import POD
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import read_pod, scheduler_of
from extender.model.policy import Policy
from extender.model.selectors import Selector
from extender.placement.engine import Engine
from extender.placement.plugin_host import load_policy

SnapshotFile = Annotated[Path | None, option("--snapshot", "A saved cluster.")]
Kubeconfig = Annotated[Path | None, option("--kubeconfig", "A live cluster, which is only read.")]
PolicyFile = Annotated[Path | None, option("--config", "The policy file.")]
AsJson = Annotated[bool, option("--json", "Print JSON.")]


class Pending:
    def __init__(self) -> None:
        self.pods: dict[str, Json] = {}

    def saw(self, raw: Json) -> None:
        if "deletionTimestamp" not in raw["metadata"]:
            self.pods[read_pod(raw).uid] = raw

    def read(self, policy: Policy, schedulers: Collection[str] | None = None) -> list[PodInfo]:
        """Those of these schedulers or of any."""
        pods = (raw for raw in self.pods.values() if schedulers is None or scheduler_of(raw) in schedulers)
        return [read_pod_info(conform(raw, POD, "Pod"), policy) for raw in pods]

    def left(self, uid: str) -> None:
        self.pods.pop(uid, None)

    def has_tried(self, uid: str) -> bool:
        return False


class Look(NamedTuple):
    pending: Pending
    listed: list[MirroredKind]  # the kinds that are known to be complete


def offline_engine(config: Path | None, shared_gpus: bool, pool: Selector = ()) -> Engine:
    return Engine(
        Cluster(pool, shared_gpus=shared_gpus), load_policy(config) if config else Policy(), offline=True
    )


def check_one_source(snapshot: Path | None, kubeconfig: Path | None) -> None:
    if snapshot and kubeconfig:
        raise InvalidInput("give only one of --kubeconfig and --snapshot")


def look(
    cluster: Cluster,
    snapshot: Path | None,
    kubeconfig: Path | None,
    witness: Witness | None = None,
    finished_too: bool = False,
) -> Look:
    check_one_source(snapshot, kubeconfig)
    cluster.pending.append(pending := Pending())
    if snapshot:
        return Look(pending, Snapshot(snapshot, cluster, witness).listed)
    return Look(pending, asyncio.run(read_cluster(kubeconfig, cluster, witness, finished_too)))
