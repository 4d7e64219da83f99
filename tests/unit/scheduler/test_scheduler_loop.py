"""The built-in scheduler's loop, in process."""

import asyncio

import pytest

from extender.placement.cycle import Cycle
from extender.scheduler.assumed_disruptions import ASSUMED_SECONDS, AssumedDisruptions
from extender.scheduler.loop import Scheduler, SchedulerOptions
from tests.harness.builders import WEB, app_budget, as_stored, filling, gpu_node, node, pod
from tests.harness.in_process.extender import InProcessExtender


async def schedule_until(done, extender, *pods):
    service = extender.service
    parts = service.cache, service.binder, service.leadership, service.metrics
    scheduler = Scheduler(SchedulerOptions("default-scheduler"), service.engine, extender.api, *parts)
    for raw in pods:
        extender.add(as_stored(raw))
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(scheduler.run())
        await done.wait()
        running.cancel()


def guarded_extender(allowed):
    """Three full nodes. The pods on two of them are the cheaper victims, and share a budget."""
    web = [pod(f"web-{name}", gpus=8, node=name, labels=WEB) for name in "ab"]
    return InProcessExtender(
        *map(gpu_node, "abc"), *web, pod("batch", gpus=8, node="c", priority=1), app_budget("web", allowed)
    )


def test_a_fault_in_planning_one_pod_is_reported_on_it_and_stops_no_other(monkeypatch):
    extender, messages, plan, reported = InProcessExtender(node("a")), {}, Cycle.plan, asyncio.Event()

    def faulty_plan(self, members, *rest):
        if members[0].pod.name == "odd":
            raise OverflowError
        return plan(self, members, *rest)

    async def create(kind, namespace, event):
        messages[event["involvedObject"]["name"]] = event["message"]
        if len(messages) == 2:
            reported.set()

    async def patch_status(name, namespace, changes):
        extender.api.objects["Pod", name]["status"] = changes["status"]

    monkeypatch.setattr(Cycle, "plan", faulty_plan)
    extender.api.create, extender.api.patch_status = create, patch_status
    asyncio.run(schedule_until(reported, extender, pod("odd", priority=1), pod("plain")))

    assert extender.api.bindings == [("plain", "a")]
    assert messages["odd"] == "kube-extender failed with OverflowError; see its log"
    assert extender.api.objects["Pod", "odd"]["status"]["conditions"][0]["reason"] == "SchedulerError"


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [(8, ["web-a", "batch"]), (4, ["web-a", "web-a"])],
    ids=["a victim each", "one victim makes room for both"],
)
def test_two_preemptions_do_not_spend_one_allowance_twice(gpus, expected):
    extender, deleted, both = guarded_extender(allowed=1), [], asyncio.Event()

    async def delete_pod(name, *_):
        deleted.append(name)
        if len(deleted) == 2:
            both.set()

    async def ignore(*_):
        pass

    extender.api.delete_pod, extender.api.create, extender.api.patch_status = delete_pod, ignore, ignore
    asyncio.run(schedule_until(both, extender, *(pod(name, gpus=gpus, priority=9) for name in ("p", "q"))))

    assert deleted == expected


def test_a_second_preemption_on_a_node_waits_until_the_first_victim_is_seen_going():
    extender, deleted, both = InProcessExtender(gpu_node("a"), *filling("a")), [], asyncio.Event()

    async def delete_pod(name, *_):
        deleted.append(name)
        await asyncio.sleep(0.01)  # the watch is behind
        extender.cluster.remove_pod(name)
        extender.now += 1
        if len(set(deleted)) >= 2:
            both.set()

    async def ignore(*_):
        pass

    extender.api.delete_pod, extender.api.create, extender.api.patch_status = delete_pod, ignore, ignore
    asyncio.run(schedule_until(both, extender, *(pod(name, gpus=1, priority=9) for name in ("p", "q"))))

    assert len(deleted) == 2


@pytest.mark.parametrize(("reported", "in_the_end"), [(None, 2), (0, 0)])
def test_an_assumed_disruption_lapses_unless_the_budget_has_reported_since(reported, in_the_end):
    extender = guarded_extender(allowed=2)
    disruptions = AssumedDisruptions(extender.cluster)

    def allowed_at(now):
        extender.now = now
        disruptions.lapse()
        return extender.cluster.budgets.get("default", "web").allowed

    for name in ("web-a", "web-b"):
        disruptions.charge([extender.cluster.pods[name]])
    assert allowed_at(ASSUMED_SECONDS - 1) == 0
    if reported is not None:
        extender.add(app_budget("web", reported))
    assert allowed_at(ASSUMED_SECONDS) == in_the_end
