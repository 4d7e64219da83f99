"""Finds the pods that a name on the command line means: a pod, a job or another workload."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.errors import InvalidInput, excerpt
from extender.model.jobs import short_name
from extender.model.pod.record import Pod
from extender.model.workloads.kinds import POD, WORKLOAD_KINDS, WorkloadKind
from extender.placement.diagnostics import listed

_SHORT_NAMES = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "lws": "leaderworkerset",
    "vcjob": "job",
}
_JOB_LABELS = tuple(dict.fromkeys(key for kind in WORKLOAD_KINDS for key in kind.job_labels))


class Subject(NamedTuple):
    name: str  # with its namespace
    pods: list[Pod]
    is_one_pod: bool


def find_subject(cluster: Cluster, word: str, name: str, namespaces: Iterable[str] | None) -> Subject:
    """`word` is a kind, or empty. The namespaces are tried in order; with None, all of them at once."""
    if not (kind := kind_named(word or "pod")):
        raise InvalidInput(f"{excerpt(word)} is not a kind such as pod or job")
    matching = list(filter(membership(kind, name), cluster.pods.values()))
    found = sorted({pod.namespace for pod in matching})
    if namespaces is None and len(found) > 1:
        raise InvalidInput(f"{excerpt(name, 253)} is in several namespaces; choose with -n: {listed(found)}")
    tried = found if namespaces is None else list(namespaces)
    if not (namespace := next((each for each in tried if each in found), None)):
        wanted = excerpt("/".join([*tried[:1], name]), 320)
        hint = f"; there is one in {listed(found)}" if found else ""
        absence = "it has finished" if kind is POD else "it has no pod that runs or waits"
        raise InvalidInput(f"there is no {kind.name.lower()} {wanted}, or {absence}{hint}")
    pods = sorted((pod for pod in matching if pod.namespace == namespace), key=lambda pod: pod.name)
    return Subject(f"{namespace}/{name}", pods, kind is POD)


def is_a_namespace(cluster: Cluster, word: str) -> bool:
    """A snapshot may hold no Namespace objects."""
    is_listed = cluster.catalog.namespace_labels.get(word) is not None
    return is_listed or any(pod.namespace == word for pod in cluster.pods.values())


def kind_named(word: str) -> WorkloadKind | None:
    """As kubectl takes it: `job`, `jobs` or `job.batch`."""
    name = word.lower().partition(".")[0]
    name = _SHORT_NAMES.get(name, name)
    return next((kind for kind in WORKLOAD_KINDS if name in (kind.name.lower(), kind.plural)), None)


def membership(kind: WorkloadKind, name: str) -> Callable[[Pod], object]:
    if kind is POD:
        return lambda pod: pod.name == name
    if kind.name == "Job":  # any job, whichever controller or label makes it one
        return lambda pod: (
            (pod.job and short_name(pod.job[1]) == name) or name in map(pod.labels.get, _JOB_LABELS)
        )
    if kind.job_labels:
        return lambda pod: name in map(pod.labels.get, kind.job_labels)
    return lambda pod: pod.workload[1] == f"{kind.owner or kind.name}/{name}"
