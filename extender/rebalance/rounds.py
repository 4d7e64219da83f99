"""The rebalancer on a live cluster: one round is a survey, a plan and, if asked, its execution."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.deletion_cost import set_deletion_cost
from extender.actions.evictor import CalledOff, Evictor
from extender.actions.leadership import Leadership
from extender.actions.reporter import Reporter
from extender.kube import usage
from extender.kube.api import ApiError
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.placement.engine import Engine
from extender.placement.profiles import OurSchedulers
from extender.rebalance.execution.dispatcher import Dispatcher
from extender.rebalance.execution.move_records import MoveRecords
from extender.rebalance.execution.mover import MoveResult, Pace, Result, Tools
from extender.rebalance.planning.deletion_costs import cost_changes, may_set_cost
from extender.rebalance.planning.plan import Plan
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.policy.loading import PLUGINS, RebalancePolicy
from extender.rebalance.state.census import Census
from extender.rebalance.strategies.base import Strategy
from extender.telemetry.metrics import Metrics


@dataclass
class RoundSettings:
    policy: RebalancePolicy
    engine: Engine
    schedulers: OurSchedulers
    pace: Pace
    applies: bool
    sets_deletion_costs: bool


class _OneTerm:
    """A plan is void once another replica may have led, even if we lead again."""

    def __init__(self, leadership: Leadership) -> None:
        self.term = leadership.term
        self._leadership = leadership

    @property
    def active(self) -> bool:
        return self._leadership.active and self._leadership.term == self.term


class Rounds:
    def __init__(
        self,
        settings: RoundSettings,
        census: Census,
        client: KubeClient,
        cache: Cache,
        leadership: Leadership,
        metrics: Metrics,
    ) -> None:
        self.reporter = Reporter(client, settings.engine.cluster, lambda _: False)
        self._settings = settings
        self._engine = settings.engine
        self._census = census
        self._client = client
        self._cache = cache
        self._leadership = leadership
        self._metrics = metrics
        # increase() misses the event that creates a series. Every plugin, since a reload may enable any.
        for name, plugin in PLUGINS.items():
            for result in get_args(Result) if issubclass(plugin, Strategy) else ():
                metrics.rebalance_moves.labels(name, result)

    async def run(
        self, show: Callable[[Plan], None], tell: Callable[[MoveResult], None]
    ) -> tuple[Plan, list[MoveResult]]:
        policy = self._settings.policy  # a reload waits for the next round
        evictor = Evictor(self._client, self._cache, _OneTerm(self._leadership))
        show(plan := await self._plan(policy))
        outcomes = await self._carry_out(plan, policy, evictor, tell) if self._settings.applies else []
        if self._settings.sets_deletion_costs:
            await self._update_deletion_costs(evictor)
        return plan, outcomes

    async def _plan(self, policy: RebalancePolicy) -> Plan:
        measured = {query: await self._usage(policy, query) for query in policy.usage_queries}
        if self._cache.stale:
            raise CalledOff("the cache is stale")
        survey, began = replace(self._census.survey(), usage=measured), time.monotonic()
        scheduling = Scheduling(self._engine.policy, self._settings.schedulers)
        # In a thread, so that the watches and the Lease are kept up meanwhile.
        plan = await asyncio.to_thread(plan_round, survey, policy, scheduling)
        self._metrics.rebalance_plan_seconds.set(time.monotonic() - began)
        self._metrics.rebalance_planned.set(len(plan.moves))
        return plan

    async def _carry_out(
        self, plan: Plan, policy: RebalancePolicy, evictor: Evictor, tell: Callable[[MoveResult], None]
    ) -> list[MoveResult]:
        def record(outcome: MoveResult) -> None:
            self._metrics.rebalance_moves.labels(outcome.move.plugin, outcome.result).inc()
            if (
                outcome.result in ("failed", "skipped")
                and policy.settings.eviction_failure_event_notification
            ):
                self.reporter.event(outcome.move.pod, "EvictionFailed", outcome.detail, "Warning")
            tell(outcome)

        pace, writer = self._settings.pace, AnnotationWriter(self._client)
        records = MoveRecords(
            writer, self._engine.cluster, self._census, pace.acknowledge_seconds, pace.remember_seconds
        )
        await records.forget_expired()
        tools = Tools(self._engine, self._census, self._client, self._cache, evictor, records, self.reporter)
        return await Dispatcher(tools, pace, policy.settings.grace_period_seconds, record).carry_out(plan)

    async def _update_deletion_costs(self, evictor: Evictor) -> None:
        for change in await asyncio.to_thread(cost_changes, self._census.survey(), self._engine.policy):
            evictor.check()
            now = self._census.residents.get(change.pod.uid)
            # The write names the pod's latest version, which may hold a cost that the survey did not.
            if now and may_set_cost(now):
                await set_deletion_cost(self._client, now.pod, change.cost)

    async def _usage(self, policy: RebalancePolicy, query: str) -> usage.Usage | str:
        prometheus = policy.settings.prometheus if query else None
        try:
            if prometheus:
                return await usage.from_prometheus(self._client, prometheus.url, query, prometheus.secret)
            return await usage.from_metrics_server(self._client)
        except ApiError as error:
            return f"{'Prometheus' if prometheus else 'metrics-server'}: {error}"
