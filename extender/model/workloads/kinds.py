"""Each kind of workload, as data: where it keeps its pod templates, and how many pods each makes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from extender.model.jobs import GANG_SIZE
from extender.model.parsing.conforming import flag, integer
from extender.model.parsing.documents import Json
from extender.model.parsing.objects import Part, may_be_of_group

_UNBOUNDED = 2**31
_JOBSET = "jobset.sigs.k8s.io"
_LWS = "leaderworkerset.sigs.k8s.io"
_KUBEFLOW = "training.kubeflow.org"


def _number(part: Part, path: str, default: int) -> int:
    return max(int(part.read(path, integer, default)), 0)


def _one(_: Part) -> int:
    return 1


def _replicas(part: Part) -> int:
    return _number(part, "replicas", 1)


def _parallel_pods(job: Part) -> int:
    return min(_number(job, "parallelism", 1), _number(job, "completions", _UNBOUNDED))


def _ray_workers(group: Part) -> int:
    wanted = max(_number(group, "replicas", 0), _number(group, "minReplicas", 0))
    replicas = (
        0 if group.read("suspend", flag, False) else min(wanted, _number(group, "maxReplicas", _UNBOUNDED))
    )
    return replicas * _number(group, "numOfHosts", 1)


def _volcano_minimum(spec: Part) -> int:
    of_tasks = (_number(task, "minAvailable", _number(task, "replicas", 0)) for task in spec.each("tasks.*"))
    return _number(spec, "minAvailable", 0) or sum(of_tasks)


def _kubeflow_minimum(spec: Part) -> int:
    elastic = _number(spec, "elasticPolicy.minReplicas", 0)
    return _number(spec, "runPolicy.schedulingPolicy.minAvailable", 0) or elastic


class Role(NamedTuple):
    """One sort of pod, such as a job's workers.

    Names and labels may use `{name}` of the workload, `{role}`, `{group}`, and the pod's `{index}`.
    """

    at: str  # the path to each part that describes such a role
    replicas: Callable[[Part], int] = _replicas
    templates: tuple[str, ...] = ("template",)  # within that part; the first that exists
    name_at: str = ""  # without one, the role is named by its key in a map
    pod_name: str = "{name}-{role}-{index}"
    labels: Mapping[str, str] = {}
    first_index: int = 0


class WorkloadKind(NamedTuple):
    api_group: str
    name: str
    roles: tuple[Role, ...]
    owner: str = ""  # the kind of its pods' controller, if that is another
    job_labels: tuple[str, ...] = ()  # each has the workload's name
    is_gang: bool = False
    # The annotation by which its controller states the size. Without one, only the templates can.
    size_key: str = ""
    minimum: Callable[[Part], int] = lambda spec: 0  # if fewer than all of its pods are enough
    groups: Callable[[Part], int] = _one  # how many gangs it makes
    scheduler_at: str = ""  # where it names the scheduler of those templates that name none

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


def _replicated(api_group: str, name: str, owner: str = "") -> WorkloadKind:
    return WorkloadKind(api_group, name, (Role("spec", pod_name="{name}-{index}"),), owner)


def _batch(name: str, at: str) -> WorkloadKind:
    role = Role(at, _parallel_pods, pod_name="{name}-{index}")
    return WorkloadKind("batch", name, (role,), "Job", ("batch.kubernetes.io/job-name", "job-name"))


def _kubeflow(name: str, specs: str) -> WorkloadKind:
    labels = {f"{_KUBEFLOW}/replica-type": "{role}", f"{_KUBEFLOW}/replica-index": "{index}"}
    return WorkloadKind(
        "kubeflow.org",
        name,
        (Role(f"spec.{specs}.*", labels=labels),),
        job_labels=(f"{_KUBEFLOW}/job-name",),
        is_gang=True,
        minimum=_kubeflow_minimum,
    )


def _ray(name: str, at: str) -> WorkloadKind:
    head = Role(f"{at}.headGroupSpec", _one, pod_name="{name}-head", labels={"ray.io/node-type": "head"})
    labels = {"ray.io/node-type": "worker", "ray.io/group": "{role}"}
    workers = Role(f"{at}.workerGroupSpecs.*", _ray_workers, name_at="groupName", labels=labels)
    return WorkloadKind("ray.io", name, (head, workers), "RayCluster", ("ray.io/cluster",), is_gang=True)


_LWS_LABELS = {f"{_LWS}/group-index": "{group}", f"{_LWS}/worker-index": "{index}"}
POD = WorkloadKind("", "Pod", ())
# Where two share a name, a manifest with no apiVersion is taken for the first.
WORKLOAD_KINDS = (
    POD,
    _replicated("", "ReplicationController"),
    _replicated("apps", "Deployment", "ReplicaSet"),
    _replicated("apps", "ReplicaSet"),
    _replicated("apps", "StatefulSet"),
    _replicated("extensions", "Deployment", "ReplicaSet"),
    _replicated("extensions", "ReplicaSet"),
    _replicated("apps.kruise.io", "StatefulSet"),
    _batch("Job", "spec"),
    _batch("CronJob", "spec.jobTemplate.spec"),  # it stands for one run
    WorkloadKind(
        "jobset.x-k8s.io",
        "JobSet",
        (
            Role(
                "spec.replicatedJobs.*",
                lambda job: _replicas(job) * _parallel_pods(job.at("template.spec")),
                ("template.spec.template",),
                name_at="name",
                labels={f"{_JOBSET}/replicatedjob-name": "{role}"},
            ),
        ),
        owner="Job",
        job_labels=(f"{_JOBSET}/jobset-name",),
        is_gang=True,
    ),
    WorkloadKind(
        "leaderworkerset.x-k8s.io",
        "LeaderWorkerSet",
        (
            Role(
                "spec.leaderWorkerTemplate",
                _one,
                ("leaderTemplate", "workerTemplate"),
                pod_name="{name}-{group}",
                labels=_LWS_LABELS,
            ),
            Role(
                "spec.leaderWorkerTemplate",
                lambda group: max(_number(group, "size", 1) - 1, 0),
                ("workerTemplate",),
                pod_name="{name}-{group}-{index}",
                labels=_LWS_LABELS,
                first_index=1,
            ),
        ),
        owner="StatefulSet",
        job_labels=(f"{_LWS}/name",),
        is_gang=True,
        size_key=f"{_LWS}/size",
        groups=_replicas,
    ),
    _kubeflow("PyTorchJob", "pytorchReplicaSpecs"),
    _kubeflow("TFJob", "tfReplicaSpecs"),
    _kubeflow("MPIJob", "mpiReplicaSpecs"),
    _kubeflow("JAXJob", "jaxReplicaSpecs"),
    _kubeflow("XGBoostJob", "xgbReplicaSpecs"),
    _kubeflow("PaddleJob", "paddleReplicaSpecs"),
    _ray("RayCluster", "spec"),
    _ray("RayJob", "spec.rayClusterSpec"),
    _ray("RayService", "spec.rayClusterConfig"),
    WorkloadKind(
        "batch.volcano.sh",
        "Job",
        (
            Role(
                "spec.tasks.*",
                lambda task: _number(task, "replicas", 0),
                name_at="name",
                labels={"volcano.sh/task-spec": "{role}"},
            ),
        ),
        job_labels=("volcano.sh/job-name",),
        is_gang=True,
        size_key=GANG_SIZE,  # stands for the PodGroup that its controller makes
        minimum=_volcano_minimum,
        scheduler_at="spec.schedulerName",
    ),
)


def workload_kind(name: str, sent: Json) -> WorkloadKind | None:
    named = (kind for kind in WORKLOAD_KINDS if kind.name.lower() == name.lower())
    return next((kind for kind in named if may_be_of_group(sent, kind.api_group)), None)
