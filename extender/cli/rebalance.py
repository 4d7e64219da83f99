"""The `rebalance` command."""

import asyncio
from functools import partial
from pathlib import Path

import typer

from extender.cli.options import Format
from extender.cli.plan_view import move_fields, outcome_fields, show_outcome, show_plan
from extender.cli.progress import reading
from extender.cli.rebalancing import RebalanceSettings, Repetition, run_once, run_until_signalled
from extender.cli.terminal import print_data, warn
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput, located
from extender.model.parsing.times import seconds_in
from extender.rebalance.execution.mover import MoveResult
from extender.rebalance.planning.plan import Plan
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.state.census import Census
from extender.telemetry.logs import configure_logging

_MAX_SECONDS = 365 * 24 * 3600  # anything longer is a typing error


def rebalance_repeatedly(settings: RebalanceSettings, every: Repetition) -> None:
    configure_logging("info")
    asyncio.run(run_until_signalled(settings, every))


def rebalance_once(
    settings: RebalanceSettings, policy_file: Path, snapshot: Path | None, form: Format
) -> None:
    for warning in settings.policy.warnings:
        warn(f"{policy_file}: {warning}")
    configure_logging("warning")
    as_data = form != "text"
    show = _ignore if as_data else partial(show_plan, applies=settings.applies)
    outcomes: list[MoveResult] = []
    if snapshot:
        show(plan := _plan_for(snapshot, settings))
    else:
        plan, outcomes = asyncio.run(run_once(settings, show, _ignore if as_data else show_outcome))
    if as_data:
        moves = map(outcome_fields, outcomes) if settings.applies else map(move_fields, plan.moves)
        print_data({"moves": list(moves), "notes": plan.notes}, form)
    if any(outcome.result not in ("moved", "skipped") for outcome in outcomes):
        raise typer.Exit(1)


def _plan_for(snapshot: Path, settings: RebalanceSettings) -> Plan:
    engine = settings.engine
    census = Census(engine.cluster)
    with reading(engine.cluster):
        Snapshot(snapshot, engine.cluster, census.witness)
    scheduling = Scheduling(engine.policy, settings.schedulers, engine.cluster.catalog.claims.listed)
    with located(snapshot):
        return plan_round(census.survey(), settings.policy, scheduling)


def _ignore(_: object) -> None:
    """With -o json, everything is printed at the end."""


def duration(flag: str, text: str) -> float:
    try:
        seconds = seconds_in(f"{text}s" if text.isdecimal() else text)
    except ValueError as error:
        raise InvalidInput(f"{flag} {error}") from None
    if not 0 < seconds <= _MAX_SECONDS:
        raise InvalidInput(f"{flag} must be more than 0 and at most a year")
    return seconds
