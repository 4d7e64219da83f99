"""The pods that some workloads would become, and what could not be known about them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from extender.cluster.state import Cluster
from extender.inspection.what_if.admission import Admitted, admit_offline
from extender.inspection.what_if.dry_run import DryRun, dry_run_template
from extender.kube.client import KubeClient
from extender.model.errors import located
from extender.model.jobs import GANG_SIZE
from extender.model.parsing.documents import Json
from extender.model.pod.record import DEFAULT_SCHEDULER, scheduler_of
from extender.model.workloads.pods import pods_of
from extender.model.workloads.templates import Workload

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
        made = NewPods(workload, [[] for _ in range(workload.groups)], list(_notes_on(workload)))
        for position, template in enumerate(workload.templates):
            if not template.replicas:
                continue
            answer = dry_runs.get((number, position), DryRun())
            with located(workload.title):
                admitted = _admitted(template.pod, cluster, answer)
            made.notes += admitted.notes
            if answer.pod and our_schedulers and (name := scheduler_of(answer.pod)) not in our_schedulers:
                mend = "; set schedulerName, or turn on the webhook" if name == DEFAULT_SCHEDULER else ""
                made.notes.append(f"judged as if kube-extender placed it, but it would go to {name}{mend}")
            for group, members in enumerate(made.groups):
                members += (pods := list(pods_of(workload, template, admitted.pod, group)))
                if admitted.refusal:
                    reason = f"the API server would refuse it: {admitted.refusal}"
                    made.refusals |= {pod["metadata"]["uid"]: reason for pod in pods}
        made.notes = list(dict.fromkeys(made.notes))
        yield made


def _admitted(pod: Json, cluster: Cluster, answer: DryRun) -> Admitted:
    admitted = admit_offline(answer.pod or pod, cluster, was_dry_run=bool(answer.pod))
    if answer.pod or answer.refusal:
        return admitted._replace(refusal=answer.refusal or admitted.refusal)
    why = f"the dry run failed ({answer.failure}), so " if answer.failure else ""
    return admitted._replace(notes=(*admitted.notes, why + _OFFLINE))


def _notes_on(workload: Workload) -> Iterator[str]:
    if size := workload.unstated_size:
        yield (
            f"judged as one gang, but its pods start one by one unless each template has "
            f'the annotation {GANG_SIZE}: "{size}"'
        )
