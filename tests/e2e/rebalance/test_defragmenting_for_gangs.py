"""Clearing nodes for a gang, behind the real kube-scheduler."""

import signal

from tests.e2e.rebalance.cluster import DEPARTURES, RESERVATIONS, STEERED, app, paused
from tests.e2e.rebalance.rebalancer import DEFRAGMENT, assert_as_planned, name_of, results
from tests.harness.builders import annotations, gpu_node, pod
from tests.harness.waiting import wait_until


def given_a_waiting_gang(cluster, places):
    """Four 8-GPU nodes with so many 1-GPU pods each, and a Job of two 8-GPU pods."""
    cluster.given((gpu_node(f"gpu-{number}") for number in range(1, 5)), app("serve", places, gpus=1))
    spec = pod("", gpus=8, schedulerName=STEERED, restartPolicy="Never")["spec"]
    template = {"metadata": {"labels": {"app": "train"}, **annotations(gang_size="2")}, "spec": spec}
    job = {"parallelism": 2, "completions": 2, "template": template}
    cluster.api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": job})
    wait_until(lambda: len(cluster.pods("train")) == 2, "the gang's pods")
    for each in cluster.pods("train"):
        cluster.api.wait_refused(each["metadata"]["name"], "Insufficient nvidia.com/gpu")
    assert cluster.spread("train") == {None: 2}


def reserved_nodes(cluster):
    return {node for node, key in cluster.node_records() if key == RESERVATIONS}


def test_a_gang_starts_whole_once_two_nodes_are_cleared(cluster, rebalancer):
    given_a_waiting_gang(cluster, {"gpu-1": 1, "gpu-2": 2, "gpu-3": 3, "gpu-4": 3})
    planned = rebalancer.plan(DEFRAGMENT)["moves"]
    assert [move["from"] for move in planned] == ["gpu-1", "gpu-2", "gpu-2"]

    assert_as_planned(rebalancer.apply(DEFRAGMENT), planned)
    assert cluster.spread("train") == {"gpu-1": 1, "gpu-2": 1}
    assert cluster.evicted() == list(map(name_of, planned))
    cluster.wait_all_ready()
    assert cluster.node_records() == {}
    assert sorted(cluster.events("Defragmented").values()) == [
        "Moved 1 pod(s) off gpu-1 to make room",
        "Moved 2 pod(s) off gpu-2 to make room",
    ]


def test_a_free_node_is_reserved_too_and_the_next_run_finishes_after_a_crash(
    cluster, rebalancer, controllers
):
    given_a_waiting_gang(cluster, {"gpu-1": 2, "gpu-2": 3, "gpu-3": 3, "gpu-4": 0})
    with paused(controllers):  # with no replacement, the second move does not get its turn
        process, _ = rebalancer.start(DEFRAGMENT)
        wait_until(cluster.evicted, "the first eviction")
        process.signal(signal.SIGKILL)
        assert reserved_nodes(cluster) == {"gpu-1", "gpu-4"}
    cluster.wait_all_ready()
    assert cluster.spread("train") == {None: 2}
    # The dead run's departure keeps its controller's pods still until it expires.
    cluster.api.patch("Node", "gpu-1", {"metadata": {"annotations": {DEPARTURES: None}}})

    assert [(move["from"], move["result"]) for move in rebalancer.apply(DEFRAGMENT)] == [("gpu-1", "moved")]
    assert cluster.spread("train") == {"gpu-1": 1, "gpu-4": 1}
    assert len(cluster.evicted()) == 2


def test_a_move_that_cannot_be_made_stops_the_rest_and_releases_the_room(cluster, rebalancer):
    def change_the_second(plan):
        cluster.api.patch("Pod", plan.moves[1].pod.name, {"metadata": {"labels": {"changed": "yes"}}})

    given_a_waiting_gang(cluster, {"gpu-1": 1, "gpu-2": 2, "gpu-3": 3, "gpu-4": 3})
    moves = rebalancer.apply_with(DEFRAGMENT, change_the_second)
    assert results(moves) == ["moved", "skipped", "skipped"]
    assert (cluster.evicted(), cluster.node_records()) == ([name_of(moves[0])], {})
    assert cluster.spread("train") == {None: 2}

    assert results(rebalancer.apply(DEFRAGMENT)) == ["moved", "moved"]
    assert cluster.spread("train") == {"gpu-1": 1, "gpu-2": 1}
