"""Our nominations make nobody evict, and keep no urgent pod waiting."""

import pytest

from tests.e2e.plan_ahead.support import LOW, POLITE, URGENT, trainers
from tests.harness.api import path_of
from tests.harness.builders import filling, gang, gpu_node, gpu_nodes, pod, spread_constraint
from tests.harness.cluster import NUDGED
from tests.harness.waiting import wait_until


def failures_of(cluster, name):
    return cluster.api.list("Event", fieldSelector=f"involvedObject.name={name},reason=FailedScheduling")


def test_a_pod_that_only_our_nominations_keep_off_a_node_gets_the_node_and_evicts_nobody(start):
    cluster = start(*gpu_nodes(["free", "busy"]), pod("victim", gpus=8, node="busy", **LOW))
    cluster.queue(*trainers(4, gpus=2, **POLITE))
    assert set(cluster.wait_nominated(4).values()) == {"free"}

    # A kube-scheduler that starts takes pods by name, so it comes to this one first.
    cluster.queue(pod("a-latecomer", gpus=8))
    cluster.start_scheduler()

    assert cluster.api.wait_bound("a-latecomer") == "free"
    assert failures_of(cluster, "a-latecomer"), "the nominations were never in its way"
    assert cluster.living("victim")
    cluster.wait_nominated(0)


@pytest.mark.parametrize("ending", ["deleted", "bound elsewhere", "withdrawn"])
def test_a_failed_pod_is_nudged_when_a_nomination_on_its_room_comes_to_nothing(start, ending):
    failed = [pod("fits", gpus=8), pod("too-large", gpus=9)]
    cluster = start(gpu_node("only"), gpu_node("other", unschedulable=True))
    cluster.queue(pod("nominee", gpus=8))
    cluster.wait_nominated(1)
    cluster.queue(*failed)
    unschedulable = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    for name in ("too-large", "fits"):
        cluster.api.patch("Pod", name, {"status": unschedulable}, subresource="status")

    if ending == "deleted":
        cluster.end("nominee")
    elif ending == "withdrawn":
        cluster.extender.write_policy({"enforcement": "shadow"})
    else:
        binding = {"metadata": {"name": "nominee"}, "target": {"name": "other"}}
        cluster.api.request("POST", path_of("Pod", "default", "nominee", "binding"), json=binding)

    def nudged():
        pods = (each["metadata"] for each in cluster.api.list("Pod"))
        return [each["name"] for each in pods if NUDGED in each.get("annotations", {})]

    assert wait_until(nudged, "a nudge") == ["fits"]


def test_a_pod_that_needs_victims_anyway_still_preempts(start):
    cluster = start(gpu_node("small", gpus=4), gpu_node("busy"), pod("victim", gpus=8, node="busy", **LOW))
    cluster.queue(*trainers(4, **POLITE))
    cluster.wait_nominated(4)

    cluster.queue(pod("a-latecomer", gpus=8))
    cluster.start_scheduler()

    assert cluster.api.wait_bound("a-latecomer") == "busy"
    assert cluster.wait_whole("p", 4) == ["small"] * 4


@pytest.mark.parametrize("gpus", [1, 8])
def test_an_urgent_pod_takes_nominated_room_at_its_first_try(start, gpus):
    cluster = start(*gpu_nodes(["a", "b", "busy"]), pod("victim", gpus=8, node="busy", **LOW))
    cluster.queue(*trainers(16, **POLITE))
    cluster.wait_nominated(16)

    cluster.queue(pod("a-urgent", gpus=gpus, **URGENT))
    cluster.start_scheduler()

    assert cluster.api.wait_bound("a-urgent") in ("a", "b")
    cluster.wait_whole("p", 16 - gpus)
    cluster.wait_nominated(0)
    assert (failures_of(cluster, "a-urgent"), cluster.living("victim")) == ([], {"victim"})


def test_an_urgent_pod_in_the_middle_of_a_burst_goes_ahead_of_the_nominated_ones(start):
    cluster = start(*gpu_nodes(f"gpu-{n}" for n in range(40)))
    cluster.start_ready_scheduler()
    with cluster.scheduler_held_up():
        cluster.api.create_all(trainers(300))
    wait_until(lambda: cluster.outcomes("followed") >= 20, "the burst to begin")

    with cluster.scheduler_held_up():
        asked_about = cluster.extender.metric("requests_total", verb="filter")
        cluster.queue(pod("urgent", gpus=8, **URGENT))
        assert asked_about < 250, "the burst was over"

    cluster.api.wait_bound("urgent")
    cluster.wait_whole("p", 300)
    events = cluster.api.list("Event", fieldSelector="reason=Scheduled")
    order = [each["involvedObject"]["name"] for each in sorted(events, key=lambda each: each["eventTime"])]
    assert order.index("urgent") < asked_about + 40  # its watch takes a moment, and binds end out of order
    assert failures_of(cluster, "urgent") == []


@pytest.mark.parametrize("as_gang", [False, True])
def test_pods_with_a_hard_zone_spread_are_never_refused_and_evict_nobody(start, as_gang):
    nodes = [gpu_node(f"gpu-{n}", zone=f"zone-{n % 3}") for n in range(9)]
    cluster = start(*nodes, *filling(["gpu-6", "gpu-7", "gpu-8"], **LOW))
    cluster.start_ready_scheduler()
    spread = {"topologySpreadConstraints": [spread_constraint({"job-name": "p"})]}
    pods = gang("p", 36, gpus=1, **spread) if as_gang else trainers(36, labels={"job-name": "p"}, **spread)

    with cluster.scheduler_held_up():
        cluster.queue(*pods, *([] if as_gang else [pod("unspread", gpus=1)]))
        cluster.wait_nominated(0 if as_gang else 1)

    cluster.wait_whole("p", 36)
    assert (len(cluster.living("gpu")), cluster.extender.metric("nominations_total")) == (24, not as_gang)
    assert as_gang or cluster.api.list("Event", fieldSelector="reason=FailedScheduling") == []
