"""Which job a pod belongs to, and whether that job is a gang, by the common controllers' conventions."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from extender.model.parsing.documents import Json

COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"
_LEADER_WORKER = "leaderworkerset.sigs.k8s.io"
_MAX_SIZE_DIGITS = 9

JobKey: TypeAlias = tuple[str, str]  # a namespace, and a job's name within it


class Gang(NamedTuple):
    """A job whose pods are of no use unless enough of them run.

    The size is on the pod, or in the PodGroup `name` of `api_group`.
    """

    name: str
    size: int = 0
    api_group: str = ""
    # Some LeaderWorkerSets create their workers only once the leader runs.
    may_go_first: bool = False


class Job(NamedTuple):
    name: str  # unique within its namespace
    gang: Gang | None = None


class _Convention(NamedTuple):
    """The keys of labels or annotations."""

    name: str
    group_index: str = ""  # where one object makes several jobs
    size: str = ""
    worker_index: str = ""
    api_group: str = ""  # of a PodGroup, which has the size


# Outermost controller first: a JobSet's pods also carry their Job's labels.
_CONVENTIONS = (
    _Convention("scheduling.x-k8s.io/pod-group", api_group=COSCHEDULING),
    _Convention("scheduling.k8s.io/group-name", api_group=VOLCANO),
    _Convention("scheduling.volcano.sh/group-name", api_group=VOLCANO),
    _Convention("pod-group.scheduling.sigs.k8s.io", size="pod-group.scheduling.sigs.k8s.io/min-available"),
    _Convention("kueue.x-k8s.io/pod-group-name", size="kueue.x-k8s.io/pod-group-total-count"),
    _Convention("jobset.sigs.k8s.io/jobset-name"),
    _Convention(
        f"{_LEADER_WORKER}/name",
        group_index=f"{_LEADER_WORKER}/group-index",
        size=f"{_LEADER_WORKER}/size",
        worker_index=f"{_LEADER_WORKER}/worker-index",
    ),
    _Convention("training.kubeflow.org/job-name"),
    _Convention("ray.io/cluster"),
    _Convention("batch.kubernetes.io/job-name"),
    _Convention("job-name"),
)
JOB_KEYS = tuple(
    key for each in _CONVENTIONS for key in (each.name, each.group_index, each.size, each.worker_index) if key
)


def read_job(metadata: Json, spec: Json) -> Job | None:
    """Of several jobs that the pod names, the first gang; with none, the outermost."""
    if group := spec.get("schedulingGroup", {}).get("podGroupName"):
        return Job(f"podGroup={group}")
    if workload := spec.get("workloadRef"):
        parts = (workload.get(key, "") for key in ("name", "podGroup", "podGroupReplicaKey"))
        return Job("workload=" + "/".join(parts))
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})

    def value_of(key: str) -> str:
        """An empty value, as a template leaves one that was not set, says nothing."""
        value: str = labels.get(key) or annotations.get(key, "")
        return value

    named = (each for each in _CONVENTIONS if each.name in labels or each.name in annotations)
    jobs = [_job_by(each, value_of) for each in named if value_of(each.name)]
    return min(jobs, key=lambda job: job.gang is None, default=None)


def _job_by(keys: _Convention, value_of: Callable[[str], str]) -> Job:
    name, size, gang = value_of(keys.name), value_of(keys.size).strip(), None
    if keys.api_group:
        gang = Gang(name, api_group=keys.api_group)
    elif size.isascii() and size.isdecimal() and len(size) <= _MAX_SIZE_DIGITS:
        gang = Gang(name, int(size), may_go_first=value_of(keys.worker_index) == "0")
    index = f"/{value_of(keys.group_index)}" if keys.group_index else ""
    return Job(f"{keys.name}={name}{index}", gang)
