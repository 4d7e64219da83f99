"""The `schedule` command."""

import typer

from extender.cli.drain_view import render_drain
from extender.cli.options import Format, Source
from extender.cli.sources import Look, look
from extender.cli.teams_view import render_teams
from extender.cli.terminal import print_data, show, warn
from extender.inspection.what_if.drain import Drain
from extender.inspection.what_if.manifests import Manifests
from extender.model.parsing.documents import Json
from extender.model.parsing.typed_text import printable
from extender.model.pod.record import read_pod, scheduler_of
from extender.placement.diagnostics import listed
from extender.placement.steps import complete
from extender.placement.teams.standing import standings
from extender.scheduler.offline import Outcome, schedule_offline


def print_placements(
    source: Source, manifests: Manifests | None, drain: Drain | None, namespace: str, form: Format
) -> None:
    """With no manifests, `namespace` chooses the rows. The pods of the others still take their room."""
    seen = look(source, drain.witness if drain else None, manifests)
    engine, outcomes = seen.engine, _outcomes(seen, drain)
    refused = {each.pod.uid: each.pod for each in outcomes if not each.node}
    teams = complete(standings(engine, (engine.cluster.pods | refused).values()))
    nodes, victims = {each.pod.uid: each.node for each in outcomes}, [v for e in outcomes for v in e.victims]
    drained = drain.result(engine, nodes, victims) if drain else None
    notes = _notes(seen)
    shown = [each for each in outcomes if manifests or namespace in ("", each.pod.namespace)]
    origins = {uid: pod.node for uid, pod in drain.evicted.items()} if drain else {}
    if form != "text":
        rest = {"teams": teams, "drain": drained, "notes": notes}
        pods = [_as_json(each, origins.get(each.pod.uid)) for each in shown]
        print_data({"pods": pods} | {key: value for key, value in rest.items() if value}, form)
        return
    typer.echo(_as_text(shown, origins))
    if drained:
        show("", *render_drain(drained))
    if hidden := len(outcomes) - len(shown):
        notes.append(f"{hidden:,} pod(s) of other namespaces are not shown")
    if table := list(render_teams(teams, every_row=True)):
        show("", "Afterwards:", *table[1:])
    if any(each.reclaims for each in outcomes):
        typer.echo("\nA server reclaims only with --evict-for teams.")
    for note in notes:
        warn(note, "note")


def _outcomes(seen: Look, drain: Drain | None) -> list[Outcome]:
    engine, pending = seen.engine, seen.pending
    refusals = {uid: reason for made in seen.new_pods for uid, reason in made.refusals.items()}
    made = [pod for each in seen.new_pods for pod in each.pods]
    pods = [pod for pod in made if pod["metadata"]["uid"] not in refusals]
    if drain:
        pods = drain.carry_out(engine.cluster) + pods
    elif not made:
        pods = list(pending.pods.values())
    placed = schedule_offline(engine, pods, pending.read(engine.policy, set(map(scheduler_of, pods))))
    never_made = (read_pod(pod) for pod in made if pod["metadata"]["uid"] in refusals)
    return [*placed, *(Outcome(pod, None, [], refusals[pod.uid]) for pod in never_made)]


def _notes(seen: Look) -> list[str]:
    """Each once, with the workloads that it is about."""
    about: dict[str, list[str]] = {}
    for made in seen.new_pods:
        for note in made.notes:
            about.setdefault(note, []).append(made.workload.title)
    notes = [f"{listed(titles)}: {note}" for note, titles in about.items()]
    if (enforcement := seen.engine.policy.enforcement) != "active":
        notes.append(
            f"this is the answer for enforcement: active. With {enforcement}, only stock rules apply"
        )
    return notes


def _as_json(outcome: Outcome, origin: str | None) -> Json:
    victims = [victim.full_name for victim in outcome.victims]
    fields = {
        "pod": outcome.pod.full_name,
        "node": outcome.node,
        "victims": victims,
        "reason": outcome.reason,
    }
    return fields | ({"reclaims": True} if outcome.reclaims else {}) | ({"from": origin} if origin else {})


def _as_text(outcomes: list[Outcome], origins: dict[str, str]) -> str:
    """Padded by hand: rich is too slow for a row per replica, and would fold long reasons."""
    rows = [["POD", *["FROM"] * bool(origins), "NODE", "NOTE"]]
    for each in outcomes:
        victims = ", ".join(victim.full_name for victim in each.victims)
        note = victims and f"{'reclaims from' if each.reclaims else 'preempts'} {victims}"
        origin = [origins.get(each.pod.uid, "-")] * bool(origins)
        cells = each.pod.full_name, *origin, each.node or "<none>", each.reason or note
        rows.append(list(map(printable, cells)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
