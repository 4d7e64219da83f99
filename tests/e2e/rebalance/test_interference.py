"""Moves that something interferes with: a rival pod, a crash, or a scale-down."""

import time
from datetime import datetime

from tests.e2e.rebalance.cluster import RESERVATIONS, STEERED, app, paused
from tests.e2e.rebalance.rebalancer import DEFRAGMENT, assert_as_planned, logged_moves, results
from tests.harness.builders import HOSTNAME, gpu_node, pod
from tests.harness.waiting import wait_until


def given_two_moves_with_just_enough_room(cluster):
    """`train` needs the whole of `large`, whose two pods fit exactly on `small`."""
    cluster.given([gpu_node("large"), gpu_node("small", gpus=2)], app("serve", {"large": 2}, gpus=1))
    cluster.api.create(pod("train", gpus=8, schedulerName=STEERED))
    cluster.api.wait_refused("train", "Insufficient nvidia.com/gpu")


def wait_for_moves(process, count):
    wait_until(lambda: len(logged_moves(process)) >= count, f"{count} moves to end")
    return logged_moves(process)[:count]


def test_a_rival_cannot_take_the_room_at_the_destination(cluster, rebalancer, extender, controllers):
    given_two_moves_with_just_enough_room(cluster)

    with paused(controllers):  # so that the rival comes before the replacement
        process, _ = rebalancer.start(DEFRAGMENT)
        wait_until(cluster.evicted, "the first eviction")
        extender.restart()
        cluster.api.create(pod("rival", gpus=2, schedulerName=STEERED, nodeSelector={HOSTNAME: "small"}))
        cluster.api.wait_refused("rival", "reserved for another pod")

    assert results(wait_for_moves(process, 2)) == ["moved", "moved"]
    assert (cluster.api.wait_bound("train"), cluster.spread("serve")) == ("large", {"small": 2})
    wait_until(lambda: not cluster.node_records(), "the annotations to be removed")


def test_a_replica_whose_place_is_taken_anyway_gets_its_old_room_back(cluster, rebalancer, controllers):
    given_two_moves_with_just_enough_room(cluster)

    with paused(controllers):
        process, _ = rebalancer.start(DEFRAGMENT, "--ready-timeout=1h")
        wait_until(cluster.evicted, "the first eviction")
        cluster.api.create(pod("squatter", gpus=2, node="small"))  # no scheduler is asked

    assert results(wait_for_moves(process, 2)) == ["unhelpful", "skipped"]
    cluster.wait_all_ready()
    assert (cluster.spread("serve"), len(cluster.evicted())) == ({"large": 2}, 1)


def test_the_next_run_finishes_a_move_that_was_killed_before_its_eviction(cluster, rebalancer, extender):
    given_two_moves_with_just_enough_room(cluster)
    planned = rebalancer.plan(DEFRAGMENT)["moves"]

    with paused(extender.process):  # which keeps the rebalancer waiting for its acknowledgement
        process, _ = rebalancer.start(DEFRAGMENT, "--ready-timeout=1h")
        wait_until(lambda: len(cluster.node_records()) == 3, "the move to be announced")
        process.kill()

    (reservation,) = cluster.node_records()["large", RESERVATIONS]
    assert datetime.fromisoformat(reservation["expires"]).timestamp() < time.time() + 60
    assert cluster.evicted() == []
    assert_as_planned(rebalancer.apply(DEFRAGMENT), planned)
    assert cluster.api.placements()["train"] == "large"
    wait_until(lambda: not cluster.node_records(), "the annotations to be removed")


def test_room_is_kept_for_the_whole_move_once_its_pod_is_evicted(cluster, rebalancer, controllers):
    def all_last_long():
        records = [each for kept in cluster.node_records().values() for each in kept]
        ends = [datetime.fromisoformat(each["expires"]).timestamp() for each in records]
        return len(ends) == 3 and min(ends) > time.time() + 3000

    given_two_moves_with_just_enough_room(cluster)
    with paused(controllers):
        rebalancer.start(DEFRAGMENT, "--ready-timeout=1h")
        wait_until(all_last_long, "the reservation and the arrival to be extended")
        assert len(cluster.evicted()) == 1


def test_a_scale_down_during_a_move_is_not_held_against_the_workload(cluster, rebalancer, controllers):
    given_two_moves_with_just_enough_room(cluster)
    (replica_set,) = cluster.api.list("ReplicaSet")

    with paused(controllers):
        process, _ = rebalancer.start(DEFRAGMENT, "--ready-timeout=1h")
        wait_until(cluster.evicted, "the first eviction")
        for kind, name in (("Deployment", "serve"), ("ReplicaSet", replica_set["metadata"]["name"])):
            cluster.api.patch(kind, name, {"spec": {"replicas": 1}})
        wait_until(lambda: len(cluster.evicted()) == 2, "the move that is left")

    first, second = wait_for_moves(process, 2)
    assert (first["result"], second["result"]) == ("moved", "moved")
    assert "scaled down" in first["detail"]
    assert (cluster.api.wait_bound("train"), cluster.spread("serve")) == ("large", {"small": 1})
    wait_until(lambda: not cluster.node_records(), "the annotations to be removed")
