"""The `schedule` command."""

from pathlib import Path

import typer

from extender.cli.manifests import read_manifests
from extender.cli.options import Source
from extender.cli.sources import look, offline_engine
from extender.cli.teams_view import render_teams
from extender.cli.terminal import print_json, printable, show
from extender.model.parsing.documents import Json
from extender.model.pod.record import scheduler_of
from extender.placement.steps import complete
from extender.placement.teams.standing import standings
from extender.scheduler.offline import Outcome, schedule_offline


def print_placements(source: Source, files: list[Path] | None, as_json: bool) -> None:
    engine = offline_engine(source.config, source.shared_gpus)
    pending = look(engine.cluster, source).pending
    pods = read_manifests(files, engine.cluster) if files else list(pending.pods.values())
    outcomes = schedule_offline(engine, pods, pending.read(engine.policy, set(map(scheduler_of, pods))))
    refused = {each.pod.uid: each.pod for each in outcomes if not each.node}
    teams = complete(standings(engine, (engine.cluster.pods | refused).values()))
    if as_json:
        print_json({"pods": list(map(_as_json, outcomes))} | ({"teams": teams} if teams else {}))
        return
    typer.echo(_as_text(outcomes))
    if table := list(render_teams(teams, every_row=True)):
        show("", "Afterwards:", *table[1:])
    if any(each.reclaims for each in outcomes):
        typer.echo("\nA server reclaims only with --evict-for teams.")


def _as_json(outcome: Outcome) -> Json:
    victims = [victim.full_name for victim in outcome.victims]
    fields = {
        "pod": outcome.pod.full_name,
        "node": outcome.node,
        "victims": victims,
        "reason": outcome.reason,
    }
    return fields | ({"reclaims": True} if outcome.reclaims else {})


def _as_text(outcomes: list[Outcome]) -> str:
    """Padded by hand: rich is too slow for a row per replica, and would fold long reasons."""
    rows = [("POD", "NODE", "NOTE")]
    for each in outcomes:
        victims = ", ".join(victim.full_name for victim in each.victims)
        note = victims and f"{'reclaims from' if each.reclaims else 'preempts'} {victims}"
        rows.append(
            (printable(each.pod.full_name), printable(each.node or "<none>"), printable(each.reason or note))
        )
    pod_width, node_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{pod:{pod_width}}   {node:{node_width}}   {note}".rstrip() for pod, node, note in rows)
