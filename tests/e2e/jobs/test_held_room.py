"""A large job does not starve while small pods take each GPU that comes free."""

from collections import deque

import pytest

from tests.e2e.jobs.support import HOLD_SOON, URGENT
from tests.e2e.scheduler.support import SCHEDULING
from tests.harness.builders import BUILT_IN, annotations, filling, gang, gpu_nodes, mounting, pod, replica_of
from tests.harness.in_process.cli import answer, invoke
from tests.harness.waiting import wait_until

HELD = "held for a job that has waited longer"


def stream(cluster, until, rounds, **options):
    """The oldest small pod ends and another comes. Gives the nodes of those that started."""
    running = deque(sorted(cluster.bound(), key=lambda name: name[::-1]))
    nodes = {}
    cluster.api.create_all(pod(f"small-spare{n}", gpus=1, **options) for n in range(2))
    for number in range(rounds):
        cluster.end(running.popleft())
        cluster.api.create(pod(name := f"small-{number}", gpus=1, **options))
        wait_until(lambda name=name: cluster.api.refusal(name) or name in cluster.bound(), f"a try at {name}")
        started = {name: node for name, node in cluster.bound("small").items() if name not in nodes}
        nodes |= started
        running += started
        if until():
            break
    return set(nodes.values())


@pytest.mark.parametrize("size", [1, 2], ids=["one pod", "gang"])
@pytest.mark.parametrize("built_in", [False, True], ids=["behind kube-scheduler", "built in"])
def test_a_large_job_starts_under_a_stream_of_small_pods_which_keep_running_elsewhere(start, size, built_in):
    options = {"schedulerName": BUILT_IN} if built_in else {}
    how = {"flags": SCHEDULING, "config": None} if built_in else {}
    large = gang("big", size, **options) if size > 1 else [pod("big-0", gpus=8, **options)]
    cluster = start(*gpu_nodes("abc"), *filling("abc"), *large, policy=HOLD_SOON, **how)
    held = cluster.wait_held(size)

    used = stream(cluster, lambda: cluster.bound("big"), 24, **options)

    assert set(cluster.wait_whole("big", size)) == held
    assert used == set("abc") - held
    cluster.wait_held(0)


def test_with_no_holding_the_same_stream_starves_it(start):
    cluster = start(
        *gpu_nodes("abc"), *filling("abc"), pod("big", gpus=8), policy={"queueing": {"holdAfter": "never"}}
    )

    assert stream(cluster, lambda: False, 24) == set("abc")
    assert cluster.bound("big") == {}


def test_who_may_use_a_held_node_and_what_people_are_told(start, control_plane):
    running = [
        pod("a0", gpus=4, node="a", activeDeadlineSeconds=3600),
        replica_of(pod("b0", gpus=8, node="b"), "web"),
    ]
    cluster = start(*gpu_nodes("ab"), *running, pod("big", gpus=8), policy=HOLD_SOON)
    api, live = cluster.api, ("--kubeconfig", control_plane.kubeconfig)
    assert cluster.wait_held(1) == {"a"}

    api.create_all([pod("plain", gpus=1), pod("long", gpus=1, activeDeadlineSeconds=7200)])
    for name in ("plain", "long"):
        api.wait_refused(name, HELD)
    assert cluster.place(pod("short", gpus=1, activeDeadlineSeconds=60)) == "a"
    assert cluster.place(pod("no-gpu")) in "ab"

    assert "number 1 in line; room is held for it on a; it should start by" in cluster.wait_event(
        "big", "RoomHeld"
    )
    top = answer("top", *live)
    assert (top["models"][0]["held"], top["models"][0]["free"]) == (3, 0)
    assert [(job["job"], job["place"], job["heldNodes"]) for job in top["waitingJobs"]] == [
        ("default/big", 1, ["a"])
    ]
    assert "held for default/big, which should start at" in invoke("explain", "plain", *live).stdout
    assert cluster.extender.metric("waiting_jobs", size="5-8") == 1
    wait_until(lambda: cluster.extender.metric("gpu_held_idle_seconds_total") > 0, "idle time to be counted")

    cluster.end("big")
    assert api.wait_bound("plain") == "a"
    cluster.wait_held(0)


def test_only_nodes_that_the_job_can_use_are_held_and_each_model_has_its_own_line(start):
    def wanting(name, model, gpus=8):
        return pod(name, gpus=gpus, **annotations(gpu_models=model))

    nodes = [*gpu_nodes("ab", card="H100"), *gpu_nodes("cd", card="A100")]
    impossible = gang("huge", 3, **annotations(gpu_models="H100"))
    cluster = start(*nodes, *filling("abcd", gpus=4), *impossible, policy=HOLD_SOON)
    first, second, other = (
        cluster.api.create(wanting(*each)) for each in (("h1", "H100"), ("h2", "H100"), ("a", "A100"))
    )

    cluster.wait_event("h2", "Waiting", "number 2 in line")
    assert "in line" not in cluster.wait_event("huge-0", "Waiting", "would not fit even if")

    cluster.wait_held(2)
    holders = {record["job"]: node for node, record in cluster.held().items()}
    assert holders[first["metadata"]["uid"]] in "ab"
    assert holders[other["metadata"]["uid"]] in "cd"
    assert second["metadata"]["uid"] not in holders


def test_room_is_held_only_where_a_jobs_volume_is(start, volume_on):
    waiting = pod("big", gpus=8, volumes=mounting("data"))
    cluster = start(*gpu_nodes("ab"), *filling("ab", gpus=4), waiting, policy=HOLD_SOON)
    cluster.wait_event("big", "Waiting")
    assert cluster.held() == {}

    volume_on("b")

    assert cluster.wait_held(1) == {"b"}


def test_a_refused_pod_kills_nobody_on_a_held_node_and_a_more_urgent_one_may_take_it(start):
    waiting = pod("big", gpus=8, preemptionPolicy="Never", priorityClassName="jobs-patient")
    patient = {
        "kind": "PriorityClass",
        "metadata": {"name": "jobs-patient"},
        "value": 1000,
        "preemptionPolicy": "Never",
    }
    cluster = start(*gpu_nodes("a"), *filling("a", gpus=4), patient, policy=HOLD_SOON)
    cluster.api.create(waiting)
    cluster.wait_held(1)

    cluster.api.create(pod("equal", gpus=4, **URGENT))
    cluster.api.wait_refused("equal")
    cluster.settle()
    assert {"a0", "a1"} <= cluster.living()

    cluster.end("a0")
    assert cluster.place(pod("critical", gpus=4, priorityClassName="system-cluster-critical")) == "a"


def test_shadow_releases_held_room(start):
    cluster = start(*gpu_nodes("a"), pod("a0", gpus=4, node="a"), pod("big", gpus=8), policy=HOLD_SOON)
    cluster.wait_held(1)
    cluster.api.create(pod("small", gpus=1))
    cluster.api.wait_refused("small", HELD)

    cluster.extender.write_policy(HOLD_SOON | {"enforcement": "shadow"})

    assert cluster.api.wait_bound("small") == "a"
    cluster.wait_held(0)
