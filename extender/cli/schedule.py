"""The `schedule` command."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import SharedGpus, option
from extender.cli.terminal import printable
from extender.cluster.state import Cluster
from extender.kube.one_look import read_cluster
from extender.kube.snapshot import MAX_SNAPSHOT_MIB, Snapshot, load_objects, objects_in
from extender.model.documents import Json, read_documents
from extender.model.errors import InvalidInput
from extender.model.pods import Pod, read_pod
from extender.model.policy import Policy
from extender.model.workloads import POD_MAKERS, pods_of, with_priority
from extender.placement.engine import Engine
from extender.placement.plugin_host import load_policy
from extender.scheduler.offline import Outcome, schedule_offline


class _Pending:
    def __init__(self) -> None:
        self.pods: dict[str, Json] = {}

    def saw(self, raw: Json) -> None:
        if "deletionTimestamp" not in raw["metadata"]:
            self.pods[read_pod(raw).uid] = raw

    def left(self, uid: str) -> None:
        self.pods.pop(uid, None)

    def nominees(self) -> list[Pod]:
        nodes = [(raw, raw.get("status", {}).get("nominatedNodeName")) for raw in self.pods.values()]
        return [replace(read_pod(raw), node=node) for raw, node in nodes if node]


def schedule(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Pods or workloads. Repeatable. Default: the Pending pods."),
    ] = None,
    snapshot: Annotated[Path | None, option("--snapshot", "A saved cluster.")] = None,
    kubeconfig: Annotated[Path | None, option("--kubeconfig", "A live cluster, which is only read.")] = None,
    config: Annotated[Path | None, option("--config", "The policy file.")] = None,
    shared_gpus: SharedGpus = False,
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
) -> None:
    """Print where each pod would go, changing nothing."""
    if snapshot and kubeconfig:
        raise InvalidInput("give only one of --kubeconfig and --snapshot")
    engine = Engine(
        Cluster(shared_gpus=shared_gpus), load_policy(config) if config else Policy(), offline=True
    )
    engine.cluster.pending = pending = _Pending()
    if snapshot:
        Snapshot(snapshot, engine.cluster)
    else:
        asyncio.run(read_cluster(kubeconfig, engine.cluster))
    pods = _read_manifests(files, engine.cluster) if files else list(pending.pods.values())
    outcomes = schedule_offline(engine, pods, pending.nominees())
    typer.echo(
        json.dumps({"pods": list(map(_as_json, outcomes))}, indent=2) if as_json else _as_text(outcomes)
    )


def _read_manifests(paths: list[Path], cluster: Cluster) -> list[Json]:
    """Objects that come with the pods, such as their PodGroup or PriorityClass, join the cluster."""
    pods: list[Json] = []
    for path in paths:
        documents = read_documents(path, MAX_SNAPSHOT_MIB)
        try:
            objects = list(objects_in(documents))
            load_objects(cluster, [each for each in objects if each[0] not in POD_MAKERS])
            pods += [pod for kind, raw in objects if kind in POD_MAKERS for pod in pods_of(kind, raw)]
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {error}") from None
    if not pods:
        raise InvalidInput(
            "the files hold no Pod, Deployment, StatefulSet, ReplicaSet or Job with any replica"
        )
    return [with_priority(pod, cluster.catalog.priority_classes.within()) for pod in pods]


def _as_json(outcome: Outcome) -> Json:
    victims = [victim.full_name for victim in outcome.victims]
    return {"pod": outcome.pod.full_name, "node": outcome.node, "victims": victims, "reason": outcome.reason}


def _as_text(outcomes: list[Outcome]) -> str:
    rows = [("POD", "NODE", "NOTE")]
    for each in outcomes:
        note = f"preempts {', '.join(victim.full_name for victim in each.victims)}" if each.victims else ""
        rows.append(
            (printable(each.pod.full_name), printable(each.node or "<none>"), printable(each.reason or note))
        )
    pod_width, node_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{pod:{pod_width}}   {node:{node_width}}   {note}".rstrip() for pod, node, note in rows)
