"""Long work lets others run, hides its what-if from them, and is not misled by what they change."""

import asyncio

import pytest

from extender.actions import pacing
from extender.server import preempting
from tests.harness.builders import GPU, WEB, app_budget, capped, gang_member, gpu_node, pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.in_process.scheduler import InProcessScheduler
from tests.harness.in_process.watching import WatchingExtender


@pytest.fixture(autouse=True)
def a_pause_after_each_step(monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_SECONDS", -1)
    monkeypatch.setattr(pacing, "_REDO_FACTOR", -1e9)


async def beside(work, meanwhile):
    """Calls `meanwhile` in each turn of the event loop that the work leaves free."""
    task, turns = asyncio.ensure_future(work), 0
    while not task.done() and turns < 100_000:
        await asyncio.sleep(0)
        meanwhile(turns := turns + 1)
    return await task, turns


def test_a_suspended_what_if_shows_the_real_state_and_is_made_again_over_what_changed():
    budget = app_budget("web", 2)
    placer = InProcessEngine(
        gpu_node("a"), budget, *(pod(name, gpus=2, node="a", labels=WEB) for name in "xy")
    )
    cluster, extra = placer.cluster, placer.engine.placed_on(placer.read(pod("extra", gpus=1)), "a")

    def seen():
        return int(cluster.assumed.requested(GPU).sum()), cluster.budgets.get("default", "web").allowed

    with cluster.what_if(without=["x"]), cluster.what_if(beside=[extra, extra]) as inner:
        inner.evict([cluster.pods["y"]])
        assert seen() == (1, 1)
        with cluster.transactions.suspended():
            assert seen() == (4, 2)
            cluster.remove_pod("x")
            placer.add(pod("z", gpus=4, node="a"), pod("extra", gpus=1, node="a"))
        assert seen() == (5, 1)
    assert seen() == (7, 2)


def crowded_extender(nodes):
    extender = WatchingExtender()
    for n in range(nodes):
        extender.api.put(gpu_node(f"n{n}"))
        extender.api.put(pod(f"rival-{n}", node=f"n{n}", labels=WEB))
    hogs = {f"n{n}": extender.api.put(pod(f"hog-{n}", gpus=8, node=f"n{n}")) for n in range(nodes)}
    victims = {name: {"Pods": [{"UID": hog["metadata"]["uid"]}]} for name, hog in hogs.items()}
    asyncio.run(extender.watch())
    return extender, {
        "Pod": pod("urgent", gpus=8, priority=9, **capped(WEB, 1)),
        "NodeNameToMetaVictims": victims,
    }


def test_preempt_lets_others_run_and_stops_at_enough_answers():
    extender, request = crowded_extender(50)
    sizes = set()

    (_, reply), turns = asyncio.run(
        beside(extender.post("preempt", request), lambda _: sizes.add(extender.cluster.assumed.size))
    )

    assert turns > 50
    assert sizes == {100}
    assert [len(each["Pods"]) for each in reply["NodeNameToMetaVictims"].values()] == [2] * 20


def test_preempt_drops_the_candidates_that_it_has_no_time_for(monkeypatch):
    monkeypatch.setattr(preempting, "VERB_SECONDS", -1)
    extender, request = crowded_extender(50)
    assert asyncio.run(extender.post("preempt", request)) == (200, {"NodeNameToMetaVictims": {}})
    assert extender.cluster.assumed.size == 100


@pytest.mark.parametrize("turn", range(2, 40, 3))
def test_a_gang_is_never_bound_into_room_that_was_taken_while_it_was_planned(turn):
    scheduler = InProcessScheduler(*(gpu_node(f"n{n}") for n in range(8)))
    taken = []

    def take_a_node(now):
        """As the bind verb would: a node that no pod holds."""
        if now == turn:
            free = (name for name in scheduler.node_names if not scheduler.gpus_on(name))
            if name := next(free, None):
                scheduler.extender.add(pod("rival", gpus=8, node=name))
                taken.append(name)

    scheduler.create(*(gang_member("train", n, 8, gpus=8) for n in range(8)))
    _, turns = asyncio.run(beside(scheduler.settle(), take_a_node))

    assert turns > 8
    assert len(scheduler.bound) == (0 if taken else 8)
    assert max(map(scheduler.gpus_on, scheduler.node_names)) == 8
    assert len(scheduler.cluster.holds.assumed) == len(scheduler.bound)


def test_a_gang_is_bound_although_the_cluster_changes_in_every_pause():
    scheduler = InProcessScheduler(*(gpu_node(f"n{n}") for n in range(8)))
    scheduler.create(*(gang_member("train", n, 8, gpus=8) for n in range(8)))

    def churn(now):
        if now < 50:
            scheduler.extender.add(pod(f"small-{now}", node="n0"))

    asyncio.run(beside(scheduler.settle(), churn))

    assert sorted(scheduler.bound.values()) == scheduler.node_names


def test_a_gang_that_loses_a_member_while_it_is_planned_binds_none():
    scheduler = InProcessScheduler(*(gpu_node(f"n{n}") for n in range(8)))
    scheduler.create(*(gang_member("train", n, 8, gpus=8) for n in range(8)))

    def delete(_):
        if scheduler.plans == 1:
            scheduler.cluster.remove_pod("train-3")

    asyncio.run(beside(scheduler.settle(), delete))

    assert (scheduler.bound, scheduler.cluster.holds.assumed) == ({}, {})
