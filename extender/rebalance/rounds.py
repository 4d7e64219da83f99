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
from extender.rebalance.execution.mover import Mover, MoveResult, Pace, Result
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


@dataclass
class Rounds:
    settings: RoundSettings
    census: Census
    client: KubeClient
    cache: Cache
    leadership: Leadership
    metrics: Metrics

    def __post_init__(self) -> None:
        self._engine = self.settings.engine
        self.reporter = Reporter(self.client, self._engine.cluster, lambda _: False)
        # Prometheus's increase() misses a series' first event, so all start at 0. A reload may enable any.
        for name, plugin in PLUGINS.items():
            for result in get_args(Result) if issubclass(plugin, Strategy) else ():
                self.metrics.rebalance_moves.labels(name, result)

    async def run(
        self, show: Callable[[Plan], None], tell: Callable[[MoveResult], None]
    ) -> tuple[Plan, list[MoveResult]]:
        policy = self.settings.policy  # a reload waits for the next round
        evictor = Evictor(self.client, self.cache, _OneTerm(self.leadership))
        show(plan := await self._plan(policy))
        outcomes = await self._carry_out(plan, policy, evictor, tell) if self.settings.applies else []
        if self.settings.sets_deletion_costs:
            await self._update_deletion_costs(evictor)
        return plan, outcomes

    async def _plan(self, policy: RebalancePolicy) -> Plan:
        measured = {query: await self._usage(policy, query) for query in policy.usage_queries}
        if self.cache.stale:
            raise CalledOff("the cache is stale")
        survey, began = replace(self.census.survey(), usage=measured), time.monotonic()
        scheduling = Scheduling(self._engine.policy, self.settings.schedulers)
        # In a thread, so that the watches and the Lease are kept up meanwhile.
        plan = await asyncio.to_thread(plan_round, survey, policy, scheduling)
        self.metrics.rebalance_plan_seconds.set(time.monotonic() - began)
        self.metrics.rebalance_planned.set(len(plan.moves))
        return plan

    async def _carry_out(
        self, plan: Plan, policy: RebalancePolicy, evictor: Evictor, tell: Callable[[MoveResult], None]
    ) -> list[MoveResult]:
        def record(outcome: MoveResult) -> None:
            self.metrics.rebalance_moves.labels(outcome.move.plugin, outcome.result).inc()
            not_evicted = outcome.result in ("failed", "skipped")
            if not_evicted and policy.settings.eviction_failure_event_notification:
                self.reporter.event(outcome.move.pod, "EvictionFailed", outcome.detail, "Warning")
            tell(outcome)

        engine, census, client, pace = self._engine, self.census, self.client, self.settings.pace
        writer, grace = AnnotationWriter(client), policy.settings.grace_period_seconds
        records = MoveRecords(writer, engine.cluster, census, pace.acknowledge_seconds, pace.remember_seconds)
        await records.forget_expired()
        mover = Mover(engine, census, client, self.cache, evictor, records, self.reporter, pace, grace)
        return await Dispatcher(mover, record).carry_out(plan)

    async def _update_deletion_costs(self, evictor: Evictor) -> None:
        for change in await asyncio.to_thread(cost_changes, self.census.survey(), self._engine.policy):
            evictor.check()
            now = self.census.residents.get(change.pod.uid)
            # The write names the pod's latest version, which may hold a cost that the survey did not.
            if now and may_set_cost(now):
                await set_deletion_cost(self.client, now.pod, change.cost)

    async def _usage(self, policy: RebalancePolicy, query: str) -> usage.Usage | str:
        prometheus = policy.settings.prometheus if query else None
        try:
            if prometheus:
                return await usage.from_prometheus(self.client, prometheus.url, query, prometheus.secret)
            return await usage.from_metrics_server(self.client)
        except ApiError as error:
            return f"{'Prometheus' if prometheus else 'metrics-server'}: {error}"
