"""The `explain` command."""

from pathlib import Path

from extender.cli.explanation_view import render
from extender.cli.manifests import read_manifests
from extender.cli.options import Source
from extender.cli.sources import Pending, look, offline_engine
from extender.cli.terminal import print_json, show
from extender.cluster.devices.updates import end_pod
from extender.inspection import explanation
from extender.inspection.explanation import Explanation
from extender.kube.kinds import PODS, MirroredKind
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import CONTROLLER, namespace_of, read_pod, scheduler_of
from extender.placement.admission.gangs import gang_key
from extender.placement.engine import Engine
from extender.placement.queueing.line import owner_of
from extender.placement.queueing.preview import hold_as_a_server_would, statuses_of


def explain_pods(
    source: Source, pod: str | None, files: list[Path] | None, namespace: str, best: int, as_json: bool
) -> None:
    if bool(pod) == bool(files):
        raise InvalidInput("give either NAMESPACE/POD or -f FILE")
    engine, named = offline_engine(source.config, source.shared_gpus), []
    wanted = pod if not pod or "/" in pod else f"{namespace}/{pod}"

    def find(kind: MirroredKind, raw: Json) -> None:
        if kind is PODS and f"{namespace_of(raw['metadata'])}/{raw['metadata']['name']}" == wanted:
            named.append(raw)

    pending = look(engine.cluster, source, find).pending
    if files:
        workloads = _by_workload(engine, read_manifests(files, engine.cluster))
    elif named and not read_pod(named[-1]).finished:
        workloads = [_with_gang(engine, named[-1], pending)]
    else:
        raise InvalidInput(f"there is no pod {excerpt(wanted, 320)}, or it has finished")
    waiting = pending.read(engine.policy, {scheduler_of(pods[0]) for pods in workloads})
    hold_as_a_server_would(engine, waiting)
    found = [_explain(engine, pods, best, None if files else waiting) for pods in workloads]
    if as_json:
        print_json({"pods": found})
    else:
        show(*[part for each in found for part in ("", *render(each))][1:])


def _explain(engine: Engine, pods: list[Json], best: int, waiting: list[PodInfo] | None) -> Explanation:
    """`waiting` are the cluster's waiting pods, if these pods exist."""
    exists = waiting is not None
    first, spec = pods[0], pods[0].get("spec", {})
    bound_to = spec.get("nodeName") if exists else None
    if bound_to:
        end_pod(engine.cluster, read_pod(first).uid)
        pods = [first | {"spec": spec | {"nodeName": ""}}]
    members = [read_pod_info(raw, engine.policy) for raw in pods]
    found = explanation.explain(engine, members, best)
    found.bound_to = bound_to
    if waiting and not bound_to:
        line = statuses_of(engine, waiting)
        found.job = next((status for job, status in line if job.owner == owner_of(members[0])), None)
    if exists and not bound_to and found.fitting and not found.blocked:
        found.notes.append("other waiting pods may get the room first; `schedule` places them all")
        found.notes.append(f"if it stays Pending, check {scheduler_of(first)} and run `doctor`")
    return found


def _by_workload(engine: Engine, pods: list[Json]) -> list[list[Json]]:
    workloads: dict[object, list[Json]] = {}
    for raw in pods:
        pod_info = read_pod_info(raw, engine.policy)
        owner = pod_info.pod.namespace, pod_info.pod.labels.get(CONTROLLER, pod_info.pod.uid)
        workloads.setdefault(gang_key(pod_info) or owner, []).append(raw)
    return list(workloads.values())


def _with_gang(engine: Engine, pod: Json, pending: Pending) -> list[Json]:
    pod_info = read_pod_info(pod, engine.policy)
    others = (each.uid for each in engine.cluster.jobs[gang_key(pod_info)].waiting)
    return [pod, *(pending.pods[uid] for uid in others if uid != pod_info.pod.uid)]
