"""The pods that some workloads would become, and what could not be known about them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from extender.cluster.catalog import Catalog
from extender.cluster.state import Cluster
from extender.inspection.subjects import membership
from extender.inspection.what_if.admission import Admitted, admit_offline
from extender.inspection.what_if.dry_run import DryRun, dry_run_template
from extender.kube.client import KubeClient
from extender.model.errors import located
from extender.model.jobs import GANG_SIZE
from extender.model.parsing.documents import Json
from extender.model.pod.record import DEFAULT_SCHEDULER, read_pod, scheduler_of
from extender.model.workloads.pods import pods_of
from extender.model.workloads.templates import Template, Workload

_OFFLINE = (
    "only RuntimeClasses, LimitRanges and PriorityClasses were applied; admission webhooks may change more"
)
_DryRuns = Mapping[tuple[int, int], DryRun]  # by the positions of a workload and of its template


@dataclass
class NewPods:
    workload: Workload
    groups: list[list[Json]]  # only a LeaderWorkerSet has several
    notes: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)  # by UID, for pods that would never exist

    @property
    def pods(self) -> list[Json]:
        return [pod for group in self.groups for pod in group]


async def dry_runs_of(client: KubeClient, workloads: Sequence[Workload]) -> _DryRuns:
    return {
        (number, position): await dry_run_template(client, workload, template)
        for number, workload in enumerate(workloads)
        for position, template in enumerate(workload.templates)
        if template.replicas
    }


def new_pods(
    workloads: Sequence[Workload], cluster: Cluster, dry_runs: _DryRuns, our_schedulers: Sequence[str]
) -> Iterator[NewPods]:
    """`our_schedulers` is empty unless an installation is known."""
    for number, workload in enumerate(workloads):
        made = NewPods(workload, [[] for _ in range(workload.groups)], list(_notes_on(workload, cluster)))
        for position, template in enumerate(workload.templates):
            if not template.replicas:
                continue
            answer = dry_runs.get((number, position), DryRun())
            with located(workload.title):
                admitted = _admitted(template.pod, cluster, answer)
            made.notes += admitted.notes
            if answer.pod and our_schedulers and (name := scheduler_of(answer.pod)) not in our_schedulers:
                made.notes.append(_goes_elsewhere(template, name))
            if answer.unknown_fields:
                made.notes.append(
                    f"kubectl would refuse it, and this answer ignores: {answer.unknown_fields}"
                )
            for group, members in enumerate(made.groups):
                members += (pods := list(pods_of(workload, template, admitted.pod, group)))
                if admitted.refusal:
                    reason = f"the API server would refuse it: {admitted.refusal}"
                    made.refusals |= {pod["metadata"]["uid"]: reason for pod in pods}
        made.notes = list(dict.fromkeys(made.notes))
        yield made


def _admitted(pod: Json, cluster: Cluster, answer: DryRun) -> Admitted:
    if answer.failure and _names_an_absent_class(answer.failure, pod["spec"], cluster.catalog):
        return Admitted(pod, refusal=answer.failure)
    admitted = admit_offline(answer.pod or pod, cluster, was_dry_run=bool(answer.pod))
    if answer.pod or answer.refusal:
        return admitted._replace(refusal=answer.refusal or admitted.refusal)
    why = f"the dry run failed ({answer.failure}), so " if answer.failure else ""
    return admitted._replace(notes=(*admitted.notes, why + _OFFLINE))


def _names_an_absent_class(failure: str, spec: Json, catalog: Catalog) -> bool:
    """One that is among the manifests is in the catalog by now."""
    classes = (
        ("RuntimeClass", spec.get("runtimeClassName", ""), catalog.runtime_classes),
        ("PriorityClass", spec.get("priorityClassName", ""), catalog.priority_classes),
    )
    return any(
        f" {kind} " in f" {failure}" and name and store.get(name) is None for kind, name, store in classes
    )


def _goes_elsewhere(template: Template, scheduler: str) -> str:
    pod, who = read_pod(template.pod), f"its {template.role_name}" if template.role_name else "it"
    could_be_ours = scheduler == DEFAULT_SCHEDULER and (pod.gpu_request or pod.resource_claims)
    mend = "; set schedulerName, or have the webhook cover it" if could_be_ours else ""
    return f"judged as if kube-extender placed it, but {who} would go to {scheduler}{mend}"


def _notes_on(workload: Workload, cluster: Cluster) -> Iterator[str]:
    is_its_own = membership(workload.kind, workload.name)
    if count := sum(
        pod.namespace == workload.namespace and bool(is_its_own(pod)) for pod in cluster.pods.values()
    ):
        yield f"it has {count:,} pod(s) already. They keep their room, and these are judged beside them"
    if size := workload.unstated_size:
        yield (
            f"judged as one gang, but its pods start one by one unless each template has "
            f'the annotation {GANG_SIZE}: "{size}"'
        )
