"""Bind on a node that shares its cards: the lock, and the annotations."""

import asyncio
import copy
from datetime import UTC, datetime, timedelta

import pytest

from extender.actions.attempts import Attempts
from extender.actions.binder import Binder, BindFailed
from extender.actions.leadership import Alone
from extender.actions.node_lock import NodeLocks
from extender.kube.api import ApiError, Binding, Conflict, NoAnswer
from extender.kube.cache import FixedCache
from extender.telemetry.metrics import Metrics
from tests.harness.builders import with_uid
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.in_process.extender import LaggingApi
from tests.harness.share_builders import (
    ALLOCATED,
    LOCK,
    PHASE,
    TO_ALLOCATE,
    card,
    share_pod,
    shared_node,
    tenant,
)


class LockingApi(LaggingApi):
    def __init__(self, *objects):
        super().__init__()
        self.objects = {
            (raw["kind"], raw["metadata"]["name"]): copy.deepcopy(with_uid(raw)) for raw in objects
        }
        self.written = []  # the annotations of each bind that was sent

    @property
    def lock(self):
        return self.objects["Node", "a"]["metadata"]["annotations"].get(LOCK) or ""

    async def patch(self, kind, name, namespace, changes):
        annotations = changes["metadata"].get("annotations", {})
        self.objects[kind.name, name]["metadata"]["annotations"].update(annotations)

    async def bind(self, binding, before_sending):
        self.written.append(binding.annotations)
        await asyncio.sleep(0)
        await super().bind(binding, before_sending)


def binder_for(*objects, seconds=10):
    placer, api = InProcessEngine(*objects), LockingApi(*objects)
    placer.engine.offline = False
    api.watched = placer.add
    parts = FixedCache(), Attempts(placer.cluster.clock), Alone(), Metrics()
    return Binder(placer.engine, api, *parts, seconds), api


def bind(binder, name, node="a"):
    return binder.bind(Binding("default", name, name, node))


def locked(seconds_ago, holder):
    stamp = f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"
    return shared_node("a", annotations={LOCK: stamp + holder})


def test_bind_takes_the_lock_and_writes_all_six_annotations():
    binder, api = binder_for(shared_node("a"), share_pod("p", 4000, cores=30))

    asyncio.run(bind(binder, "p"))

    stamp, *holder = api.lock.split(",")
    assert (datetime.fromisoformat(stamp).tzinfo, holder) == (UTC, ["default", "p"])
    (written,) = api.written
    assert all(written.pop(f"hami.io/{key}-time").isdecimal() for key in ("vgpu", "bind"))
    cards = "a-0,NVIDIA,4000,30:;"
    assert written == {ALLOCATED: cards, TO_ALLOCATE: cards, PHASE: "allocating", "hami.io/vgpu-node": "a"}


@pytest.mark.parametrize(
    ("age", "holder", "is_free"),
    [
        (200, ",default,starting", False),
        (400, ",default,starting", True),
        (200, "", False),
        (400, "", True),
        (0, ",default,p", True),
        (60, ",default,deleted", True),
        (60, ",default,started", True),
        (-60, ",default,unbound", False),
        (60, ",default,unbound", True),
        (0, ",default", True),
    ],
)
def test_only_a_stale_lock_is_replaced(age, holder, is_free):
    others = share_pod("starting", 1, node="a"), tenant("started", "a-0", 1), share_pod("unbound", 1)
    binder, api = binder_for(locked(age, holder), share_pod("p", 1), *others, seconds=10 if is_free else 0.05)

    if is_free:
        asyncio.run(bind(binder, "p"))
    else:
        with pytest.raises(BindFailed, match="still being given its cards"):
            asyncio.run(bind(binder, "p"))
    assert api.lock.endswith(",p") == bool(api.bindings) == is_free


