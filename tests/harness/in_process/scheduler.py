"""The built-in scheduler in process, on a clock that the test turns."""

import asyncio

from extender.scheduler.loop import Scheduler, SchedulerOptions
from extender.scheduler.queue import MAX_BACKOFF
from tests.harness.builders import BUILT_IN, GPU, as_stored
from tests.harness.in_process.extender import InProcessExtender


class InProcessScheduler:
    """The pods that it binds stay assumed, since no watch reports them. `plans` counts its cycles."""

    def __init__(self, *objects):
        self.extender = extender = InProcessExtender(*objects)
        self.cluster, service = extender.cluster, extender.service
        self.node_names = [each.name for each in self.cluster.nodes]
        self.plans = 0
        parts = service.cache, service.binder, service.leadership, service.metrics
        self._scheduler = Scheduler(SchedulerOptions(BUILT_IN), service.engine, extender.api, *parts)
        self._plan, self._scheduler._cycle.plan = self._scheduler._cycle.plan, self._counted_plan

    @property
    def bound(self):
        return dict(self.extender.api.bindings)

    def gpus_on(self, node):
        return int(self.cluster.assumed.requested(GPU)[self.cluster.nodes.slot_of(node)])

    def create(self, *pods):
        self.extender.add(*map(as_stored, pods))

    async def settle(self):
        """Lets any backoff pass, and runs until no pod is left to try."""
        for _ in range(2):
            self.extender.now += MAX_BACKOFF
            self._scheduler._unschedulable._next_look = 0
            async with asyncio.TaskGroup() as tasks:
                while await self._scheduler._take_a_turn(tasks):
                    pass

    def plans_after(self, change=lambda: None):
        before = self.plans
        change()
        asyncio.run(self.settle())
        return self.plans - before

    def _counted_plan(self, *arguments):
        self.plans += 1
        return self._plan(*arguments)
