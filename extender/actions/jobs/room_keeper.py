"""Keeps held room up to date, and copies it to the nodes' annotations for the tools and the next leader."""

import asyncio
import logging
import time
from functools import partial

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.pacing import in_slices, rest_after
from extender.cluster.changes import Change
from extender.kube.api import ApiError, Forbidden, NotFound
from extender.model.node_annotations.held_room import HELD_ROOM, HeldRoom
from extender.model.pod.record import Pod
from extender.placement.queueing.holding import Holder
from extender.placement.rule import Rule
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

# Expiries and the time for which a hold stays on a node pass with no event.
_IDLE_ROUND_SECONDS = 5.0
# While a round takes less than this, it runs before a pod is placed: a node that has just come free then
# goes to the job at the head of the line, and not to whichever small pod kube-scheduler tries first.
_QUICK_ROUND_SECONDS = 0.05
_WRITE_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_FORBIDDEN_SECONDS = 60.0


class RoomKeeper:
    def __init__(self, around: Surroundings, applied: tuple[Rule, ...]) -> None:
        self.holder = Holder(around.engine, applied, partial(contained, log, "cannot hold room for a job"))
        self._around = around
        self._cluster = around.engine.cluster
        self._turn = asyncio.Lock()
        self._term = around.leadership.term
        self._chosen_on: object = None
        self._endings_seen = 0
        self._round_seconds = 0.0
        self._rests_until = 0.0

    async def catch_up(self) -> None:
        cluster = self._cluster
        is_behind = cluster.holds.holding and cluster.changes[Change.POD_LEFT] != self._endings_seen
        if is_behind and self._round_seconds < _QUICK_ROUND_SECONDS:
            await self.round()

    async def round(self) -> None:
        around, cluster = self._around, self._cluster
        async with self._turn:
            if not around.is_ready or self._term != around.leadership.term:
                self._term, self._chosen_on = around.leadership.term, None
                cluster.hold_room(None)
            if not around.is_ready or around.cache.stale or cluster.clock() < self._rests_until:
                return
            if cluster.holds.holding is None:
                for record in cluster.holds.held().values():
                    around.waiting.learn_scheduler_of(record.uids[0])
            began, term, self._endings_seen = (
                time.perf_counter(),
                self._term,
                cluster.changes[Change.POD_LEFT],
            )
            line = await in_slices(cluster, around.waiting.line(self._may_hold))
            due = [job for job in line if self.holder.may_hold_at(job) <= cluster.wall_clock()]
            tick = cluster.clock() // _IDLE_ROUND_SECONDS
            chosen_on = cluster.revision, around.engine.policy, tick, [job.members for job in due]
            if chosen_on != self._chosen_on:
                chosen = await in_slices(cluster, self.holder.choose(due))
                if around.is_ready and around.leadership.term == term:
                    self._chosen_on = chosen_on
                    cluster.hold_room(chosen)
                self._round_seconds = time.perf_counter() - began
            self._rests_until = cluster.clock() + rest_after(time.perf_counter() - began)

    async def store(self, writer: AnnotationWriter) -> None:
        cluster, has_warned = self._cluster, False
        while True:
            await asyncio.sleep(_WRITE_SECONDS)
            held, stored = cluster.holds.held(), cluster.nodes.held_room
            for node in sorted(held.keys() | stored.keys()):
                is_ours = cluster.holds.holding is not None and not cluster.nodes.is_outside_pool(node)
                if not (is_ours and self._around.is_ready) or held.get(node) == stored.get(node):
                    continue
                try:
                    await writer.rewrite(node, HELD_ROOM, partial(_only, held.get(node)))
                except NotFound:
                    pass
                except Forbidden as error:
                    if not has_warned:
                        text = "may not patch nodes, so held room will not survive a restart"
                        log.warning(text, extra={"error": str(error)})
                    has_warned = True
                    await asyncio.sleep(_FORBIDDEN_SECONDS)
                    break
                except ApiError as error:
                    log.warning("cannot store held room", extra={"node": node, "error": str(error)})
                    await asyncio.sleep(_RETRY_SECONDS)

    def _may_hold(self, pod: Pod) -> bool:
        """A gang is as old as its oldest member."""
        is_old = pod.since + self._around.engine.policy.queueing.hold_after <= self._cluster.wall_clock()
        return (is_old or pod.in_gang) and self._around.waiting.is_ours(pod)


def _only(record: HeldRoom | None, kept: object) -> list[HeldRoom]:
    return [record] if record else []
