"""Preemption for shares of a card. kube-scheduler sees such a node as having room, so it evicts nobody."""

import asyncio
import logging
from itertools import filterfalse
from typing import NamedTuple

from cachetools import TTLCache

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.evictor import CalledOff, Evictor
from extender.actions.leadership import Leadership
from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.actions.reporter import Reporter
from extender.actions.reserver import Reserver
from extender.cluster.arrays import Slots
from extender.kube.api import ApiError
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.node_annotations.reservations import reserve
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.engine import Engine
from extender.placement.preemption.eviction_search import cheapest_eviction
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.preemption.victims import harm_of
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

# The room is kept for this long beyond the victims' grace period.
RESERVATION_SECONDS = 120.0
MAX_PLANS = 64
# A grace period can be of any length. After this, the pod may plan again.
_MAX_GRACE_SECONDS = 24 * 3600
# A victim that the API server would not evict, as when a webhook guards it, is passed over for this long.
# That is kube-scheduler's longest wait before it retries a pod, and a little more.
_REFUSED_SECONDS = 360.0
_MAX_REFUSED = 10_000
_MAX_TRIES = 8


class _Plan(NamedTuple):
    pod_info: PodInfo
    pod: Pod  # as it will be on its node
    victims: list[Pod]
    nodes: list[str]  # those to choose from again if a victim is refused
    tries_left: int


class SharePreemptor:
    def __init__(
        self, engine: Engine, client: KubeClient, cache: Cache, leadership: Leadership, metrics: Metrics
    ) -> None:
        self._engine = engine
        self._evictor = Evictor(client, cache, leadership)
        self._cache = cache
        self._metrics = metrics
        self._reserver = Reserver(AnnotationWriter(client), engine.cluster)
        self._reporter = Reporter(client, engine.cluster, lambda _: leadership.active)
        self._plans: dict[str, _Plan] = {}
        self._refused = TTLCache[str, bool](_MAX_REFUSED, _REFUSED_SECONDS, engine.cluster.clock)
        self._new_plans: asyncio.Queue[_Plan] = asyncio.Queue()

    def node_for(self, uid: str) -> str | None:
        """Where room is being made for this pod, if it is."""
        return self._plans[uid].pod.node if uid in self._plans else self._reserver.node_reserved_for(uid)

    async def consider(self, pod_info: PodInfo, refused: Slots) -> None:
        """For a pod with no node. `refused` are those that passed kube-scheduler's filters and not ours."""
        nodes = self._engine.cluster.nodes
        if pod_info.may_preempt and pod_info.share_request:
            shared = [nodes.names[slot] for slot in refused[nodes.cards.shared[refused]].tolist()]
            await self._plan(pod_info, shared, _MAX_TRIES)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reporter.run())
            while True:
                tasks.create_task(self._see_through(await self._new_plans.get()))

    async def _plan(self, pod_info: PodInfo, nodes: list[str], tries: int) -> None:
        engine, cluster = self._engine, self._engine.cluster

        def may_plan() -> bool:
            return not (self._cache.stale or self.node_for(pod_info.pod.uid) or len(self._plans) >= MAX_PLANS)

        def busy() -> set[str]:
            """A node that is already being cleared would offer the same victims twice."""
            return {plan.pod.node for plan in self._plans.values()}

        def fits_on(node: str) -> bool:
            return engine.refusal_on(pod_info, node, rules.WITHOUT_VOLUMES) is None

        if not may_plan():
            return
        slots = cluster.nodes.slots_of(list(filterfalse(busy().__contains__, nodes)))
        search = cheapest_eviction(
            VictimPolicy(cluster, pod_info.pod.priority, self._may_evict), pod_info.pod, slots, fits_on
        )
        found = await in_slices(cluster, search, VERB_SECONDS)
        # The Eviction API refuses to break a budget, and the victims before that one would die in vain.
        if not found or harm_of(cluster, found.victims).broken_budgets:
            return
        if may_plan() and found.node not in busy():
            with cluster.what_if(without=[pod.uid for pod in found.victims]):
                plan = _Plan(
                    pod_info, engine.placed_on(pod_info, found.node), found.victims, nodes, tries - 1
                )
            self._plans[pod_info.pod.uid] = plan
            self._new_plans.put_nowait(plan)

    def _may_evict(self, pod: Pod) -> bool:
        """Whether the Eviction API might agree. It refuses a pod under two budgets, whatever they allow."""
        if pod.terminating:
            return True
        budgets = self._engine.cluster.budgets
        spent = any(budget.allowed < 1 for budget in budgets.charged_for(pod))
        return not (spent or len(budgets.selecting(pod)) > 1 or pod.uid in self._refused)

    async def _see_through(self, plan: _Plan) -> None:
        pod = plan.pod
        try:
            try:
                await self._carry_out(plan)
            except ApiError as error:
                log.warning("preemption failed", extra={"pod": pod.full_name, "error": str(error)})
                self._reporter.event(pod, "FailedPreemption", f"on {pod.node}: {error}", "Warning")
                await self._reserver.cancel(pod.node, {pod.uid})
            finally:
                del self._plans[pod.uid]
            # Nothing would make kube-scheduler ask about the pod again, so we try others ourselves.
            if plan.tries_left and any(victim.uid in self._refused for victim in plan.victims):
                await self._plan(plan.pod_info, plan.nodes, plan.tries_left)
        except Exception:
            # A restart would only meet the same pods again.
            log.exception("cannot preempt for a pod", extra={"pod": pod.full_name})

    async def _carry_out(self, plan: _Plan) -> None:
        pod, living = plan.pod, [victim for victim in plan.victims if not victim.terminating]
        for victim in living:
            await self._evict(victim, dry_run=True)
        grace = min(max(victim.grace_seconds for victim in plan.victims), _MAX_GRACE_SECONDS)
        until = self._engine.cluster.wall_clock() + grace + RESERVATION_SECONDS
        await self._reserver.reserve(pod.node, reserve(pod, until))
        if not self._would_help(plan):
            raise CalledOff("called off: the pod no longer waits, or another took part of the room")
        for victim in living:
            await self._evict(victim)
            self._metrics.preemption_victims.inc()
            self._reporter.event(victim, "Preempted", f"Preempted by pod {pod.uid} on node {pod.node}")
        self._reporter.event(
            pod, "Preempting", f"Evicted {len(living)} pod(s) from {pod.node} to free a card"
        )

    async def _evict(self, victim: Pod, dry_run: bool = False) -> None:
        self._evictor.check()
        try:
            await self._evictor.evict(victim, dry_run)
        except ApiError:
            self._refused[victim.uid] = True
            raise

    def _would_help(self, plan: _Plan) -> bool:
        """Until the reservation was in, nothing kept others from the room that was already free."""
        engine = self._engine
        with engine.cluster.what_if(without=[victim.uid for victim in plan.victims]):
            refusal = engine.refusal_on(plan.pod_info, plan.pod.node, rules.WITHOUT_VOLUMES)
        return refusal is None and self._reserver.node_reserved_for(plan.pod.uid) == plan.pod.node
