"""What is nominated, and when it is taken back."""

import random
import time

import pytest

from extender.actions.plan_ahead.scheduler_queue import WINDOW
from tests.e2e.jobs.support import BEHIND
from tests.e2e.plan_ahead.support import FLAGS, SETTLE_SECONDS, trainers
from tests.harness.builders import HOSTNAME, REQUIRED, gpu_node, gpu_nodes, pod
from tests.harness.waiting import wait_until

NODES = [f"gpu-{n:02}" for n in range(50)]


def test_a_burst_follows_its_nominations_and_is_packed_as_without_them(start):
    sizes = random.Random(1).choices((1, 1, 1, 2, 4, 8), k=WINDOW + 40)
    pods = [pod(f"p-{n:03}", gpus=gpus, cpu=gpus) for n, gpus in enumerate(sizes)]
    used = {}
    for flags in (BEHIND, FLAGS):
        cluster = start(*gpu_nodes(NODES), flags=flags)
        cluster.start_ready_scheduler()
        with cluster.scheduler_held_up():
            cluster.queue(*pods)
            nominated = cluster.wait_nominated(WINDOW if flags == FLAGS else 0)
        placements = cluster.wait_all_bound(len(pods))
        used[flags] = len(set(placements.values()))
        assert nominated.items() <= placements.items()
        assert cluster.outcomes("followed") >= len(nominated)
        for name in ("p-001", pods[-1]["metadata"]["name"]):
            why = cluster.api.decision(name)
            assert (why["node"], why["how"], why["fitting"] + why.get("refused", 0)) == (
                placements[name],
                "best",
                len(NODES),
            )
        cluster.wait_nominated(0)
        cluster.extender.process.kill()
        cluster.tidy()

    assert used[FLAGS] == used[BEHIND] == -(-sum(sizes) // 8)


def test_only_the_head_of_the_queue_is_nominated_and_only_what_fits(start):
    cluster = start(*gpu_nodes(NODES))
    others = [pod("too-large", gpus=9), pod("not-ours", gpus=1, schedulerName="another")]
    gated = pod("gated", gpus=1, schedulingGates=[{"name": "example.com/gate"}])

    cluster.queue(*others, gated, *trainers(WINDOW + 10))

    cluster.wait_nominated(WINDOW - 1)
    time.sleep(SETTLE_SECONDS)
    assert sorted(cluster.api.nominations()) == [f"p-{n:03}" for n in range(WINDOW - 1)]


def test_no_more_is_nominated_than_there_is_room_for(start):
    cluster = start(gpu_node("only"))

    cluster.queue(*trainers(6, gpus=2))

    cluster.wait_nominated(4)
    time.sleep(SETTLE_SECONDS)
    assert sorted(cluster.api.nominations()) == ["p-000", "p-001", "p-002", "p-003"]


@pytest.mark.parametrize("change", ["cordoned", "taken"])
def test_a_nomination_moves_when_its_node_no_longer_suits(start, change):
    cluster = start(*gpu_nodes("ab"))
    cluster.queue(pod("p", gpus=4))
    first = cluster.wait_nominated(1)["p"]

    if change == "cordoned":
        cluster.api.patch("Node", first, {"spec": {"unschedulable": True}}, namespace=None)
    else:
        cluster.api.create(pod("squatter", gpus=6, node=first))

    (other,) = {"a", "b"} - {first}
    wait_until(lambda: cluster.api.nominations() == {"p": other}, "the nomination to move")


@pytest.mark.parametrize("ending", ["shadow", "passThrough", "SIGTERM", "SIGKILL", "no calls"])
def test_nominations_are_withdrawn(start, ending):
    cluster = start(*gpu_nodes("ab"), pod("preemptor", gpus=1, schedulingGates=[{"name": "example.com/g"}]))
    cluster.api.patch("Pod", "preemptor", {"status": {"nominatedNodeName": "b"}}, subresource="status")
    cluster.queue(*trainers(4))
    cluster.wait_nominated(5)

    if ending == "SIGTERM":
        cluster.extender.process.stop()
    elif ending == "SIGKILL":
        cluster.extender.process.kill()
        cluster.extender.write_policy({"enforcement": "shadow"})  # or it would make them again
        cluster.extender.start()
    elif ending != "no calls":
        cluster.extender.write_policy({"enforcement": ending})

    assert cluster.wait_nominated(1) == {"preemptor": "b"}
    assert ("kube-scheduler is not calling" in cluster.log()) == (ending == "no calls")


def test_a_nomination_that_the_watch_has_not_shown_is_not_overwritten(start):
    cluster = start(gpu_node("a"), gpu_node("b", unschedulable=True))
    cluster.proxy.faults.write_delay = 60
    cluster.queue(pod("p", gpus=1))
    wait_until(lambda: cluster.proxy.seen["write", "pods/status"], "our write to be under way")

    cluster.api.patch("Pod", "p", {"status": {"nominatedNodeName": "b"}}, subresource="status")
    cluster.proxy.faults.write_delay = 0

    wait_until(lambda: cluster.extender.metric("api_requests_total", code="409"), "our write to conflict")
    time.sleep(SETTLE_SECONDS)
    assert cluster.api.nominations() == {"p": "b"}


def test_it_stops_and_says_so_when_nominations_are_not_followed(start):
    # Packing prefers these nodes, and only kube-scheduler knows that its profile rules them out.
    barred = [f"barred-{n:02}" for n in range(30)]
    tempting = [pod(f"on-{name}", gpus=1, node=name) for name in barred]
    cluster = start(*gpu_nodes(barred), *gpu_nodes(NODES), *tempting)
    config = cluster.config()
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": NODES}]}
    affinity = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    config["profiles"][0]["pluginConfig"].append({"name": "NodeAffinity", "args": affinity})
    cluster.start_ready_scheduler(config=config)

    for batch in range(4):
        with cluster.scheduler_held_up():
            cluster.queue(*trainers(30, f"batch{batch}", gpus=7))
            cluster.wait_nominated(30)
        assert set(cluster.wait_whole(f"batch{batch}", 30)) <= set(NODES)
        cluster.end(*cluster.living("batch"))

    assert (cluster.outcomes("followed"), cluster.extender.metric("plan_ahead_paused")) == (0, 1)
    assert "only 0 of the last 100 nominations were followed" in cluster.log()
    with cluster.scheduler_held_up():
        cluster.queue(*trainers(5))
        time.sleep(SETTLE_SECONDS)
        assert cluster.api.nominations() == {}
    cluster.wait_whole("p", 5)


def test_without_the_right_to_nominate_pods_take_the_ordinary_path(start):
    cluster = start(*gpu_nodes("ab"))
    cluster.proxy.faults.forbidden = ("pods/status",)

    cluster.queue(*trainers(8))
    wait_until(lambda: "the right to patch pods/status is missing" in cluster.log(), "a warning")
    cluster.start_scheduler()

    assert len(set(cluster.wait_whole("p", 8))) == 1


def test_nominating_begins_when_the_cluster_has_grown_large_enough(start):
    cluster = start(*gpu_nodes("ab"), flags=(*FLAGS, "--plan-ahead-min-nodes=3"))
    cluster.queue(*trainers(4))
    time.sleep(SETTLE_SECONDS)
    assert cluster.api.nominations() == {}

    cluster.given(gpu_node("c"))

    cluster.wait_nominated(4)
