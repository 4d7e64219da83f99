"""The rebalancer on a live cluster: one round is a survey, a plan and, if asked, its execution."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from extender.actions.deletion_cost import set_deletion_cost
from extender.actions.evictor import CalledOff, Evictor
from extender.actions.leadership import Leadership
from extender.actions.note_writer import NoteWriter
from extender.actions.reporter import Reporter
from extender.actions.steerer import Steerer
from extender.kube import usage
from extender.kube.api import ApiError
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.placement.engine import Engine
from extender.rebalance.census import Census
from extender.rebalance.deletion_costs import cost_changes
from extender.rebalance.destinations import Steerable
from extender.rebalance.mover import Mover, Outcome, Pace, Tools
from extender.rebalance.plan import Plan
from extender.rebalance.planner import Scheduling, plan_round
from extender.rebalance.policy import RebalancePolicy
from extender.telemetry.metrics import Metrics


class Rounds:
    def __init__(
        self,
        engine: Engine,
        census: Census,
        client: KubeClient,
        cache: Cache,
        leadership: Leadership,
        metrics: Metrics,
    ) -> None:
        self.reporter = Reporter(client, engine.cluster, lambda _: False)
        self._engine = engine
        self._census = census
        self._client = client
        self._cache = cache
        self._metrics = metrics
        self._tools = Tools(
            engine, census, Evictor(client, cache, leadership), NoteWriter(client), self.reporter
        )

    async def plan(self, policy: RebalancePolicy, steerable: Steerable) -> Plan:
        if self._cache.stale:
            raise CalledOff("the cache is stale")
        measured = {query: await self._usage(policy, query) for query in policy.usage_queries}
        survey, began = replace(self._census.survey(), usage=measured), time.monotonic()
        # In a thread, so that the watches and the Lease are kept up meanwhile.
        plan = await asyncio.to_thread(plan_round, survey, policy, Scheduling(self._engine.policy, steerable))
        self._metrics.rebalance_plan_seconds.set(time.monotonic() - began)
        self._metrics.rebalance_planned.set(len(plan.moves))
        return plan

    async def carry_out(
        self, plan: Plan, policy: RebalancePolicy, pace: Pace, tell: Callable[[Outcome], None]
    ) -> list[Outcome]:
        def record(outcome: Outcome) -> None:
            self._metrics.rebalance_moves.labels(outcome.move.plugin, outcome.result).inc()
            if (
                outcome.result in ("failed", "skipped")
                and policy.settings.eviction_failure_event_notification
            ):
                self.reporter.event(outcome.move.pod, "EvictionFailed", outcome.detail, "Warning")
            tell(outcome)

        await self._forget_expired_moves()
        return await Mover(self._tools, pace, policy.settings.grace_period_seconds, record).carry_out(plan)

    async def update_deletion_costs(self) -> None:
        for change in await asyncio.to_thread(cost_changes, self._census.survey(), self._engine.policy):
            self._tools.evictor.check()
            await set_deletion_cost(self._client, *change)

    async def _forget_expired_moves(self) -> None:
        cluster = self._engine.cluster
        for node, moves in list(self._census.unhelpful_moves.items()):
            if not all(move.holds_at(cluster.wall_clock()) for move in moves):
                await Steerer(self._tools.writer, cluster).forget_expired(node)

    async def _usage(self, policy: RebalancePolicy, query: str) -> usage.Usage | str:
        prometheus = policy.settings.prometheus if query else None
        try:
            if prometheus:
                return await usage.from_prometheus(self._client, prometheus.url, query, prometheus.secret)
            return await usage.from_metrics_server(self._client)
        except ApiError as error:
            return f"{'Prometheus' if prometheus else 'metrics-server'}: {error}"
