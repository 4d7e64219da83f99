"""One explanation for each workload, of pods that wait or that do not exist yet."""

from collections.abc import Iterable

from extender.inspection.explanation import Explanation, explain
from extender.inspection.pending import Pending
from extender.inspection.what_if.new_pods import NewPods
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import CONTROLLER, Pod
from extender.placement.admission.gangs import gang_key
from extender.placement.engine import Engine
from extender.placement.queueing.line import owner_of
from extender.placement.queueing.preview import statuses_of


def explain_new(engine: Engine, new_pods: Iterable[NewPods], best: int) -> list[Explanation]:
    tried = {raw["metadata"]["uid"]: (made, raw) for made in new_pods for raw in made.groups[0]}
    found = []
    for members in _by_workload(read_pod_info(raw, engine.policy) for _, raw in tried.values()):
        sources = {id(made): made for made, _ in (tried[each.pod.uid] for each in members)}
        found.append(_as_admitted(explain(engine, members, best), members, list(sources.values())))
    return found


def explain_pending(
    engine: Engine, pending: Pending, pods: Iterable[Pod], waiting: list[PodInfo], best: int, with_gang: bool
) -> list[Explanation]:
    """`waiting` has these pods and their rivals. `with_gang` adds the rest of the first one's gang."""
    uids = {each.uid for each in pods}
    members = [each for each in waiting if each.pod.uid in uids]
    if with_gang:
        fellows = {each.uid for each in engine.cluster.jobs[gang_key(members[0])].waiting} - uids
        members += [each for each in waiting if each.pod.uid in fellows]
    statuses = {job.owner: status for job, status in statuses_of(engine, waiting)}
    found = []
    for workload in _by_workload(members):
        found.append(_explain_waiting(engine, pending, workload, best))
        found[-1].job = statuses.get(owner_of(workload[0]))
    return found


def _explain_waiting(engine: Engine, pending: Pending, members: list[PodInfo], best: int) -> Explanation:
    found = explain(engine, members, best)
    if error := pending.error_of(members[0].pod):
        found.notes.append(f"{members[0].pod.scheduler}'s last try ended in an error: {error}")
    elif found.fitting and not found.blocked:
        found.notes.append("other waiting pods may get the room first; `schedule` places them all")
        found.notes.append(f"if it stays Pending, check {members[0].pod.scheduler} and run `doctor`")
    return found


def _as_admitted(found: Explanation, members: list[PodInfo], sources: list[NewPods]) -> Explanation:
    for made in sources:
        found.notes += [note for note in made.notes if note not in found.notes]
        if len(made.groups) > 1:
            found.notes.append(
                f"this is the first of {len(made.groups):,} groups; `schedule` places them all"
            )
        if refusal := next(filter(None, (made.refusals.get(each.pod.uid) for each in members)), None):
            found.blocked, found.node, found.victims, found.replicas_fitting = refusal, None, [], 0
            found.replica_nodes = []
    return found


def _by_workload(pods: Iterable[PodInfo]) -> list[list[PodInfo]]:
    workloads: dict[object, list[PodInfo]] = {}
    for each in pods:
        owner = each.pod.namespace, each.pod.labels.get(CONTROLLER, each.pod.uid)
        workloads.setdefault(gang_key(each) or owner, []).append(each)
    return list(workloads.values())
