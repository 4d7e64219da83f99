"""The `rebalance` command."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import LiveKubeconfig, SharedGpus, WatchTimeout, option
from extender.cli.plan_view import move_fields, outcome_fields, show_outcome, show_plan
from extender.cli.rebalancing import RebalanceSettings, Repetition, run_once, run_until_signalled
from extender.cli.sources import AsJson, PolicyFile, SnapshotFile, check_one_source, offline_engine
from extender.cli.terminal import print_json, printable
from extender.install.scheduler_config import SchedulerConfig
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput, located
from extender.model.parsing.times import seconds_in
from extender.model.selectors import selector_from_text
from extender.placement.profiles import OurSchedulers
from extender.rebalance.execution.mover import MoveResult, Pace
from extender.rebalance.planning.plan import Plan
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.policy.loading import read_rebalance_policy
from extender.rebalance.state.census import Census
from extender.telemetry.logs import configure_logging

_MAX_SECONDS = 365 * 24 * 3600  # anything longer is a typing error


def rebalance(
    policy_file: Annotated[Path, option("--policy", "A DeschedulerPolicy, its ConfigMap or Helm values.")],
    apply: Annotated[bool, option("--apply", "Evict. Without it, the plan is only printed.")] = False,
    snapshot: SnapshotFile = None,
    kubeconfig: LiveKubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    node_selector: Annotated[str, option("--node-selector", "The extender's own, if it has one.")] = "",
    steered_scheduler: Annotated[
        list[str] | None,
        option(
            "--steered-scheduler",
            "A schedulerName whose scheduler calls kube-extender. Repeatable.",
            show_default=SchedulerConfig.profile,
        ),
    ] = None,
    gpu_pods_only: Annotated[bool, option("--gpu-pods-only", "It is called only for GPU pods.")] = False,
    parallel_moves: Annotated[int, option("--parallel-moves", "Moves under way at once.", min=1)] = 10,
    ready_timeout: Annotated[str, option("--ready-timeout", "How long a replacement may take.")] = "10m",
    acknowledge_timeout: Annotated[
        str, option("--acknowledge-timeout", "How long the extender may take to confirm that it steers.")
    ] = "30s",
    remember: Annotated[
        str, option("--remember", "How long a move that did not help is not repeated.")
    ] = "24h",
    deletion_costs: Annotated[
        bool, option("--deletion-costs", "Keep pod-deletion-cost such that scaling down preserves spread.")
    ] = False,
    interval: Annotated[
        str | None, option("--interval", "Keep running, with this pause between rounds.")
    ] = None,
    host: Annotated[
        str, option("--host", "With --interval: the address for probes and metrics.")
    ] = "127.0.0.1",
    ops_port: Annotated[int, option("--ops-port", "Their port.", min=0, max=65535)] = 8080,
    lease_name: Annotated[
        str, option("--lease-name", "With --interval and --apply.", variable="REBALANCE_LEASE_NAME")
    ] = "kube-extender-rebalancer",
    lease_seconds: Annotated[
        int, option("--lease-seconds", "How long a dead holder is awaited.", min=2)
    ] = 30,
    pod_namespace: Annotated[str, option("--pod-namespace", "The namespace of the Lease.")] = "default",
    watch_timeout: WatchTimeout = 30,
    as_json: AsJson = False,
) -> None:
    """Plan moves that a DeschedulerPolicy calls for, and with --apply make them."""
    check_one_source(snapshot, kubeconfig)
    if snapshot and (apply or interval is not None):
        raise InvalidInput(f"{'--apply' if apply else '--interval'} needs a live cluster")
    if deletion_costs and not apply:
        raise InvalidInput("--deletion-costs writes to pods, so it needs --apply")
    with located("--node-selector"):
        pool = selector_from_text(node_selector)
    settings = RebalanceSettings(
        policy=read_rebalance_policy(policy_file),
        engine=offline_engine(config, shared_gpus, pool),
        kubeconfig=kubeconfig,
        schedulers=OurSchedulers(tuple(steered_scheduler or (SchedulerConfig.profile,)), gpu_pods_only),
        pace=Pace(
            parallel_moves,
            _duration("--ready-timeout", ready_timeout),
            _duration("--remember", remember),
            _duration("--acknowledge-timeout", acknowledge_timeout),
        ),
        applies=apply,
        sets_deletion_costs=deletion_costs,
        watch_seconds=watch_timeout,
    )
    if interval is not None:
        seconds = _duration("--interval", interval)
        every = Repetition(
            seconds, policy_file, config, host, ops_port, pod_namespace, lease_name, lease_seconds
        )
        configure_logging("info")
        asyncio.run(run_until_signalled(settings, every))
        return
    for warning in settings.policy.warnings:
        typer.echo(printable(f"warning: {policy_file}: {warning}"), err=True)
    configure_logging("warning")
    _once(settings, snapshot, as_json)


def _once(settings: RebalanceSettings, snapshot: Path | None, as_json: bool) -> None:
    show = _ignore if as_json else partial(show_plan, applies=settings.applies)
    outcomes: list[MoveResult] = []
    if snapshot:
        show(plan := _plan_for(snapshot, settings))
    else:
        plan, outcomes = asyncio.run(run_once(settings, show, _ignore if as_json else show_outcome))
    if as_json:
        moves = map(outcome_fields, outcomes) if settings.applies else map(move_fields, plan.moves)
        print_json({"moves": list(moves), "notes": plan.notes})
    if any(outcome.result not in ("moved", "skipped") for outcome in outcomes):
        raise typer.Exit(1)


def _plan_for(snapshot: Path, settings: RebalanceSettings) -> Plan:
    engine = settings.engine
    census = Census(engine.cluster)
    Snapshot(snapshot, engine.cluster, census.witness)
    scheduling = Scheduling(engine.policy, settings.schedulers, engine.cluster.catalog.claims.listed)
    with located(snapshot):
        return plan_round(census.survey(), settings.policy, scheduling)


def _ignore(_: object) -> None:
    """With --json, everything is printed at the end."""


def _duration(flag: str, text: str) -> float:
    try:
        seconds = seconds_in(f"{text}s" if text.isdecimal() else text)
    except ValueError as error:
        raise InvalidInput(f"{flag} {error}") from None
    if not 0 < seconds <= _MAX_SECONDS:
        raise InvalidInput(f"{flag} must be more than 0 and at most a year")
    return seconds
