"""The `explain` command."""

from typing import NamedTuple

from extender.cli.explanation_view import render, render_causes, render_members
from extender.cli.options import Format, Source
from extender.cli.sources import Look, look
from extender.cli.terminal import print_data, show
from extender.inspection.causes import causes_of
from extender.inspection.explaining import explain_new, explain_pending
from extender.inspection.explanation import Explanation, explain_placed
from extender.inspection.subjects import Subject, find_subject, is_a_namespace, kind_named
from extender.inspection.what_if.manifests import Manifests
from extender.kube.kinds import PODS, MirroredKind
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.pod.record import scheduler_of
from extender.placement.queueing.preview import hold_as_a_server_would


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
    engine, pending, _, _, new_pods = look(source, manifests=manifests)
    schedulers = {scheduler_of(raw) for made in new_pods for raw in made.groups[0]}
    hold_as_a_server_would(engine, pending.read(engine.policy, schedulers))
    _print(explain_new(engine, new_pods, best), form)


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
    found = explain_pending(engine, seen.pending, subject.pods, waiting, best, subject.is_one_pod)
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


def _print(found: list[Explanation], form: Format, job: Subject | None = None) -> None:
    if form == "text":
        sections = [*([render_members(job)] if job else []), *map(render, found)]
        show(*[part for section in sections for part in ("", *section)][1:])
        return
    members = [{"pod": pod.full_name, "node": pod.node or None} for pod in job.pods] if job else []
    print_data({"pods": found} | ({"job": job.name, "members": members} if job else {}), form)
