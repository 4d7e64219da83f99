"""Every pod that waits, grouped by why."""

from collections.abc import Iterable
from dataclasses import dataclass

from extender.inspection.explanation import Explanation, explain
from extender.inspection.pending import Pending
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.admission.gangs import quorum
from extender.placement.admission.phase import admit
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine
from extender.placement.filters.held_room import IS_HELD
from extender.placement.queueing.line import WaitingJob, line_of


@dataclass
class Cause:
    cause: str
    example: str  # the first of its pods in line, of which `detail` and `fix` speak
    detail: str | None
    fix: str | None
    pods: list[str]
    gpus: int = 0


def causes_of(engine: Engine, pending: Pending, waiting: Iterable[PodInfo]) -> list[Cause]:
    """The one that keeps the most GPUs waiting comes first."""
    by_workload: dict[object, Cause] = {}
    causes: dict[str, Cause] = {}
    for job in line_of(engine.cluster, waiting):
        first = job.first
        # Replicas wait for the same reason, and there may be thousands.
        is_replica = first.pod.workload[1] and not first.gang
        alike = (first.pod.workload, first.kind, first.pod.gates) if is_replica else job
        if alike not in by_workload:
            found = cause_of(engine, pending, job)
            by_workload[alike] = causes.setdefault(found.cause, found)
        by_workload[alike].pods += [each.pod.full_name for each in job.members]
        by_workload[alike].gpus += job.gpus
    return sorted(causes.values(), key=lambda each: (-each.gpus, -len(each.pods)))


def cause_of(engine: Engine, pending: Pending, job: WaitingJob) -> Cause:
    pod = job.first.pod
    if pod.gates:
        fix = "whatever set the gate, such as Kueue, has to remove it"
        return Cause(f"Scheduling gate {', '.join(pod.gates)}", pod.full_name, None, fix, [])
    if error := pending.error_of(pod):
        return Cause(f"The last try of {pod.scheduler} ended in an error", pod.full_name, error, None, [])
    if obstacle := quorum(engine.cluster, job.first, len(job.members)).obstacle:
        return Cause("The rest of its gang is missing", pod.full_name, obstacle, None, [])
    if obstacle := admit(engine, job.members).obstacle:
        return Cause("The whole gang would pass its team's cap", pod.full_name, obstacle, None, [])
    found = explain(engine, job.members, best=1)
    if found.victims:
        return Cause("Other pods have to be evicted first", found.pod, f"on {found.node}", None, [])
    return _cause_in(found, pod)


def _cause_in(found: Explanation, pod: Pod) -> Cause:
    if found.node and found.not_evaluated:
        return Cause(
            "It fits by the rules that were evaluated", found.pod, "; ".join(found.not_evaluated), None, []
        )
    if found.node:
        fix = f"if it stays Pending, check {pod.scheduler} and run `doctor`"
        return Cause(f"It fits, but {pod.scheduler} has not placed it", found.pod, None, fix, [])
    if not found.nearest_miss:
        return Cause(found.blocked or "No node fits", found.pod, None, None, [])
    nearest = found.nearest_miss[0]
    fitting = f"{found.replicas_fitting} of its {found.replicas} pods fit; " if found.replicas > 1 else ""
    if found.fitting and found.blocked:
        fitting = f"{found.blocked.partition(', then')[0]}, then "
    detail = f"{fitting}{nearest.node}: {nearest.detail or nearest.reason}"
    held = sorted(node for each in found.refusals if each.reason.startswith(IS_HELD) for node in each.nodes)
    if held and nearest.node not in held:  # or the idle GPUs there would be a riddle
        detail += f"; room on {listed(held)} is held for another job"
    return Cause(nearest.reason, found.pod, detail, nearest.fix, [])
