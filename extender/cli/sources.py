"""The cluster of a command that looks once and changes nothing."""

import asyncio
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from extender.cli.options import Source
from extender.cluster.state import Cluster
from extender.kube.kinds import MirroredKind, Witness
from extender.kube.read_once import read_cluster
from extender.kube.snapshot import Snapshot
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.parsing.object_schema import POD
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod, read_pod, scheduler_of
from extender.model.policy import Policy
from extender.model.selectors import Selector
from extender.placement.engine import Engine
from extender.placement.plugin_host import load_policy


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

    def knows_nomination(self, pod: Pod) -> bool:
        return False


class Look(NamedTuple):
    pending: Pending
    listed: list[MirroredKind]  # the kinds that are known to be complete


def offline_engine(config: Path | None, shared_gpus: bool, pool: Selector = ()) -> Engine:
    return Engine(
        Cluster(pool, shared_gpus=shared_gpus), load_policy(config) if config else Policy(), offline=True
    )


def look(
    cluster: Cluster, source: Source, witness: Witness | None = None, finished_too: bool = False
) -> Look:
    cluster.pending.append(pending := Pending())
    if source.snapshot:
        return Look(pending, Snapshot(source.snapshot, cluster, witness).listed)
    return Look(pending, asyncio.run(read_cluster(source.kubeconfig, cluster, witness, finished_too)))
