"""Whether the policy's teams suit the fleet, and by which ways their pods could get around a cap."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from extender.cluster.teams.membership import Models, Quota
from extender.cluster.teams.usage import TeamUsage
from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.scheduler_file.config import ExtenderEntry
from extender.model.gpu.model_names import is_model
from extender.model.gpu.parts import CARD, gpus_text
from extender.model.gpu.shares import CARDS
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine
from extender.placement.packing.gpu_room import gpu_resources

_WAYS_AROUND = (
    "a cap binds only the pods that this release places: not those of another scheduler, those that set "
    "nodeName, those of another release, or any while the extender is ignorable and down"
)
_BACKSTOP = "for a limit that nobody can get around, add a ResourceQuota"


class Installation(NamedTuple):
    """What is known of it."""

    schedulers: Collection[str] | None = None  # the schedulerNames that apply our rules
    entry: ExtenderEntry | None = None
    reclaims: bool | None = None
    other_releases: Collection[str] = ()


def check_teams(engine: Engine, installed: Installation) -> list[Finding]:
    if not (teams := engine.teams):
        return []
    fleet, quotas = _fleet(engine, teams), [q for each in teams.membership.quotas.values() for q in each]
    findings = [*_models(teams, fleet), *_guarantees(teams, quotas, fleet), *_namespaces(engine, teams)]
    if has_guarantees := any(quota.guaranteed for quota in quotas):
        findings += _in_no_team(engine, teams)
    if has_guarantees and installed.reclaims is False:
        text = "a team gets its guarantee back only as borrowers end, since nothing is reclaimed"
        findings.append(Finding("warning", text, "add teams to the chart's evictFor"))
    findings = findings or [Finding("ok", f"the {len(engine.policy.teams)} team(s) suit the fleet")]
    if capped := {quota.team for quota in quotas if quota.cap is not None}:
        findings += [*_bypassing(engine, teams, capped, installed), *_leaks(installed)]
        findings.append(Finding("ok", f"{_WAYS_AROUND}; {_BACKSTOP}"))
    return findings


def _fleet(engine: Engine, teams: TeamUsage) -> Counter[Models]:
    """In parts of a card."""
    state, fleet, cards = engine.survey(), Counter[Models](), engine.cluster.nodes.cards
    for resource in gpu_resources(state):
        units, counts = teams.meter.units(resource), state.allocatable(resource)
        is_shared = cards.shared[state.slots] & (resource == CARDS)
        counts = np.where(is_shared, cards.usable[state.slots], counts)
        for unit, count in zip(
            units.values, np.bincount(units.codes[state.slots], counts).tolist(), strict=False
        ):
            if unit and count:
                fleet[unit.models] += int(count) * unit.part
    return fleet


def _models(teams: TeamUsage, fleet: Counter[Models]) -> Iterator[Finding]:
    installed, absent = sorted({model for models in fleet for model in models}), defaultdict(list)
    for team, quotas in teams.membership.quotas.items():
        for name in (name for quota in quotas for name in quota.models):
            if not any(is_model(name, model) for model in installed):
                absent[name].append(team)
        for one, other in combinations(quotas, 2):
            if both := [" + ".join(models) for models in fleet if one.names(models) and other.names(models)]:
                text = f"team {team}: both {one.label} and {other.label} match nodes with {listed(both)}"
                yield Finding(
                    "warning", f"{text}, whose GPUs all count under {one.label}", "name them in one entry"
                )
    for name, wanting in absent.items():
        mend = f"check its spelling; the nodes have {listed(installed) or 'no model'}"
        yield Finding("warning", f"the model {name} of team(s) {listed(wanting)} matches no node", mend)


def _guarantees(teams: TeamUsage, quotas: list[Quota], fleet: Counter[Models]) -> Iterator[Finding]:
    """Each set of models must cover the guarantees that are confined to it."""
    wanted: Counter[frozenset[Models]] = Counter()
    for quota in quotas:
        wanted[frozenset(m for m in fleet if teams.membership.quota_of(quota.team, m) is quota)] += (
            quota.guaranteed
        )
    reported: list[frozenset[Models]] = []
    for models in sorted(
        {*wanted, frozenset(fleet)} - {frozenset()}, key=lambda each: (len(each), sorted(each))
    ):
        total = sum(amount for each, amount in wanted.items() if each and each <= models)
        present = sum(fleet[each] for each in models)
        # A node's replicas may add up to a hair less than its cards.
        if total > present + CARD // 100 and not any(each <= models for each in reported):
            reported.append(models)
            names = listed(sorted(" + ".join(each) or "unlabelled" for each in models))
            text = f"the guarantees for {names} add up to {gpus_text(total)} GPUs"
            text += f", and the nodes have {gpus_text(present)}"
            yield Finding("warning", text, "lower them, or not every team can have its guarantee at once")


def _namespaces(engine: Engine, teams: TeamUsage) -> Iterator[Finding]:
    membership, store = teams.membership, engine.cluster.catalog.namespace_labels
    if not store.listed:
        if any(team.namespace_selector for team in engine.policy.teams):
            yield Finding(
                "unchecked", "no namespaces were read, so no namespaceSelector matches", "let them be listed"
            )
        return
    if absent := [name for name in membership.named if not store.get(name)]:
        yield Finding(
            "warning",
            f"a team names namespace(s) that do not exist: {listed(absent)}",
            "check their spelling",
        )
    for name in sorted(store.within().keys() - membership.named.keys()):
        if len(found := membership.teams_selecting(name)) > 1:
            text = f"teams {listed(found)} all select namespace {name}, which counts for {found[0]}"
            yield Finding("warning", text, "change its labels, or name it in one team's namespaces")


def _in_no_team(engine: Engine, teams: TeamUsage) -> Iterator[Finding]:
    pods = (pod for pod in engine.cluster.pods.values() if pod.gpu_request and not teams.team_of(pod))
    if names := sorted({pod.namespace for pod in pods if teams.meter.taken_by(pod, lambda key: True)}):
        text = f"GPUs that are used in no team are never reclaimed, as in namespace(s) {listed(names)}"
        yield Finding("warning", text, "add a team with `namespaceSelector: {}` for all other namespaces")


def _bypassing(
    engine: Engine, teams: TeamUsage, capped: set[str], installed: Installation
) -> Iterator[Finding]:
    pods = [
        p for p in engine.cluster.pods.values() if p.node and teams.team_of(p) in capped and teams.charges(p)
    ]
    ours = installed.schedulers
    if names := [pod.full_name for pod in pods if ours is not None and pod.scheduler not in ours]:
        text = (
            f"{len(names)} GPU pod(s) with a cap bypassed it, by their scheduler or nodeName: {listed(names)}"
        )
        yield Finding("warning", text, f"set their schedulerName; {_BACKSTOP}")


def _leaks(installed: Installation) -> Iterator[Finding]:
    if entry := installed.entry:
        if entry.ignorable:
            yield Finding(
                "warning", "ignorable is true, so no cap holds while a call fails", "set ignorable: false"
            )
        if entry.bind_verb != "bind":
            text = "bind is never called, so pods that start around a restart or failover can pass a cap"
            yield Finding("warning", text, "set bindVerb: bind")
        if entry.managed_resources and not all(each.ignored_by_scheduler for each in entry.managed_resources):
            text = "with managedResources, a pod that has only DRA claims passes every cap"
            yield Finding("warning", text, "leave out --gpu-pods-only")
    if others := installed.other_releases:
        text = f"other releases count caps by their own policies and nodes: {listed(sorted(others))}"
        yield Finding("warning", text, "give each release its own part of every cap")
