"""Acts on a plan in the background, while the loop goes on to the next pod."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from extender.actions.binder import Binder, BindFailed
from extender.actions.preemptor import Preemptor, waiting_for_victims
from extender.actions.provisioner import provision
from extender.actions.reporter import Reporter, Waiting
from extender.kube.api import Api, ApiError
from extender.placement.cycle import Placement
from extender.placement.engine import Engine
from extender.scheduler.intake import Intake
from extender.scheduler.queue import Entry


class Move(NamedTuple):
    entry: Entry
    placement: Placement


class Dispatch:
    def __init__(
        self,
        engine: Engine,
        intake: Intake,
        api: Api,
        binder: Binder,
        preemptor: Preemptor,
        reporter: Reporter,
    ) -> None:
        self.binds_under_way = 0
        self._engine = engine
        self._intake = intake
        self._api = api
        self._binder = binder
        self._preemptor = preemptor
        self._reporter = reporter

    def report(self, entry: Entry, status: Waiting) -> None:
        self._engine.cluster.nominate(entry.incoming.pod, status.nominated_node)
        if self._intake.is_news(entry, status):
            self._reporter.waiting(entry.incoming.pod, status)

    async def bind(self, moves: list[Move], may_write: Callable[[], bool]) -> None:
        """The pods are held already. None of a gang is bound until all have their volumes."""
        with self._binder.holds.keeping([move.entry.incoming.pod.uid for move in moves]):
            error = await self._provision(moves, may_write)
            if error is None:
                await asyncio.gather(*(self._bind_one(move, may_write) for move in moves))
                return
        for move in moves:
            self._engine.cluster.release(move.entry.incoming.pod.uid)
            self.failed(move.entry, str(error))

    async def preempt(self, moves: list[Move], may_write: Callable[[], bool]) -> None:
        """The pods are nominated already."""
        try:
            await self._preemptor.preempt([move.placement for move in moves], may_write)
        except ApiError as error:
            for move in moves:
                self.failed(move.entry, str(error), move.placement.node)
            return
        for entry, placement in moves:
            if entry.state is not None:
                entry.failures = 0
                self._intake.requeue(entry)
                self._reporter.event(
                    entry.incoming.pod,
                    "FailedScheduling",
                    waiting_for_victims(placement.node).message,
                    "Warning",
                )

    async def _provision(self, moves: list[Move], may_write: Callable[[], bool]) -> BindFailed | None:
        with_claims = [move.placement for move in moves if move.entry.incoming.pod.footprint.claims]
        try:
            async with asyncio.TaskGroup() as tasks:
                for each in with_claims:
                    tasks.create_task(provision(self._api, self._engine, each.incoming, each.node, may_write))
        except ExceptionGroup as errors:
            if not isinstance(first := errors.exceptions[0], BindFailed):
                raise
            return first
        return None

    async def _bind_one(self, move: Move, may_write: Callable[[], bool]) -> None:
        incoming, node = move.entry.incoming, move.placement.node
        # A bind that waits for one node's lock must not hold up the pods of other nodes.
        counted = move.placement.shares is None
        self.binds_under_way += counted
        try:
            await self._binder.bind_assumed(incoming, node, may_write)
        except BindFailed as error:
            # The rest of its gang is bound and idle, so keep this member's room.
            self.failed(move.entry, str(error), node if incoming.gang else "")
        else:
            self._reporter.event(
                incoming.pod, "Scheduled", f"Successfully assigned {incoming.pod.full_name} to {node}"
            )
        finally:
            self.binds_under_way -= counted

    def failed(self, entry: Entry, message: str, nominated_node: str = "") -> None:
        if entry.state is None:
            return
        if self._intake.may_try(entry):  # or else its own scheduler is back, and speaks for it
            self.report(entry, Waiting(message, "SchedulerError", nominated_node))
        self._intake.queue.back_off(entry)