def test_the_pod_of_a_lock_is_not_looked_up_while_the_lock_is_young():
    api = LockingApi(shared_node("a", annotations={LOCK: "1970-01-01T00:00:00Z,default,deleted"}))
    ages = iter([0, 1, 5, 5])

    lock = asyncio.run(
        NodeLocks(api, lambda: next(ages)).acquire(
            "a", InProcessEngine().read(share_pod("p", 1)).pod, lambda: None
        )
    )

    assert lock == "1970-01-01T00:00:05Z,default,p"


def test_a_bind_on_another_node_overtakes_one_that_waits_for_a_lock():
    binder, api = binder_for(locked(0, ""), shared_node("b"), share_pod("p", 1), share_pod("q", 1))

    async def play():
        waiting = asyncio.create_task(bind(binder, "p"))
        await asyncio.sleep(0)
        await bind(binder, "q", "b")
        api.objects["Node", "a"] = shared_node("a")
        await waiting

    asyncio.run(play())
    assert api.bindings == [("q", "b"), ("p", "a")]


def test_after_a_failed_bind_the_next_pod_has_the_lock_and_the_card():
    binder, api = binder_for(shared_node("a"), share_pod("p", 10000), share_pod("q", 10000), seconds=2)
    api.faults = [(ApiError("denied"), False)]
    with pytest.raises(BindFailed, match="denied"):
        asyncio.run(bind(binder, "p"))

    asyncio.run(bind(binder, "q"))

    assert api.lock.endswith(",q")


@pytest.mark.parametrize("retaken", [False, True])
def test_an_abandoned_lock_is_removed_unless_another_leader_has_taken_it_for_the_same_pod(retaken):
    api, pod = LockingApi(shared_node("a")), InProcessEngine().read(share_pod("p", 1)).pod
    locks = NodeLocks(api, lambda: 1000)

    async def play():
        locks.abandon("a", await locks.acquire("a", pod, lambda: None))
        if retaken:
            await NodeLocks(api, lambda: 1020).acquire("a", pod, lambda: None)
        await locks.sweep()

    asyncio.run(play())
    assert bool(api.lock) == retaken


def test_a_pod_that_must_write_again_does_not_queue_behind_those_who_wait_for_it():
    binder, api = binder_for(shared_node("a"), share_pod("p", 1), share_pod("q", 1), seconds=2)
    api.faults = [(Conflict("the pod has changed"), False)]

    async def play():
        first, second = (asyncio.create_task(bind(binder, name)) for name in "pq")
        await first
        second.cancel()

    asyncio.run(play())
    assert api.bindings == [("p", "a")]


def test_a_write_that_may_yet_land_is_repeated_with_the_same_cards():
    binder, api = binder_for(shared_node("a", 2), share_pod("p", 4000))
    api.faults = [(NoAnswer("lost"), False)]

    async def play():
        binding = asyncio.create_task(bind(binder, "p"))
        await asyncio.sleep(0)
        api.watched(tenant("tempting", "a-1", 12000))
        await binding

    asyncio.run(play())
    assert [each[ALLOCATED] for each in api.written] == ["a-0,NVIDIA,4000,0:;"] * 2


def test_a_copy_of_a_running_pod_does_not_keep_the_originals_cards():
    original = tenant("original", "a-0", 10000)
    clone = share_pod("clone", 10000, annotations=original["metadata"]["annotations"])
    binder, api = binder_for(shared_node("a", 2), original, clone)

    asyncio.run(bind(binder, "clone"))

    assert api.written[0][ALLOCATED] == "a-1,NVIDIA,10000,0:;"


@pytest.mark.parametrize(
    "news",
    [tenant("late", "a-0", 10000), shared_node("a", [card("a-0", health=False)])],
    ids=["taken", "failed"],
)
def test_cards_that_were_lost_during_the_wait_for_the_lock_are_not_written(news):
    binder, api = binder_for(locked(-60, ",default,late"), share_pod("late", 10000), share_pod("p", 10000))

    async def play():
        binding = asyncio.create_task(bind(binder, "p"))
        await asyncio.sleep(0)
        api.watched(news)
        api.objects["Node", "a"] = shared_node("a")
        await binding

    with pytest.raises(BindFailed, match="taken or failed"):
        asyncio.run(play())
    assert api.written == []
