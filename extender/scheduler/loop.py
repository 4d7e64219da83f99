"""The built-in scheduler: take the next pod or gang, plan, assume, and leave the writes to the background."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from extender.actions.binder import Binder
from extender.actions.leadership import Leadership
from extender.actions.preemptor import Preemptor, waiting_for_victims
from extender.actions.reporter import Reporter, Waiting
from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.incoming import Incoming
from extender.model.pods import scheduler_of
from extender.placement.cycle import Cycle, Plan
from extender.placement.engine import Engine
from extender.placement.gangs import quorum
from extender.scheduler.debits import Debits
from extender.scheduler.dispatch import Dispatch, Move
from extender.scheduler.intake import Intake
from extender.scheduler.queue import Entry, State
from extender.scheduler.rescue import Rescue, RescueSettings
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

# Beyond this the API server is the bottleneck, and deciding further ahead only makes decisions older.
MAX_BINDS_UNDER_WAY = 64
LEADER_WAITS_SECONDS = 10.0
_IDLE_SECONDS = 0.05
_TURN_SECONDS = 0.003


@dataclass(frozen=True)
class SchedulerOptions:
    name: str | None = None
    rescue: RescueSettings | None = None
    preempts: bool = True


class Scheduler:
    def __init__(
        self,
        options: SchedulerOptions,
        engine: Engine,
        client: KubeClient,
        cache: Cache,
        binder: Binder,
        leadership: Leadership,
        metrics: Metrics,
    ) -> None:
        self._options = options
        self._engine = engine
        self._cluster = cluster = engine.cluster
        self._cache = cache
        self._leadership = leadership
        self._metrics = metrics
        self._cycle = Cycle(engine)
        self._debits = Debits(cluster)
        self._rescue = options.rescue and Rescue(client, options.rescue, cluster.clock)
        names = {name for name in (options.name, options.rescue and options.rescue.scheduler_name) if name}
        cluster.pending = self._intake = Intake(engine, names, self._is_ours)
        self._queue = self._intake.queue
        self._reporter = Reporter(client, cluster, lambda name: leadership.active and self._is_ours(name))
        preemptor = Preemptor(client, cluster, self._reporter, metrics)
        self._dispatch = Dispatch(engine, self._intake, client, binder, preemptor, self._reporter)
        self._seen_changes = dict(cluster.changes)
        self._circumstances: object = None
        for state in State:
            metrics.pending_pods.labels(state.value).set_function(
                partial(self._queue.sizes.__getitem__, state)
            )
        metrics.rescuing.set_function(lambda: self._is_rescuing and leadership.active)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reporter.run())
            if self._rescue:
                tasks.create_task(self._rescue.run())
            while True:
                if self._take_a_turn(tasks):
                    await asyncio.sleep(0)
                elif self._dispatch.binds_under_way >= MAX_BINDS_UNDER_WAY:
                    await asyncio.sleep(_TURN_SECONDS)
                else:
                    self._intake.arrived.clear()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._intake.arrived.wait(), _IDLE_SECONDS)

    @property
    def _is_rescuing(self) -> bool:
        return bool(self._rescue and self._rescue.active)

    def _is_ours(self, scheduler_name: str) -> bool:
        return scheduler_name == self._options.name or self._is_rescuing

    def _take_a_turn(self, tasks: asyncio.TaskGroup) -> bool:
        """Tries pods for a few milliseconds, then lets verbs and watches run. False if there was none."""
        ready = self._leadership.active and self._cache.synced and not self._cache.stale
        circumstances = ready, self._is_rescuing, self._engine.policy
        if circumstances != self._circumstances:
            self._circumstances = circumstances
            self._intake.restart()
        self._debits.lapse()
        until, tried = time.perf_counter() + _TURN_SECONDS, False
        while ready and self._dispatch.binds_under_way < MAX_BINDS_UNDER_WAY and time.perf_counter() < until:
            changes = self._cluster.changes
            self._queue.wake(
                [change for change, count in changes.items() if count != self._seen_changes[change]]
            )
            self._seen_changes = dict(changes)
            if not (entry := self._queue.pop()):
                break
            with self._metrics.attempt_duration.time():
                self._attempt(entry, tasks)
            tried = True
        return tried

    def _attempt(self, entry: Entry, tasks: asyncio.TaskGroup) -> None:
        if not self._intake.may_try(entry):
            self._intake.requeue(entry)
            return
        members = self._intake.companions(entry)
        if any(member.incoming.pod.uid in self._cluster.holds for member in members):
            self._queue.back_off(entry)  # an earlier bind may yet turn out to have landed
            return
        needed, obstacle = quorum(self._cluster, entry.incoming, len(members))
        if obstacle and entry.incoming.gang and entry.incoming.gang.may_go_first:
            if self._cluster.clock() < entry.first_seen + LEADER_WAITS_SECONDS:
                self._queue.retry_at(entry, entry.first_seen + LEADER_WAITS_SECONDS)
                return
            if len(members) == 1:
                needed, obstacle = 1, None
        pods = [member.incoming for member in members]
        if obstacle:
            plan = Plan([], [(incoming, obstacle) for incoming in pods])
        else:
            try:
                plan = self._cycle.plan(pods, needed, self._intake.nominees.values(), self._options.preempts)
            except Exception as error:
                # Planning changes nothing, and a restart would only meet the same pod again.
                log.exception("cannot plan for a pod", extra={"pod": entry.incoming.pod.full_name})
                self._dispatch.failed(entry, f"kube-extender failed with {type(error).__name__}; see its log")
                return
        self._follow(plan, {member.incoming: member for member in members}, tasks)

    def _follow(self, plan: Plan, entries: dict[Incoming, Entry], tasks: asyncio.TaskGroup) -> None:
        attempts = self._metrics.schedule_attempts
        for incoming, reason in plan.refused:
            attempts.labels("unschedulable").inc()
            self._dispatch.report(entries[incoming], Waiting(reason))
            now = self._cluster.wall_clock()
            relaxes_in = incoming.next_relaxation(now - 1) - now
            self._queue.park(entries[incoming], _could_help(self._cluster, incoming), relaxes_in)
        if not (moves := [Move(entries[placement.incoming], placement) for placement in plan.placements]):
            return
        may_write = self._fence(moves[0].entry)
        if plan.needs_victims:
            attempts.labels("preempting").inc(len(moves))
            self._await_victims(moves, may_write, tasks)
            return
        attempts.labels("scheduled").inc(len(moves))
        for entry, placement in moves:
            self._queue.move(entry, State.IN_FLIGHT)
            self._intake.nominate(entry.incoming.pod, "")
            self._cluster.hold(placement.pod, placement.node)
        tasks.create_task(self._dispatch.bind(moves, may_write))

    def _await_victims(
        self, moves: list[Move], may_write: Callable[[], bool], tasks: asyncio.TaskGroup
    ) -> None:
        all_leaving = all(victim.terminating for move in moves for victim in move.placement.victims)
        for entry, placement in moves:
            self._intake.nominate(placement.pod, placement.node)
            self._debits.charge(placement.victims)
            if all_leaving:
                self._dispatch.report(entry, waiting_for_victims(placement.node))
                entry.failures = 0
                self._queue.park(entry, Change)
            else:
                entry.reported = waiting_for_victims(placement.node)
                self._queue.move(entry, State.IN_FLIGHT)
        if not all_leaving:
            tasks.create_task(self._dispatch.preempt(moves, may_write))

    def _fence(self, entry: Entry) -> Callable[[], bool]:
        name, leadership, term = scheduler_of(entry.raw), self._leadership, self._leadership.term
        return lambda: (
            leadership.active and leadership.term == term and not self._cache.stale and self._is_ours(name)
        )


def _could_help(cluster: Cluster, incoming: Incoming) -> list[Change]:
    footprint, changes = incoming.pod.footprint, [Change.NODE, Change.POD_LEFT]
    attracted = any(term.weight is None and not term.repels for term in footprint.terms)
    spreads = any(constraint.hard for constraint in incoming.constraints)
    spreads |= any(each.rule.has_hard_balance for each in incoming.spread_rules)
    # A held pod cannot be a victim until the watch shows it on its node.
    outranks_a_hold = any(hold.pod.priority < incoming.pod.priority for hold in cluster.holds.values())
    if attracted or spreads or outranks_a_hold or incoming.gang:
        changes.append(Change.POD_PLACED)
    if footprint.claims or footprint.terms or incoming.spread_rules or incoming.gang:
        changes.append(Change.CATALOG)
    return changes
