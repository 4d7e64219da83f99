"""Acts on a plan in the background, while the loop goes on to the next pod."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from extender.actions.binder import Binder, BindFailed
from extender.actions.preemption.preemptor import Preemptor, waiting_for_victims
from extender.actions.provisioner import provision
from extender.actions.reporter import Reporter, Waiting
from extender.kube.api import Api, ApiError
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.scheduler.intake import Intake
from extender.scheduler.queue import QueuedPod


class Assignment(NamedTuple):
    entry: QueuedPod
    placement: Placement


@dataclass
class Dispatch:
    engine: Engine
    intake: Intake
    api: Api
    binder: Binder
    preemptor: Preemptor
    reporter: Reporter
    binds_under_way: int = 0

    def report(self, entry: QueuedPod, status: Waiting) -> None:
        self.engine.cluster.nominate(entry.pod_info.pod, status.nominated_node)
        if entry.reported != status:
            entry.reported = status
            self.reporter.waiting(entry.pod_info.pod, status)

    async def bind(self, assignments: list[Assignment], may_write: Callable[[], bool]) -> None:
        """The pods are held already. None of a gang is bound until all have their volumes."""
        with self.binder.holds.keeping([entry.pod_info.pod.uid for entry, _ in assignments]):
            error = await self._provision(assignments, may_write)
            if error is None:
                await asyncio.gather(*(self._bind_one(assignment, may_write) for assignment in assignments))
                return
        for entry, _ in assignments:
            self.engine.cluster.release(entry.pod_info.pod.uid)
            self.failed(entry, str(error))

    async def preempt(self, assignments: list[Assignment], may_write: Callable[[], bool]) -> None:
        """The pods are nominated already."""
        try:
            await self.preemptor.preempt([assignment.placement for assignment in assignments], may_write)
        except ApiError as error:
            for entry, placement in assignments:
                self.failed(entry, str(error), placement.node)
            return
        for entry, placement in assignments:
            if entry.state is not None:
                entry.failures = 0
                self.intake.requeue(entry)
                message = waiting_for_victims(placement.node).message
                self.reporter.event(entry.pod_info.pod, "FailedScheduling", message, "Warning")

    async def _provision(
        self, assignments: list[Assignment], may_write: Callable[[], bool]
    ) -> BindFailed | None:
        with_claims = [placement for entry, placement in assignments if entry.pod_info.pod.footprint.claims]
        try:
            async with asyncio.TaskGroup() as tasks:
                for each in with_claims:
                    tasks.create_task(provision(self.api, self.engine, each.pod_info, each.node, may_write))
        except ExceptionGroup as errors:
            if not isinstance(first := errors.exceptions[0], BindFailed):
                raise
            return first
        return None

    async def _bind_one(self, assignment: Assignment, may_write: Callable[[], bool]) -> None:
        pod_info, node = assignment.entry.pod_info, assignment.placement.node
        # A bind that waits for one node's lock must not hold up the pods of other nodes.
        counted = assignment.placement.shares is None
        self.binds_under_way += counted
        try:
            await self.binder.bind_assumed(assignment.placement._replace(pod_info=pod_info), may_write)
        except BindFailed as error:
            # The rest of its gang is bound and idle, so keep this member's room.
            self.failed(assignment.entry, str(error), node if pod_info.gang else "")
        else:
            message = f"Successfully assigned {pod_info.pod.full_name} to {node}"
            self.reporter.event(pod_info.pod, "Scheduled", message)
        finally:
            self.binds_under_way -= counted

    def failed(self, entry: QueuedPod, message: str, nominated_node: str = "") -> None:
        if entry.state is None:
            return
        if self.intake.may_try(entry):  # otherwise its own scheduler is back, and writes its status
            self.report(entry, Waiting(message, "SchedulerError", nominated_node))
        self.intake.queue.back_off(entry)
