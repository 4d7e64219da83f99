"""Preemption for shares of a card. kube-scheduler sees such a node as having room, so it evicts nobody."""

import asyncio
import logging
from typing import NamedTuple

import numpy as np

from extender.actions.evictor import CalledOff, Evictor
from extender.actions.leadership import Leadership
from extender.actions.note_writer import NoteWriter
from extender.actions.reporter import Reporter
from extender.actions.reserver import Reserver
from extender.cluster.arrays import Slots
from extender.kube.api import ApiError
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.incoming import Incoming
from extender.model.pods import Pod
from extender.model.reservations import reserve
from extender.placement import rules
from extender.placement.engine import Engine
from extender.placement.eviction_search import cheapest_eviction
from extender.placement.victims import harm_of
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

# The room is kept for this long beyond the victims' grace period.
RESERVATION_SECONDS = 120.0
MAX_PLANS = 64


class _Plan(NamedTuple):
    incoming: Incoming
    pod: Pod  # as it will be on its node
    victims: list[Pod]


class SharePreemptor:
    def __init__(
        self, engine: Engine, client: KubeClient, cache: Cache, leadership: Leadership, metrics: Metrics
    ) -> None:
        self._engine = engine
        self._evictor = Evictor(client, cache, leadership)
        self._cache = cache
        self._metrics = metrics
        self._reserver = Reserver(NoteWriter(client), engine.cluster)
        self._reporter = Reporter(client, engine.cluster, lambda _: leadership.active)
        self._plans: dict[str, _Plan] = {}
        self._new_plans: asyncio.Queue[_Plan] = asyncio.Queue()

    def node_for(self, uid: str) -> str | None:
        """Where room is being made for this pod, if it is."""
        return self._plans[uid].pod.node if uid in self._plans else self._reserver.node_reserved_for(uid)

    def consider(self, incoming: Incoming, refused: Slots) -> None:
        """For a pod with no node. `refused` are those that passed kube-scheduler's filters and not ours."""
        engine, cluster = self._engine, self._engine.cluster
        able = incoming.may_preempt and incoming.share_request and not self._cache.stale
        if not able or self.node_for(incoming.pod.uid) or len(self._plans) >= MAX_PLANS:
            return
        # A node that is already being cleared would offer the same victims twice.
        busy = cluster.nodes.slots_of([plan.pod.node for plan in self._plans.values()])
        slots = refused[cluster.nodes.cards.shared[refused] & ~np.isin(refused, busy)]

        def fits_on(slot: int) -> bool:
            return bool(engine.judge(incoming, np.array([slot]), rules.WITHOUT_VOLUMES).passing[0])

        found = cheapest_eviction(engine, incoming, slots, fits_on)
        # The Eviction API refuses to break a budget, and the victims before that one would die in vain.
        if found and not harm_of(cluster, found.victims).broken_budgets:
            with cluster.without(pod.uid for pod in found.victims):
                plan = _Plan(incoming, engine.placed_on(incoming, found.node), found.victims)
            self._plans[incoming.pod.uid] = plan
            self._new_plans.put_nowait(plan)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reporter.run())
            while True:
                tasks.create_task(self._carry_out(await self._new_plans.get()))

    async def _carry_out(self, plan: _Plan) -> None:
        pod, living = plan.pod, [victim for victim in plan.victims if not victim.terminating]
        evicted = 0
        try:
            for victim in living:
                await self._evictor.evict(victim, dry_run=True)
            grace = max((victim.grace_seconds for victim in plan.victims), default=0)
            until = self._engine.cluster.wall_clock() + grace + RESERVATION_SECONDS
            await self._reserver.reserve(pod.node, reserve(pod, until))
            if not self._would_help(plan):
                raise CalledOff("called off: the pod no longer waits, or another took part of the room")
            for victim in living:
                await self._evictor.evict(victim)
                evicted += 1
                self._metrics.preemption_victims.inc()
                self._reporter.event(victim, "Preempted", f"Preempted by pod {pod.uid} on node {pod.node}")
            self._reporter.event(
                pod, "Preempting", f"Evicted {evicted} pod(s) from {pod.node} to free a card"
            )
        except ApiError as error:
            log.warning("preemption failed", extra={"pod": pod.full_name, "error": str(error)})
            self._reporter.event(pod, "FailedPreemption", f"on {pod.node}: {error}", "Warning")
            await self._reserver.cancel(pod.node, {pod.uid})
        finally:
            del self._plans[pod.uid]

    def _would_help(self, plan: _Plan) -> bool:
        """Until the reservation was in, nothing kept others from the room that was already free."""
        engine = self._engine
        with engine.cluster.without(victim.uid for victim in plan.victims):
            refusal = engine.refusal_on(plan.incoming, plan.pod.node, rules.WITHOUT_VOLUMES)
        return refusal is None and self._reserver.node_reserved_for(plan.pod.uid) == plan.pod.node
