"""The built-in scheduler: take the next pod or gang, plan, assume, and leave the writes to the background."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from extender.actions.binder import Binder
from extender.actions.jobs.job_service import JobService
from extender.actions.leadership import Leadership
from extender.actions.pacing import in_slices
from extender.actions.preemption.nominate_and_delete import NominateAndDelete
from extender.actions.preemption.preemptor import Preemptor, waiting_for_victims
from extender.actions.reporter import Reporter, Waiting
from extender.cluster.changes import Change
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.pod.info import PodInfo
from extender.model.pod.record import scheduler_of
from extender.placement import rules
from extender.placement.cycle import Cycle
from extender.placement.decision import Decision, Placement
from extender.placement.engine import Engine
from extender.placement.steps import Steps
from extender.scheduler.assumed_disruptions import AssumedDisruptions
from extender.scheduler.dispatch import Assignment, Dispatch
from extender.scheduler.intake import Intake
from extender.scheduler.queue import QueuedPod, State
from extender.scheduler.rescue import Rescue, RescueSettings
from extender.scheduler.unschedulable import Unschedulable
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

# Beyond this the API server is the bottleneck, and deciding further ahead only makes decisions older.
MAX_BINDS_UNDER_WAY = 64
_IDLE_SECONDS = 0.05  # how often an idle loop looks for ended backoffs. A new pod wakes it at once
_VICTIMS_SECONDS = 0.05  # about how long the watch takes to show that a victim is going
_TURN_SECONDS = 0.003  # verbs and watches share the event loop, and wait while pods are tried


@dataclass(frozen=True)
class SchedulerOptions:
    name: str | None = None
    rescue: RescueSettings | None = None
    preempts: bool = True


@dataclass
class Scheduler:
    options: SchedulerOptions
    engine: Engine
    client: KubeClient
    cache: Cache
    binder: Binder
    leadership: Leadership
    metrics: Metrics
    jobs: JobService | None = None

    def __post_init__(self) -> None:
        options, engine, client, metrics = self.options, self.engine, self.client, self.metrics
        self._cluster = cluster = engine.cluster
        self._cycle = Cycle(engine, rules.BUILT_IN)
        self._disruptions = AssumedDisruptions(cluster)
        self._rescue = options.rescue and Rescue(client, options.rescue, cluster.clock)
        names = {name for name in (options.name, options.rescue and options.rescue.scheduler_name) if name}
        self._intake = Intake(engine, names, self._is_ours)
        cluster.pending.append(self._intake)
        if self.jobs:
            self.jobs.waiting.is_built_in = lambda name: name in names and self._is_ours(name)
        self._queue = self._intake.queue
        reporter = Reporter(client, cluster, lambda name: self.leadership.active and self._is_ours(name))
        preemptor = Preemptor(NominateAndDelete(client, reporter), cluster, reporter, metrics)
        self._dispatch = Dispatch(engine, self._intake, client, self.binder, preemptor, reporter)
        self._unschedulable = Unschedulable(engine, self._queue, options.preempts)
        self._circumstances: object = None
        for state in State:
            size = partial(self._queue.sizes.__getitem__, state)
            metrics.pending_pods.labels(state.value).set_function(size)
        metrics.rescuing.set_function(lambda: self._is_rescuing and self.leadership.active)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._dispatch.reporter.run())
            if self._rescue:
                tasks.create_task(self._rescue.run())
            while True:
                if await self._take_a_turn(tasks):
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
        return scheduler_name == self.options.name or self._is_rescuing

    @property
    def _is_ready(self) -> bool:
        return self.leadership.active and self.cache.synced and not self.cache.stale

    async def _take_a_turn(self, tasks: asyncio.TaskGroup) -> bool:
        """Tries pods for a few milliseconds, then lets verbs and watches run. False if there was none."""
        circumstances = self._is_ready, self.leadership.term, self._is_rescuing, self.engine.policy
        if circumstances != self._circumstances:
            self._circumstances = circumstances
            self._unschedulable.forget()
            await in_slices(self._cluster, self._intake.restart())
        self._disruptions.lapse()
        if self.jobs:
            await self.jobs.room.catch_up()
        await self._unschedulable.wake()
        until, tried = time.perf_counter() + _TURN_SECONDS, False
        while self._is_ready and self._dispatch.binds_under_way < MAX_BINDS_UNDER_WAY:
            if (tried and time.perf_counter() > until) or not (entry := self._queue.pop()):
                break
            with self.metrics.attempt_duration.time():
                await self._attempt(entry, tasks)
            tried = True
        return tried

    async def _attempt(self, entry: QueuedPod, tasks: asyncio.TaskGroup) -> None:
        if not self._intake.may_try(entry):
            self._intake.requeue(entry)
            return
        members = self._intake.companions(entry)
        if any(member.pod_info.pod.uid in self._cluster.holds.assumed for member in members):
            self._queue.back_off(entry)  # an earlier bind may yet turn out to have landed
            return
        is_nominated = entry.pod_info.pod.uid in self._cluster.holds.nominated
        if not is_nominated and (reason := self._unschedulable.join_replicas(entry)):
            self._report_refusal(entry, reason)
            return
        await self._plan_and_follow(members, tasks)

    async def _plan_and_follow(self, members: list[QueuedPod], tasks: asyncio.TaskGroup) -> None:
        entry = members[0]
        entries, may_write = {member.pod_info: member for member in members}, self._fence(entry)
        try:
            plan = await in_slices(self._cluster, self._plan(entries, may_write))
        except Exception as error:
            # Planning changes nothing, and a restart would only meet the same pod again.
            log.exception("cannot plan for a pod", extra={"pod": entry.pod_info.pod.full_name})
            self._dispatch.failed(entry, f"kube-extender failed with {type(error).__name__}; see its log")
            return
        if plan and plan.retry_at is not None:
            self._queue.retry_at(entry, self._cluster.clock() + plan.retry_at - self._cluster.wall_clock())
        elif plan:
            self._follow(plan, entries, may_write, tasks)
        elif entry.state is State.IN_FLIGHT:
            self._queue.back_off(entry)

    def _plan(
        self, entries: dict[PodInfo, QueuedPod], may_write: Callable[[], bool]
    ) -> Steps[Decision | None]:
        """None if the cluster or the pods changed meanwhile, so that the plan no longer holds."""
        cluster, held = self._cluster, []
        revision, edits = cluster.revision, [entry.edits for entry in entries.values()]
        plan = yield from self._cycle.decide(list(entries), self.options.preempts)
        if plan.needs_victims and self.jobs and (yield from self.jobs.reclaims_for(list(entries))):
            plan = yield from self._cycle.decide(list(entries), may_preempt=False)
        preempts = plan.needs_victims
        if preempts and self._overlaps_a_preemption(plan):
            return Decision([], [], cluster.wall_clock() + _VICTIMS_SECONDS)

        def hold(placement: Placement) -> None:
            # Confirming a gang takes several slices too. Held, a member cannot lose its room meanwhile.
            if not preempts:
                cluster.hold(placement.pod, placement.node)
                held.append(placement.pod.uid)

        stands = False
        try:
            confirmed = cluster.revision == revision or (yield from self._cycle.confirm(plan, hold))
            stands = confirmed and may_write() and edits == [entry.edits for entry in entries.values()]
        finally:
            for uid in () if stands else held:
                cluster.release(uid)
        return plan if stands else None

    def _overlaps_a_preemption(self, plan: Decision) -> bool:
        """Until the watch shows its victims going, they look as if they would stay, and more are chosen."""
        doomed = self._cluster.chosen_victims.for_others(plan.placements[0].pod)
        victims = (pod for each in plan.placements for pod in each.victims)
        nodes = {pod.node for pod in victims if not pod.terminating and pod.uid not in doomed}
        return any(pod.node in nodes for pod in doomed.values())

    def _report_refusal(self, entry: QueuedPod, reason: str) -> None:
        self.metrics.schedule_attempts.labels("unschedulable").inc()
        self._dispatch.report(entry, Waiting(reason))

    def _follow(
        self,
        plan: Decision,
        entries: dict[PodInfo, QueuedPod],
        may_write: Callable[[], bool],
        tasks: asyncio.TaskGroup,
    ) -> None:
        attempts = self.metrics.schedule_attempts
        if plan.refused:
            self._unschedulable.park([entries[each] for each, _ in plan.refused], plan.refused[0][1])
        for pod_info, reason in plan.refused:
            self._report_refusal(entries[pod_info], reason)
        assignments = [Assignment(entries[each.pod_info], each) for each in plan.placements]
        if not assignments:
            return
        if plan.needs_victims:
            attempts.labels("preempting").inc(len(assignments))
            self._await_victims(assignments, may_write, tasks)
            return
        attempts.labels("scheduled").inc(len(assignments))
        for entry, placement in assignments:
            self._queue.move(entry, State.IN_FLIGHT)
            self._cluster.nominate(entry.pod_info.pod, "")
            if placement.pod.uid not in self._cluster.holds.assumed:
                self._cluster.hold(placement.pod, placement.node)
        tasks.create_task(self._dispatch.bind(assignments, may_write))

    def _await_victims(
        self, assignments: list[Assignment], may_write: Callable[[], bool], tasks: asyncio.TaskGroup
    ) -> None:
        victims = [victim for each in assignments for victim in each.placement.victims]
        all_leaving = all(victim.terminating for victim in victims)
        self._cluster.chosen_victims.choose(assignments[0].placement.pod, victims)
        for entry, placement in assignments:
            self._cluster.nominate(placement.pod, placement.node)
            self._disruptions.charge(placement.victims)
            if all_leaving:
                self._dispatch.report(entry, waiting_for_victims(placement.node))
                entry.failures = 0
                self._queue.park(entry, Change)
            else:
                entry.reported = waiting_for_victims(placement.node)
                self._queue.move(entry, State.IN_FLIGHT)
        if not all_leaving:
            tasks.create_task(self._dispatch.preempt(assignments, may_write))

    def _fence(self, entry: QueuedPod) -> Callable[[], bool]:
        """The check before each write for a plan: we have led ever since, and the pod is still ours."""
        name, leadership, term = scheduler_of(entry.raw), self.leadership, self.leadership.term
        return lambda: (
            leadership.active and leadership.term == term and not self.cache.stale and self._is_ours(name)
        )
