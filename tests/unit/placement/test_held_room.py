"""Which room is held for whom, for how long, and who may still use it."""

import pytest

from tests.harness.builders import (
    HOSTNAME,
    annotations,
    anti_affinity,
    filling,
    gang,
    gpu_node,
    gpu_nodes,
    owned,
    pod,
)
from tests.harness.in_process.jobs import HOUR, MINUTE, InProcessJobs, aged

BIG = aged(HOUR, pod("big", gpus=8))


def running(node, age, gpus=4, **options):
    return aged(age, pod(f"{node}0", gpus=gpus, node=node, **options))[0]


def after_a_round(*objects, **queueing):
    return InProcessJobs(*objects, policy={"queueing": queueing}).wait()


def test_room_is_held_only_after_the_wait_and_where_the_youngest_pods_run():
    pods = [running("a", 9 * HOUR), running("b", MINUTE), running("c", HOUR), pod("big", gpus=8)]
    rig = after_a_round(*gpu_nodes("abc"), *pods)

    assert rig.wait(9 * MINUTE).held() == {}
    assert rig.wait(MINUTE).held() == {"b": "big"}


def test_a_deadline_counts_for_more_than_a_guess():
    pods = running("a", 9 * HOUR, activeDeadlineSeconds=9 * HOUR + 30), running("b", MINUTE)

    assert after_a_round(*gpu_nodes("ab"), *pods, *BIG).held() == {"a": "big"}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "ReplicationController", "DaemonSet"])
def test_no_hold_waits_for_a_pod_that_never_ends(kind):
    endless = owned(running("a", 1), "web", kind)

    assert after_a_round(gpu_node("a"), endless, *BIG).held() == {}
    assert after_a_round(*gpu_nodes("ab"), endless, running("b", HOUR), *BIG).held() == {"b": "big"}


def test_an_endless_pod_that_leaves_enough_room_does_not_prevent_a_hold():
    agent = owned(pod("agent", node="a"), "agent", "DaemonSet")

    assert after_a_round(gpu_node("a"), agent, running("a", 1), *BIG).held() == {"a": "big"}


@pytest.mark.parametrize(
    "waiting",
    [
        [pod("big", gpus=9)],
        [pod("big", gpus=8, nodeSelector={"disk": "ssd"})],
        [pod("big", gpus=8, schedulingGates=[{"name": "quota"}])],
        [pod("big", gpus=8, schedulerName="somebody-else")],
        [pod("one", gpus=1)],
        gang("wide", 3),
        gang("incomplete", 2)[:1],
    ],
    ids=["too large", "no such node", "gated", "not ours", "small", "needs a node that is down", "too few"],
)
def test_nothing_is_held_for(waiting):
    nodes = *gpu_nodes("ab"), gpu_node("down", unschedulable=True)

    assert after_a_round(*nodes, *filling("ab", gpus=4), *aged(HOUR, *waiting)).held() == {}


@pytest.mark.parametrize(("percent", "holders"), [(0, 1), (25, 2), (50, 4)])
def test_jobs_hold_in_the_order_of_the_line_up_to_the_share(percent, holders):
    line = [aged(HOUR - n, pod(f"big{n}", gpus=8))[0] for n in reversed(range(6))]

    rig = after_a_round(*gpu_nodes("abcdefgh"), *filling("abcdefgh", gpus=4), *line, maxHeldPercent=percent)

    assert sorted(rig.held().values()) == [f"big{n}" for n in range(holders)]


@pytest.mark.parametrize(("deadline", "holders"), [({}, 2), ({"activeDeadlineSeconds": HOUR}, 1)])
def test_nobody_holds_behind_a_job_whose_start_is_known(deadline, holders):
    busy = [running(node, MINUTE, **deadline) for node in "ab"]
    waiting = [*BIG, *aged(HOUR - 1, pod("next", gpus=8))]

    assert len(after_a_round(*gpu_nodes("ab"), *busy, *waiting, maxHeldPercent=100).held()) == holders


