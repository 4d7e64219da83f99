"""Which job a pod belongs to, and whether that job is a gang, by the common controllers' conventions."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from extender.model.parsing.documents import Json
from extender.model.parsing.typed_text import whole_number
from extender.model.well_known_labels import HOSTNAME

COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"
_LEADER_WORKER = "leaderworkerset.sigs.k8s.io"
_KUEUE = "kueue.x-k8s.io/"
GANG_SIZE = "kube-extender.io/gang-size"
_WORKER_INDEX = f"{_LEADER_WORKER}/worker-index"
_FAST_ADMISSION = f"{_KUEUE}pod-group-fast-admission"
# With one of these, Kueue's topology-aware scheduling has chosen where the pod goes.
_KUEUE_TOPOLOGY = tuple(
    f"{_KUEUE}podset-{how}-topology" for how in ("required", "preferred", "unconstrained")
)

# Which of these an admitted pod has depends on Kueue's release and on the kind of job.
_KUEUE_ADMITTED = tuple(_KUEUE + key for key in ("workload", "podset", "cluster-queue-name", "managed"))

JobKey: TypeAlias = tuple[str, str]  # a namespace, and a job's name within it


class Gang(NamedTuple):
    """A job whose pods are of no use unless enough of them run.

    The size is on the pod, or in the PodGroup `name` of `api_group`.
    """

    name: str
    size: int = 0
    api_group: str = ""
    # The other members may be created only once this one runs, as by an ordered StatefulSet.
    may_go_first: bool = False


class Job(NamedTuple):
    name: str  # unique within its namespace
    gang: Gang | None = None


class _Convention(NamedTuple):
    """The keys of labels or annotations."""

    name: str
    group_index: str = ""  # where one object makes several jobs
    size: str = ""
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
    ),
    _Convention("training.kubeflow.org/job-name"),
    _Convention("ray.io/cluster"),
    _Convention("batch.kubernetes.io/job-name"),
    _Convention("job-name"),
)
_NAMING = (key for each in _CONVENTIONS for key in (each.name, each.group_index, each.size))
JOB_KEYS = (*filter(None, _NAMING), _WORKER_INDEX, _FAST_ADMISSION, *_KUEUE_TOPOLOGY, *_KUEUE_ADMITTED)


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
    job = min(jobs, key=lambda job: job.gang is None, default=None)
    if size := whole_number(annotations.get(GANG_SIZE, "")):
        job = _with_size(job, controller_of(metadata), size)
    if job and job.gang and _is_made_in_turn(controller_of(metadata), value_of):
        return Job(job.name, job.gang._replace(may_go_first=True))
    return job


def controller_of(metadata: Json) -> str:
    """Kind/name, or nothing."""
    owners = (each for each in metadata.get("ownerReferences", ()) if each.get("controller"))
    return next((f"{each.get('kind', '')}/{each.get('name', '')}" for each in owners), "")


def in_native_group(spec: Json) -> bool:
    """Whether the pod is in one of Kubernetes' own pod groups, which kube-scheduler starts whole."""
    return "workloadRef" in spec or "schedulingGroup" in spec


def is_pinned_by_kueue(metadata: Json, spec: Json) -> bool:
    """Kueue has counted room for such a pod, and evicts its job if the pod does not start there in time."""
    if not (selector := spec.get("nodeSelector")):
        return False
    keys = [key for part in ("labels", "annotations") for key in metadata.get(part, {})]
    names_its_node = HOSTNAME in selector
    return any(key in _KUEUE_TOPOLOGY or (names_its_node and key.startswith(_KUEUE)) for key in keys)


def is_admitted_by_kueue(metadata: Json) -> bool:
    """Until then a pod does not exist, or has a scheduling gate."""
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    return any(key in labels or key in annotations for key in _KUEUE_ADMITTED)


def short_name(job_name: str) -> str:
    """As its owner knows it, without the key that it was read from."""
    return job_name.partition("=")[2]


def _job_by(keys: _Convention, value_of: Callable[[str], str]) -> Job:
    name, gang = value_of(keys.name), None
    if keys.api_group:
        gang = Gang(name, api_group=keys.api_group)
    elif keys.size and (size := whole_number(value_of(keys.size))) is not None:
        gang = Gang(name, size)
    index = f"/{value_of(keys.group_index)}" if keys.group_index else ""
    return Job(f"{keys.name}={name}{index}", gang)


def _with_size(job: Job | None, controller: str, size: int) -> Job | None:
    """The pods of any controller are a job, once they state a size."""
    name = job.name if job else controller and "=".join(controller.split("/", 1))
    return Job(name, Gang(short_name(name), size)) if name else None


def _is_made_in_turn(controller: str, value_of: Callable[[str], str]) -> bool:
    """A LeaderWorkerSet's leader may have to run first. Its workers are always made at once."""
    if index := value_of(_WORKER_INDEX):
        return index == "0"
    return controller.startswith("StatefulSet/") or value_of(_FAST_ADMISSION) == "true"
