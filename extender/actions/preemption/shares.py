"""Preemption for shares of a card. kube-scheduler sees such a node as having room, so it evicts nobody."""

import asyncio
import logging
from itertools import filterfalse
from typing import NamedTuple

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.evictor import Evictor
from extender.actions.leadership import Leadership
from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.actions.preemption.preemptor import FOR_A_SHARE, Preemptor
from extender.actions.preemption.reserve_and_evict import ReserveAndEvict
from extender.actions.reporter import Reporter
from extender.actions.reserver import Reserver
from extender.cluster.arrays import Slots
from extender.kube.api import ApiError
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.pod.info import PodInfo
from extender.placement import rules
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.preemption.eviction_search import cheapest_eviction
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.preemption.victims import harm_of
from extender.telemetry.logs import contained
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

MAX_PLANS = 64  # under way at once
_MAX_TRIES = 8  # plans for one pod, while the API server keeps refusing a victim


class _Preemption(NamedTuple):
    placement: Placement
    nodes: list[str]  # those to choose from again if a victim is refused
    tries_left: int


class SharePreemptor:
    def __init__(
        self, engine: Engine, client: KubeClient, cache: Cache, leadership: Leadership, metrics: Metrics
    ) -> None:
        self._engine = engine
        self._cluster = cluster = engine.cluster
        self._cache = cache
        reserver = Reserver(AnnotationWriter(client), cluster)
        self._means = ReserveAndEvict(engine, Evictor(client, cache, leadership), reserver)
        self._reporter = Reporter(client, cluster, lambda _: leadership.active)
        self._preemptor = Preemptor(self._means, cluster, self._reporter, metrics)
        self._new_plans: asyncio.Queue[_Preemption] = asyncio.Queue()

    async def consider(self, pod_info: PodInfo, refused: Slots) -> None:
        """For a pod with no node. `refused` are those that passed kube-scheduler's filters and not ours."""
        nodes = self._cluster.nodes
        if pod_info.may_preempt and pod_info.share_request:
            shared = [nodes.names[slot] for slot in refused[nodes.cards.shared[refused]].tolist()]
            await self._plan(pod_info, shared, _MAX_TRIES)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reporter.run())
            while True:
                tasks.create_task(self._see_through(await self._new_plans.get()))

    async def _plan(self, pod_info: PodInfo, nodes: list[str], tries: int) -> None:
        engine, cluster, holds = self._engine, self._cluster, self._cluster.holds

        def may_plan() -> bool:
            has_room = holds.nodes_reserved_for(pod_info.pod.uid)
            return not (self._cache.stale or has_room or len(holds.reserving) >= MAX_PLANS)

        def busy() -> set[str]:
            """A node that is already being cleared would offer the same victims twice."""
            return {pod.node for pod in holds.reserving.values()}

        def fits_on(node: str) -> bool:
            return engine.refusal_on(pod_info, node, rules.WITHOUT_VOLUMES) is None

        if not may_plan():
            return
        slots = cluster.nodes.slots_of(list(filterfalse(busy().__contains__, nodes)))
        policy = VictimPolicy.by_priority(engine, pod_info.pod, self._means.may_evict_safely)
        search = cheapest_eviction(policy, pod_info.pod, slots, fits_on)
        found = await in_slices(cluster, search, VERB_SECONDS)
        # The Eviction API refuses to break a budget, and the victims before that one would die in vain.
        if not found or harm_of(cluster, found.victims).broken_budgets:
            return
        if engine.policy.eviction.dry_run:
            victims = [pod.full_name for pod in found.victims]
            log.info("would evict", extra={"job": pod_info.pod.full_name, "victims": victims})
        elif may_plan() and found.node not in busy():
            with cluster.what_if(without=[pod.uid for pod in found.victims]):
                placed = engine.placed_on(pod_info, found.node)
            cluster.begin_reserving(placed)
            cluster.chosen_victims.choose(placed, found.victims)
            placement = Placement(pod_info, *found, placed.shares)
            self._new_plans.put_nowait(_Preemption(placement, nodes, tries - 1))

    async def _see_through(self, plan: _Preemption) -> None:
        placement = plan.placement
        with contained(log, "cannot preempt for a pod", placement.pod):
            await self._carry_out(placement)
            # Nothing would make kube-scheduler ask about the pod again, so we try others ourselves.
            if plan.tries_left and any(victim.uid in self._means.refused for victim in placement.victims):
                await self._plan(placement.pod_info, plan.nodes, plan.tries_left)

    async def _carry_out(self, placement: Placement) -> None:
        pod, living = placement.pod, sum(not victim.terminating for victim in placement.victims)
        try:
            await self._preemptor.preempt(
                [placement], lambda: not self._engine.for_verbs.switched_off, FOR_A_SHARE
            )
        except ApiError as error:
            log.warning("preemption failed", extra={"pod": pod.full_name, "error": str(error)})
            self._reporter.event(pod, "FailedPreemption", f"on {pod.node}: {error}", "Warning")
        else:
            self._reporter.event(pod, "Preempting", f"Evicted {living} pod(s) from {pod.node} to free a card")
        finally:
            self._cluster.end_reserving(pod.uid)
