"""Puts planning ahead together: what the watch and the verbs tell it, and its rounds."""

import asyncio
import contextlib
import math
from collections.abc import Iterator
from itertools import islice

from extender.actions.attempts import Attempts
from extender.actions.jobs.gang_planner import GangPlanner
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.pacing import in_slices
from extender.actions.plan_ahead.failed_pods import FailedPods
from extender.actions.plan_ahead.hard_spread import HardSpread
from extender.actions.plan_ahead.intake import Intake
from extender.actions.plan_ahead.nominator import Nominator
from extender.actions.plan_ahead.planner import Planner
from extender.actions.plan_ahead.right_of_way import RightOfWay
from extender.actions.plan_ahead.scheduler_queue import WINDOW, QueuedPod
from extender.actions.plan_ahead.uptake import Uptake
from extender.kube.api import ApiError, Forbidden
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod

_ROUND_SECONDS = 0.1
_BATCH = WINDOW // 4  # each round first puts the whole plan into a what-if, so a long plan grows in batches
# kube-scheduler would come to the first pods sooner than a write does, unless it is held up.
_LEAD = 2
_HELD_UP_SECONDS = 0.25
# kube-scheduler clears or replaces the nomination of a pod that fails, so we keep out of its cycle.
_CYCLE_SECONDS = 1.0
# Victims can be gone before our watch shows whom their room is for.
_PREEMPTION_SECONDS = 2.0
# Spent nominations are removed a few at a time, and at most 50 a second.
_REMOVERS = 5
_REMOVER_SECONDS = 0.1
_WAKE_SECONDS = 0.5  # for our watch to show who has failed, and for kube-scheduler's to show the room
_SHUTDOWN_SECONDS = 2.0


