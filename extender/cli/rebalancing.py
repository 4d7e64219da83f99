"""Builds a running rebalancer from its settings: for one round, or for a round after each interval."""

import asyncio
import contextlib
import logging
import socket
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import typer

from extender.actions.leadership import Alone, Leadership, LeaseHolder
from extender.actions.waiting import comes_true
from extender.cli.background import Loop, in_background, until_signalled
from extender.cli.plan_view import move_fields, outcome_fields
from extender.cli.progress import reading
from extender.kube.api import ApiError
from extender.kube.cache import LiveCache
from extender.kube.kinds import BUDGETS, NODES, PODS
from extender.kube.lease import Lease
from extender.kube.read_once import check_access, connected
from extender.model.errors import InvalidInput
from extender.placement.plugin_host import load_policy
from extender.rebalance.execution.mover import MoveResult
from extender.rebalance.planning.plan import Plan
from extender.rebalance.policy.loading import read_rebalance_policy
from extender.rebalance.rounds import Rounds, RoundSettings
from extender.rebalance.state.census import Census
from extender.server.listeners import listening
from extender.server.ops import create_ops_app
from extender.server.reloading import Reloader
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_SYNC_SECONDS = 900


class Repetition(NamedTuple):
    seconds: float
    policy_file: Path
    config_file: Path | None
    host: str
    ops_port: int
    lease_namespace: str
    lease_name: str
    lease_seconds: int


@dataclass
class RebalanceSettings(RoundSettings):
    kubeconfig: Path | None
    watch_seconds: int
    context: str = ""


class _Live(NamedTuple):
    rounds: Rounds
    cache: LiveCache
    leadership: Leadership


async def run_once(
    settings: RebalanceSettings, show: Callable[[Plan], None], tell: Callable[[MoveResult], None]
) -> tuple[Plan, list[MoveResult]]:
    async with until_signalled(), _live(settings, Metrics(), None) as live:
        with reading(settings.engine.cluster):
            if not await comes_true(lambda: live.cache.synced, _SYNC_SECONDS):
                raise InvalidInput(f"could not read the cluster within {_SYNC_SECONDS} s")
        try:
            return await live.rounds.run(show, tell)
        except ApiError as error:
            raise InvalidInput(str(error)) from None
    raise typer.Abort


async def run_until_signalled(settings: RebalanceSettings, every: Repetition) -> None:
    metrics = Metrics()

    def reload() -> None:
        policy = read_rebalance_policy(every.policy_file)
        settings.engine.policy = (
            load_policy(every.config_file) if every.config_file else settings.engine.policy
        )
        settings.policy = policy
        for warning in policy.warnings:
            log.warning(warning)

    reloader = Reloader("policy", list(filter(None, (every.policy_file, every.config_file))), reload, metrics)
    async with until_signalled(), _live(settings, metrics, every if settings.applies else None) as live:

        async def repeat() -> None:
            while True:
                await comes_true(lambda: live.cache.synced and live.leadership.active, float("inf"))
                await _logged_round(live.rounds, metrics)
                await asyncio.sleep(every.seconds)

        ops = create_ops_app(live.cache, live.leadership, metrics)
        async with listening(ops, every.host, every.ops_port) as port, in_background([reloader.run, repeat]):
            log.info("rebalancing", extra={"ops_port": port, "applies": settings.applies})
            await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def _live(
    settings: RebalanceSettings, metrics: Metrics, leased: Repetition | None
) -> AsyncIterator[_Live]:
    async with (
        connected(settings.kubeconfig, metrics, settings.context) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        await check_access(client, (NODES, PODS, BUDGETS))
        census = Census(cluster := settings.engine.cluster)
        cache = LiveCache(client, cluster, metrics, settings.watch_seconds, census.kinds())
        await stack.enter_async_context(in_background([cache.run], hang_up=client.close))
        loops: list[Loop] = []
        leadership: Leadership = Alone()
        if leased:
            identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
            lease = Lease(client, leased.lease_namespace, leased.lease_name, identity, leased.lease_seconds)
            leadership = holder = LeaseHolder(cache, lease)
            stack.push_async_callback(holder.resign)
            loops.append(holder.run)
        rounds = Rounds(settings, census, client, cache, leadership, metrics)
        async with in_background([*loops, rounds.reporter.run]):
            try:
                yield _Live(rounds, cache, leadership)
            finally:
                await rounds.reporter.drained()


async def _logged_round(rounds: Rounds, metrics: Metrics) -> None:
    def show(plan: Plan) -> None:
        for move in plan.moves:
            log.info("planned", extra=move_fields(move))
        log.info("round", extra={"moves": len(plan.moves), "notes": plan.notes})

    try:
        await rounds.run(show, lambda outcome: log.info("move", extra=outcome_fields(outcome)))
        metrics.rebalance_rounds.labels("done").inc()
    except (ApiError, InvalidInput) as error:
        log.warning("the round failed", extra={"error": str(error)})
        metrics.rebalance_rounds.labels("failed").inc()
