"""The `explain` command."""

from collections.abc import Iterable
from typing import NamedTuple

from extender.cli.explanation_view import render, render_causes, render_members
from extender.cli.manifests import Manifests
from extender.cli.options import Format, Source
from extender.cli.sources import Look, look
from extender.cli.terminal import print_data, show
from extender.inspection.causes import causes_of
from extender.inspection.explanation import Explanation, explain, explain_placed
from extender.inspection.subjects import Subject, find_subject, is_a_namespace, kind_named
from extender.inspection.what_if.new_pods import NewPods
from extender.kube.kinds import PODS, MirroredKind
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import CONTROLLER, scheduler_of
from extender.placement.admission.gangs import gang_key
from extender.placement.engine import Engine
from extender.placement.queueing.line import owner_of
from extender.placement.queueing.preview import hold_as_a_server_would, statuses_of


class Wanted(NamedTuple):
    words: list[str]  # NAME, NAMESPACE/POD, KIND/NAME, or KIND and NAME
    namespace: str  # empty unless it was given
    anywhere: bool


def explain_waiting(source: Source, namespace: str, form: Format) -> None:
    engine, pending, *_ = look(source)
    waiting = pending.read(engine.policy)
    hold_as_a_server_would(engine, waiting)
    causes = causes_of(engine, pending, (each for each in waiting if namespace in ("", each.pod.namespace)))
    if form == "text":
        show(*render_causes(causes, namespace))
    else:
        print_data({"waiting": causes}, form)


def explain_manifests(source: Source, manifests: Manifests, best: int, form: Format) -> None:
    seen = look(source, manifests=manifests)
    engine = seen.engine
    tried = {raw["metadata"]["uid"]: (made, raw) for made in seen.new_pods for raw in made.groups[0]}
    schedulers = {scheduler_of(raw) for _, raw in tried.values()}
    hold_as_a_server_would(engine, seen.pending.read(engine.policy, schedulers))
    found = []
    for members in _by_workload(read_pod_info(raw, engine.policy) for _, raw in tried.values()):
        sources = {id(made): made for made, _ in (tried[each.pod.uid] for each in members)}
        found.append(_as_admitted(explain(engine, members, best), members, list(sources.values())))
    _print(found, form)


def explain_named(source: Source, wanted: Wanted, best: int, form: Format) -> None:
    name, same_name = wanted.words[-1].rpartition("/")[2], {}

    def keep(kind: MirroredKind, raw: Json) -> None:
        """The cluster keeps too little of a pod that runs to place it again."""
        if kind is PODS and raw["metadata"]["name"] == name:
            same_name[PODS.key(raw["metadata"])] = raw

    seen = look(source, keep)
    engine, subject = seen.engine, _subject(seen, wanted)
    waiting = seen.pending.read(engine.policy, {pod.scheduler for pod in subject.pods})
    hold_as_a_server_would(engine, waiting)
    pod = subject.pods[0]
    if subject.is_one_pod and (pod.node or pod.terminating):
        _print([explain_placed(engine, same_name[pod.uid], best)], form)
        return
    uids = {each.uid for each in subject.pods}
    members = [each for each in waiting if each.pod.uid in uids]
    if subject.is_one_pod:
        fellows = {each.uid for each in engine.cluster.jobs[gang_key(members[0])].waiting} - uids
        members += [each for each in waiting if each.pod.uid in fellows]
    found = [_explain_waiting(seen, each, waiting, best) for each in _by_workload(members)]
    _print(found, form, None if subject.is_one_pod else subject)


def _subject(seen: Look, wanted: Wanted) -> Subject:
    cluster, words = seen.engine.cluster, "/".join(wanted.words).split("/")
    if len(words) > 3 or not all(words):
        raise InvalidInput(f"{excerpt(' '.join(wanted.words))} must be POD, NAMESPACE/POD or KIND/NAME")
    *before, name = words
    if len(before) == 2:  # the way to name a job where a namespace is called `job`
        return find_subject(cluster, before[1], name, before[:1])
    word = before[0] if before else ""
    if word and len(wanted.words) == 1 and (is_a_namespace(cluster, word) or not kind_named(word)):
        return find_subject(cluster, "", name, [word])
    namespaces = [wanted.namespace] if wanted.namespace else [seen.namespace, "default"]
    return find_subject(cluster, word, name, None if wanted.anywhere else namespaces)


def _explain_waiting(seen: Look, members: list[PodInfo], waiting: list[PodInfo], best: int) -> Explanation:
    found, line = explain(seen.engine, members, best), statuses_of(seen.engine, waiting)
    found.job = next((status for job, status in line if job.owner == owner_of(members[0])), None)
    if error := seen.pending.error_of(members[0].pod):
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
    return found


def _by_workload(pods: Iterable[PodInfo]) -> list[list[PodInfo]]:
    workloads: dict[object, list[PodInfo]] = {}
    for each in pods:
        owner = each.pod.namespace, each.pod.labels.get(CONTROLLER, each.pod.uid)
        workloads.setdefault(gang_key(each) or owner, []).append(each)
    return list(workloads.values())


def _print(found: list[Explanation], form: Format, job: Subject | None = None) -> None:
    if form == "text":
        sections = [*([render_members(job)] if job else []), *map(render, found)]
        show(*[part for section in sections for part in ("", *section)][1:])
        return
    members = [{"pod": pod.full_name, "node": pod.node or None} for pod in job.pods] if job else []
    print_data({"pods": found} | ({"job": job.name, "members": members} if job else {}), form)
