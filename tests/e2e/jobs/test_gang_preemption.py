"""Nobody dies for a gang that would still not start."""

import pytest

from tests.e2e.jobs.support import BEHIND, EVICTING, URGENT
from tests.harness.builders import disruption_budget, filling, gang, gpu_nodes, pod
from tests.harness.waiting import wait_until

either_way = pytest.mark.parametrize("flags", [BEHIND, EVICTING], ids=["kube-scheduler evicts", "we evict"])
GRACEFUL = {"terminationGracePeriodSeconds": 300}  # with no kubelet, it stays until the test ends it


@either_way
def test_a_gang_that_cannot_fit_evicts_nobody_and_then_only_those_that_it_needs(start, flags):
    running = [*filling("ab", gpus=4), pod("fixed", gpus=8, node="c", **URGENT)]
    cluster = start(*gpu_nodes("abc"), *running, *gang("big", 3, **URGENT), flags=flags)
    cluster.wait_event("big-0", "Waiting")
    cluster.settle()
    assert cluster.living() == {"a0", "a1", "b0", "b1", "fixed", "big-0", "big-1", "big-2"}

    cluster.end("big-0", "big-1", "big-2")
    cluster.api.create_all(gang("small", 3, gpus=4, **URGENT))

    cluster.wait_whole("small", 3)
    cluster.settle()
    assert len(cluster.living("a") | cluster.living("b")) == 1


def test_all_victims_leave_at_once_although_the_first_member_came_alone(start):
    cluster = start(*gpu_nodes("abc"), *filling("abc", gpus=8, **GRACEFUL))
    first, *others = gang("train", 3, **URGENT)
    cluster.settle()

    cluster.given(first)
    cluster.api.create_all(others)

    wait_until(lambda: not cluster.living() & {"a0", "b0", "c0"}, "three victims")


@either_way
def test_free_nodes_are_used_first_and_no_member_is_bound_while_a_victim_is_left(start, flags):
    cluster = start(*gpu_nodes("abcd"), *filling("cd", gpus=8, **GRACEFUL), flags=flags)

    cluster.api.create_all(gang("train", 3, **URGENT))

    wait_until(lambda: len(cluster.living() & {"c0", "d0"}) == 1, "one victim")
    (spared,), (victim,) = cluster.living() & {"c0", "d0"}, {"c0", "d0"} - cluster.living()
    cluster.api.create(pod("replacement", gpus=8))
    cluster.api.wait_refused("replacement", "reserved for another pod")
    cluster.settle()
    assert cluster.bound("train") == {}
    cluster.end(victim)
    assert cluster.wait_whole("train", 3) == ["a", "b", victim[0]]
    assert spared in cluster.living()


@either_way
def test_one_job_is_broken_where_one_will_do(start, flags):
    running = [*gang("one", 2, "ae"), *gang("two", 3, "bdf"), *gang("three", 2, "cg")]
    cluster = start(*gpu_nodes("abcdefg"), *running, flags=flags)

    cluster.api.create_all(gang("train", 3, **URGENT))

    assert cluster.wait_whole("train", 3) == ["b", "d", "f"]
    assert len(cluster.living("one") | cluster.living("three")) == 4


@either_way
def test_room_that_is_being_freed_is_counted(start, flags):
    cluster = start(*gpu_nodes("abc"), *filling("abc", gpus=8, **GRACEFUL), flags=flags)
    cluster.api.delete("Pod", "c0", grace=300)

    cluster.api.create_all(gang("train", 2, **URGENT))

    wait_until(lambda: len(cluster.living() & {"a0", "b0"}) == 1, "one victim")
    cluster.settle()
    cluster.end("c0", *({"a0", "b0"} - cluster.living()))
    assert "c" in cluster.wait_whole("train", 2)
    assert len(cluster.living() & {"a0", "b0"}) == 1


def test_kube_scheduler_still_preempts_on_a_node_that_has_room_for_one_member(start):
    cluster = start(*gpu_nodes("a"), pod("low", gpus=4, node="a"))

    cluster.api.create_all(gang("train", 2, gpus=4, **URGENT))

    assert cluster.wait_whole("train", 2) == ["a", "a"]


def test_we_spare_pods_under_a_budget_and_those_that_opt_out(start):
    opting_out = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    running = [
        *filling("a", gpus=8, labels={"app": "db"}),
        *filling("b", gpus=8, annotations=opting_out),
        *gang("job", 2, "cd"),
        disruption_budget("db", {"app": "db"}, minAvailable=1),
    ]
    cluster = start(*gpu_nodes("abcd"), *running, flags=EVICTING)

    cluster.api.create_all(gang("train", 2, **URGENT))

    assert cluster.wait_whole("train", 2) == ["c", "d"]
    cluster.wait_event("job-0", "Preempted")
    assert (
        cluster.extender.metric("gpu_evictions_total", cause="gangs")
        == cluster.extender.metric("gpu_evictions_total")
        > 0
    )


@pytest.mark.parametrize("flags", [BEHIND, EVICTING], ids=["no flag", "--evict-for gangs"])
def test_a_gang_that_never_completed_loses_its_bound_members_only_with_the_flag(start, flags):
    policy = {"gangs": {"evictIncompleteAfter": "2s"}}
    cluster = start(*gpu_nodes("abc"), flags=flags, policy=policy, config=None)
    stuck, finishing = gang("stuck", 4), gang("finishing", 3)
    created = cluster.given(*stuck, *finishing)
    for member, node in (("stuck-0", "a"), ("finishing-0", "b"), ("finishing-1", "b")):
        target = {"metadata": {"name": member}, "target": {"name": node}}
        cluster.api.request("POST", f"/api/v1/namespaces/default/pods/{member}/binding", json=target)
    cluster.succeed("finishing-1")

    cluster.wait_event("stuck-1", "GangIncomplete" if flags is EVICTING else "Waiting")

    assert len(cluster.living()) == len(created) - (flags is EVICTING)
    assert "finishing-0" in cluster.living()
    assert cluster.extender.metric("gpu_evictions_total", cause="incomplete-gang") == (flags is EVICTING)