class PlanAhead:
    def __init__(
        self,
        around: Surroundings,
        client: KubeClient,
        attempts: Attempts,
        gangs: GangPlanner,
        min_nodes: int = 0,
    ) -> None:
        self._around = around
        self._cluster = around.engine.cluster
        self._attempts = attempts
        self._gangs = gangs
        self._min_nodes = min_nodes
        self._intake = Intake(lambda pod: pod.scheduler in around.waiting.behind)
        self._planner = Planner(around.engine, self._may_plan)
        self._nominator = Nominator(client, self._cluster, around.leadership, around.start)
        self._nominator.is_wanted, self._nominator.on_failure = self._is_wanted, self._failed
        self._nominator.on_withdrawal = lambda pod: self._count(pod, "withdrawn")
        self.right_of_way = RightOfWay(around.engine, self._planner, self._nominator, around.nudge)
        self._failed_pods = FailedPods(around.engine, around.nudge)
        self._hard_spread = HardSpread()
        self._preempted_at = -math.inf
        self._uptakes: dict[str, Uptake] = {}
        self._calls_for_all: set[str] = set()  # schedulers that also ask about pods with no GPU resource
        self._seats: dict[str, Pod] = {}  # of gangs that are starting
        self._term: int | None = None
        self._policy = around.engine.policy
        self._wake = asyncio.Event()
        self._cluster.pending.append(self)
        around.nominated_nodes = self._nominator.nodes
        around.metrics.plan_ahead_paused.set_function(self._is_paused)

    def saw(self, raw: Json) -> None:
        pod = self._cluster.pods[uid := str(PODS.key(raw["metadata"]))]
        was_asked_about = bool(self._attempts.get(uid) or self._cluster.placed(uid))
        if self._intake.saw(pod, raw, was_asked_about):
            self._wake_if_short(pod.scheduler)
        if pod.scheduler in self._around.waiting.behind:
            self._failed_pods.saw(pod, raw)
            self._hard_spread.saw(pod, raw, self._around.engine.policy)
            if self._term is not None:
                self._nominator.notice(pod)

    def knows_nomination(self, pod: Pod) -> bool:
        return self._nominator.is_ours(pod)

    def left(self, uid: str) -> None:
        self._intake.left(uid)
        self._planner.drop(uid)
        self._nominator.left(uid)
        self._failed_pods.left(uid)
        self._hard_spread.left(uid)

    def asked(self, pod_info: PodInfo, names: list[str]) -> str | None:
        """kube-scheduler has come to the pod. Gives its node, or None for the ordinary path."""
        pod = pod_info.pod
        if pod.scheduler not in self._around.waiting.behind:
            return None
        uptake, queue = self._uptake_of(pod.scheduler), self._intake.queues[pod.scheduler]
        uptake.heard()
        if not _has_gpu_resource(pod_info) and pod.uid in self._cluster.pods:
            self._calls_for_all.add(pod.scheduler)
        if queued := queue.get(pod.uid):
            for passed_over in queue.take(queued):
                queue.remove(passed_over.pod.uid)
                self._planner.drop(passed_over.pod.uid)
        choice, planned = self._planner.choices.get(pod.uid), self._planner.drop(pod.uid)
        if self._seats.pop(pod.uid, None) or planned:
            uptake.progressed()
        node = planned.node if planned and planned.node in names else None
        suits = node and not self._around.engine.refusal_on(pod_info, node)
        if (sent := self._nominator.sent.get(pod.uid)) and not sent.was_judged:
            sent.was_judged, sent.not_before = True, self._cluster.clock() + _CYCLE_SECONDS
            followed = names == [sent.pod.node] and (suits or not planned)
            self._count(pod, "late" if not pod.nominated_node else "followed" if followed else "declined")
        self._wake_if_short(pod.scheduler)
        return self._chosen(pod_info, choice.why) if suits and choice else self.fit_in(pod_info, names)

    def fit_in(self, pod_info: PodInfo, names: list[str]) -> str | None:
        is_ours = pod_info.pod.scheduler in self._around.waiting.behind
        return self._chosen(
            pod_info, self._planner.fit_in(pod_info, names) if is_ours and len(names) > 1 else None
        )

    def _chosen(self, pod_info: PodInfo, why: Rationale | None) -> str | None:
        if why and (attempt := self._attempts.get(pod_info.pod.uid)):
            attempt.why = why
        return why.node if why else None

    def preempts(self, pod_info: PodInfo) -> None:
        self._preempted_at = self._cluster.clock()
        if self._nominator.is_ours(pod_info.pod):
            self._nominator.disown(pod_info.pod)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_REMOVERS):
                tasks.create_task(self._remove_spent())
            tasks.create_task(self._wake_failed_pods())
            while True:
                self._wake.clear()
                if self.round():
                    await asyncio.sleep(0)
                    continue
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await self._wake.wait()

    async def withdraw_all(self) -> None:
        """When the process stops, in case no other replica takes over."""
        await self._nominator.withdraw_now(self._nominator.sent.values(), _SHUTDOWN_SECONDS)

    def round(self) -> bool:
        """Whether there is more to plan at once."""
        self._follow_leadership()
        self.right_of_way.expire()
        heads = {name: queue.head() for name, queue in self._intake.queues.items() if self._plans_for(name)}
        queued = {each.pod.uid for head in heads.values() for each in head}
        policy, self._policy = self._policy, self._around.engine.policy
        for uid in self._planner.choices.keys() - (queued if policy is self._policy else set()):
            self._planner.drop(uid)
        lines = list(filter(None, map(self._planner.unplanned, heads.values())))
        has_more = bool(lines or self._planner.is_due()) and self._planner.extend(lines)
        self._seats = {pod.uid: pod for pod in islice(self._gang_seats(), WINDOW)}
        if self._may_nominate():
            for placed in filter(self._is_wanted, (*self._seats.values(), *self._worth_a_write(heads))):
                self._nominator.nominate(placed)
        self._nominator.withdraw_unwanted()
        busy = {pod.scheduler for pod in (*self._cluster.holds.queued.values(), *self._seats.values())}
        for name in self._around.waiting.behind:
            if name in busy:
                self._uptake_of(name).check_progress()
            else:
                self._uptake_of(name).progressed()
        return has_more

    def _follow_leadership(self) -> None:
        term = self._around.leadership.term if self._around.is_ready else None
        if term == self._term:
            return
        self._term = term
        self._nominator.forget()
        self._uptakes.clear()
        for uid in list(self._planner.choices):
            self._planner.drop(uid)
        for pod in self._cluster.pods.values() if term is not None else ():
            if pod.nominated_node and pod.scheduler in self._around.waiting.behind:
                self._nominator.notice(pod)

    def _plans_for(self, scheduler: str) -> bool:
        around = self._around
        is_on = around.is_ready and not around.cache.stale and around.engine.policy.enforcement == "active"
        return is_on and not (self._uptake_of(scheduler).is_paused or around.waiting.is_built_in(scheduler))

    def _may_nominate(self) -> bool:
        is_preempting = self._cluster.clock() - self._preempted_at < _PREEMPTION_SECONDS
        return not is_preempting and len(self._cluster.nodes.all_slots()) >= self._min_nodes

    def _may_plan(self, pod_info: PodInfo) -> bool:
        """With `managedResources`, a pod that asks for none of them is meant to be placed without us."""
        is_ours = _has_gpu_resource(pod_info) or pod_info.pod.scheduler in self._calls_for_all
        return is_ours and (not self._gangs.governs(pod_info) or self._gangs.goes_singly(pod_info))

    def _gang_seats(self) -> Iterator[Pod]:
        for state in self._gangs.states.values():
            if (plan := state.plan) and plan.is_open and not plan.victims:
                waiting = (each.pod for each in plan.seats if each.pod_info.pod.uid not in plan.passed)
                yield from (pod for pod in waiting if self._plans_for(pod.scheduler))

    def _worth_a_write(self, heads: dict[str, list[QueuedPod]]) -> Iterator[Pod]:
        held_up_since = self._cluster.clock() - _HELD_UP_SECONDS
        for head in heads.values():
            for position, each in enumerate(head):
                choice = self._planner.choices.get(each.pod.uid)
                if choice and (position >= _LEAD or choice.made_at < held_up_since):
                    yield self._cluster.holds.queued[each.pod.uid]

    def _is_wanted(self, placed: Pod) -> bool:
        planned = self._cluster.holds.queued.get(placed.uid) or self._seats.get(placed.uid)
        return planned is not None and planned.node == placed.node and not self._hard_spread.counts(placed)

    def _wake_if_short(self, scheduler: str) -> None:
        planned, waiting = len(self._planner.choices), len(self._intake.queues[scheduler])
        if min(waiting, WINDOW) - planned >= min(_BATCH, planned // 2 + 1):
            self._wake.set()

    def _is_paused(self) -> bool:
        """A pause that has run out does not count while no pod is queued, however long that lasts."""
        paused = ((name, each) for name, each in self._uptakes.items() if each.is_paused)
        return any(self._intake.queues[name] or not each.may_resume for name, each in paused)

    def _uptake_of(self, scheduler: str) -> Uptake:
        if scheduler not in self._uptakes:
            self._uptakes[scheduler] = Uptake(scheduler, self._cluster.clock)
        return self._uptakes[scheduler]

    def _count(self, pod: Pod, outcome: str) -> None:
        self._around.metrics.nominations.labels(outcome).inc()
        if outcome != "withdrawn":  # which says nothing about kube-scheduler
            self._uptake_of(pod.scheduler).record(followed=outcome == "followed")

    def _failed(self, pod: Pod, error: ApiError) -> None:
        self._count(pod, "failed")
        if isinstance(error, Forbidden):
            self._uptake_of(pod.scheduler).pause(f"the right to patch pods/status is missing: {error}")

    async def _wake_failed_pods(self) -> None:
        while True:
            nodes, self._nominator.released = self._nominator.released, set()
            await asyncio.sleep(_WAKE_SECONDS)
            if nodes:
                await in_slices(self._cluster, self._failed_pods.wake_for(nodes))

    async def _remove_spent(self) -> None:
        while True:
            was_one = await self._nominator.remove_one_spent()
            await asyncio.sleep(_REMOVER_SECONDS if was_one else 1)


def _has_gpu_resource(pod_info: PodInfo) -> bool:
    """A claim's cards count among its GPUs too."""
    return pod_info.gpus_at_once > 0 and not pod_info.pod.resource_claims