def test_a_hold_expires_and_the_next_in_line_gets_its_turn():
    rig = after_a_round(gpu_node("a"), running("a", 1), *BIG, pod("next", gpus=8), holdFor="1h")

    assert rig.wait(59 * MINUTE).held() == {"a": "big"}
    assert rig.wait(2 * MINUTE).held() == {"a": "next"}
    assert rig.wait(61 * MINUTE).held() == {"a": "big"}


def test_room_that_the_job_does_not_take_is_given_back():
    rig = after_a_round(gpu_node("a"), running("a", 1), *BIG)
    rig.end("a0")

    assert rig.wait().wait(50).held() == {"a": "big"}
    assert rig.wait(11).held() == {}


def test_a_hold_stays_while_its_node_drains_but_moves_at_once_to_a_free_one():
    rig = after_a_round(*gpu_nodes("abc"), running("a", HOUR), running("b", 2 * HOUR), running("c", 3 * HOUR))
    rig.add(*BIG)
    assert rig.wait().held() == {"a": "big"}

    rig.end("b0")
    rig.add(running("b", 0))
    assert rig.wait(MINUTE).held() == {"a": "big"}

    rig.end("c0")
    assert rig.wait().held() == {"c": "big"}


def test_a_gang_holds_one_rack_if_it_asks_to_be_together():
    nodes = [gpu_node(name, labels={"rack": rack}) for name, rack in zip("abcd", "1122", strict=True)]
    pods = running("a", 1), running("b", 9 * HOUR), running("c", HOUR), running("d", HOUR)
    members = aged(HOUR, *gang("train", 2, **annotations(keep_together="rack")))

    assert after_a_round(*nodes, *pods, *members).held() == {"c": "train", "d": "train"}


PINNED = {"nodeSelector": {HOSTNAME: "a"}, "annotations": {"kueue.x-k8s.io/workload": "w"}}


@pytest.mark.parametrize(
    ("rival", "passes"),
    [
        (pod("p", gpus=1), False),
        (pod("p", gpus=1, priority=-1), False),
        (pod("p", gpus=1, priority=1), True),
        (*aged(2 * HOUR, pod("p", gpus=1)), True),
        (pod("p"), True),
        (pod("p", cpu=20), False),
        (pod("p", affinity=anti_affinity({"app": "big"})), False),
        (owned(pod("p", gpus=1), "agent", "DaemonSet"), True),
        (pod("p", gpus=1, **PINNED), True),
        (pod("p", gpus=1, activeDeadlineSeconds=500), True),
        (pod("p", gpus=1, activeDeadlineSeconds=500, terminationGracePeriodSeconds=120), False),
        (pod("p", gpus=1, activeDeadlineSeconds=700), False),
    ],
)
def test_who_may_use_held_room(rival, passes):
    big = aged(HOUR, pod("big", gpus=8, cpu=16, labels={"app": "big"}))
    rig = after_a_round(gpu_node("a"), running("a", 0, activeDeadlineSeconds=600), *big, rival)

    assert rig.offered("p") == ["a"] * passes
    assert rig.offered("big") == ["a"]


def test_with_no_known_start_a_deadline_is_no_pass():
    rig = after_a_round(gpu_node("a"), running("a", 0), *BIG, pod("p", gpus=1, activeDeadlineSeconds=1))

    assert "held for a job" in rig.refusal("p")


def test_an_urgent_pod_leaves_held_room_alone_if_it_can_and_backfill_prefers_it():
    pods = running("a", 0, gpus=6, activeDeadlineSeconds=600), owned(running("b", 0, gpus=1), "web")
    rig = after_a_round(*gpu_nodes("ab"), *pods, *BIG)

    assert rig.winner(pod("urgent", gpus=1, priority=1)) == "b"
    assert rig.winner(pod("short", gpus=1, activeDeadlineSeconds=60)) == "a"
