"""Crashes, standbys and a cache that cannot be trusted."""

import math
from collections import Counter

from tests.e2e.scheduler.support import SCHEDULING, bound, wait_metric
from tests.harness.builders import built_in_pod, gang_member, gpu_node, node
from tests.harness.waiting import wait_until


def test_killing_the_process_in_a_burst_loses_and_overcommits_nothing(cluster):
    api, extender = cluster.api, cluster.extender
    nodes = [f"n{index}" for index in range(20)]
    cluster.given(*map(gpu_node, nodes))
    extender.process.kill()
    api.create_all(built_in_pod(f"p{index}", gpus=1) for index in range(170))
    cluster.proxy.faults.reply_delay = math.inf  # so that the burst cannot finish before the kill
    extender.start()
    wait_until(lambda: bound(api), "the first binds")

    extender.process.kill()
    assert len(bound(api)) < 160
    cluster.proxy.heal()
    extender.start()

    wait_until(lambda: len(bound(api)) >= 160, "every GPU to be used")
    wait_metric(extender, "pending_pods", 10, queue="unschedulable")
    assert Counter(bound(api).values()) == dict.fromkeys(nodes, 8)


def test_a_gang_that_a_crash_left_half_bound_is_finished_before_an_older_one_starts(cluster):
    api = cluster.api
    cluster.given(*map(gpu_node, "abc"))
    cluster.extender.process.kill()
    api.create_all(gang_member("older", index, 2, gpus=8) for index in range(2))
    api.create_all(gang_member("torn", i, 3, gpus=8, node=on) for i, on in enumerate(["a", None, None]))

    cluster.extender.start()

    api.wait_refused("older-0", "needs 2 pods at once")
    wait_until(lambda: len(bound(api)) == 3, "the gang to be whole")
    assert sorted(bound(api)) == ["torn-0", "torn-1", "torn-2"]


def test_only_the_leader_schedules_and_the_standby_takes_over_its_queue(own_cluster, api):
    flags = (*SCHEDULING, "--leader-elect", "--lease-name=built-in-scheduler")
    leader = own_cluster(*flags, "--pod-name=first")
    wait_metric(leader.extender, "leader", 1)
    standby = own_cluster(*flags, "--pod-name=second")
    leader.given(node("a", cpu=1))

    leader.place(built_in_pod("first", cpu=1))
    api.create(built_in_pod("second", cpu=1))
    api.wait_refused("second", "Insufficient cpu")
    wait_metric(standby.extender, "pending_pods", 1)
    assert standby.extender.metric("schedule_attempts_total") == 0

    leader.extender.process.stop()
    api.create(node("b"))

    assert api.wait_bound("second") == "b"


def test_nothing_is_placed_from_a_stale_cache(own_cluster, api):
    cluster = own_cluster(*SCHEDULING, "--watch-timeout=1")
    cluster.given(node("a"))
    cluster.proxy.faults.throttle = 10**6
    api.create(built_in_pod("waiting"))
    wait_metric(cluster.extender, "holds", 1, state="binding")

    cluster.proxy.faults.silent = True
    wait_metric(cluster.extender, "cache_stale", 1)
    cluster.proxy.faults.throttle = 0

    cluster.wait_no_holds()
    assert bound(api) == {}
    cluster.proxy.heal()
    assert api.wait_bound("waiting") == "a"
