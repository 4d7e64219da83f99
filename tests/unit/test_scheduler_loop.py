"""The built-in scheduler's loop, in process."""

import asyncio

from extender.placement.cycle import Cycle
from extender.scheduler.loop import Scheduler, SchedulerOptions
from tests.harness.builders import node, pod
from tests.unit.bench import Bench


def test_a_fault_in_planning_one_pod_is_reported_on_it_and_stops_no_other(monkeypatch):
    bench, messages, plan, reported = Bench(node("a")), {}, Cycle.plan, asyncio.Event()

    def faulty_plan(self, members, *rest):
        if members[0].pod.name == "odd":
            raise OverflowError
        return plan(self, members, *rest)

    async def create(kind, namespace, event):
        messages[event["involvedObject"]["name"]] = event["message"]
        if len(messages) == 2:
            reported.set()

    async def patch_status(name, namespace, changes):
        bench.api.objects["Pod", name]["status"] = changes["status"]

    async def run():
        service = bench.service
        parts = service.cache, service.binder, service.leadership, service.metrics
        scheduler = Scheduler(SchedulerOptions("default-scheduler"), service.engine, bench.api, *parts)
        for raw in (pod("odd", priority=1), pod("plain")):
            bench.add(raw | {"metadata": raw["metadata"] | {"resourceVersion": "1"}, "status": {}})
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(scheduler.run())
            await reported.wait()
            running.cancel()

    monkeypatch.setattr(Cycle, "plan", faulty_plan)
    bench.api.create, bench.api.patch_status = create, patch_status
    asyncio.run(run())

    assert bench.api.bindings == [("plain", "a")]
    assert messages["odd"] == "kube-extender failed with OverflowError; see its log"
    assert bench.api.objects["Pod", "odd"]["status"]["conditions"][0]["reason"] == "SchedulerError"
