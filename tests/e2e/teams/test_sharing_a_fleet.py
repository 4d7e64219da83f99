"""Caps, borrowing and reclaim, behind the real kube-scheduler and in the built-in scheduler."""

import pytest

from tests.e2e.teams.support import SCHEDULERS, URGENT, TeamsCluster, every_change, peak_usage
from tests.harness.builders import annotations, filling, gang, gpu_nodes, node, pod
from tests.harness.dra_builders import claim_template, request
from tests.harness.dra_clusters import claimant, definitions, dra_nodes
from tests.harness.replicas import ExtenderReplicas
from tests.harness.team_builders import team, teams
from tests.harness.waiting import wait_until

RED, GREEN = {"namespace": "red"}, {"namespace": "green"}
ON_H100 = annotations(gpu_models="H100")
L4 = node("small", labels={"nvidia.com/gpu.product": "NVIDIA-L4"}, resources={"nvidia.com/gpu": 4})


def h100(names):
    return gpu_nodes(names, card="H100")


def test_a_team_borrows_up_to_its_cap_and_gives_back_down_to_its_guarantee(start):
    cluster = start(teams(team("red", 16, 24), team("green", 16)), *h100("abcd"), L4)
    api = cluster.api

    api.create_all(pod(f"red-{n}", gpus=1, **RED, **ON_H100) for n in range(32))
    cluster.wait_usage(red=24)
    waiting = next(name for name, on in api.placements().items() if not on)
    api.wait_refused(waiting, "team red would pass its cap of 24 H100 GPUs", "red")
    api.create(pod("any-model", gpus=1, **RED))
    assert api.wait_bound("any-model", "red") == "small"

    api.create_all(pod(f"green-{n}", gpus=8, **GREEN) for n in range(3))
    cluster.wait_usage(red=16, green=16)
    cluster.settle()

    assert (cluster.usage(), len(cluster.living("red-"))) == ({"red": 16, "green": 16}, 24)
    events = wait_until(
        lambda: len(found := cluster.events("Reclaimed")) == 8 and found, "the victims' Events"
    )
    assert "Reclaimed by team green" in events[0]["message"]
    wait_until(
        lambda: cluster.extender.metric("gpu_team_waiting", team="green", model="H100") == 8, "the metrics"
    )
    assert cluster.extender.metric("gpu_team_reclaimed_pods_total", team="red") == 8


def test_a_capped_pod_preempts_nobody_and_is_woken_by_an_ending_and_by_the_policy(start):
    running = pod("old", gpus=8, node="a", **RED), *filling("b", gpus=8, **GREEN)
    cluster = start(teams(team("red", cap=8)), *h100("abc"), *running)
    cluster.api.create(pod("first", gpus=8, **URGENT, **RED))
    cluster.api.wait_refused("first", "would pass its cap", "red")
    cluster.settle()
    assert cluster.living() == {"old", "b0", "first"}

    cluster.api.delete("Pod", "old", "red")
    cluster.api.wait_bound("first", "red")
    cluster.api.create(pod("second", gpus=8, **RED))
    cluster.api.wait_refused("second", "would pass its cap", "red")

    cluster.extender.write_policy(teams(team("red", 17, 16)))
    wait_until(lambda: cluster.extender.metric("reload_failed", file="policy"), "the policy to be refused")
    wait_until(lambda: cluster.extender.metric("gpu_team_cap", team="red") == 8, "the old cap to be shown")
    cluster.extender.write_policy(teams(team("red", cap=16)))
    cluster.api.wait_bound("second", "red")


def test_a_gang_reclaims_from_urgent_pods_whose_replacements_cannot_take_it_back(start):
    running = filling("abc", gpus=8, terminationGracePeriodSeconds=300, **URGENT, **RED)
    cluster = start(teams(team("red", 8), team("green", 16)), *h100("abc"), *running)

    cluster.api.create_all(gang("train", 2, **GREEN))
    wait_until(lambda: len(cluster.living() & {"a0", "b0", "c0"}) == 1, "two evictions")
    cluster.api.create_all(pod(f"again-{n}", gpus=8, **URGENT, **RED) for n in range(2))
    for name in {"a0", "b0", "c0"} - cluster.living():
        cluster.api.delete("Pod", name, "red")
    cluster.wait_whole("train", 2)
    cluster.settle()

    assert (cluster.usage(), len(cluster.living())) == ({"red": 8, "green": 16}, 5)


def test_a_burst_of_urgent_pods_takes_only_what_was_borrowed(start):
    cluster = start(teams(team("red", 29)), *h100("abcd"), *filling("abcd", **RED))

    cluster.api.create_all(pod(f"urgent-{n}", gpus=1, **URGENT, **GREEN) for n in range(10))

    cluster.wait_usage(red=29, green=3)
    cluster.settle()
    assert cluster.usage() == {"red": 29, "green": 3}


def test_priority_still_preempts_within_a_team_that_has_nothing_to_reclaim(start):
    running = (
        pod("own", gpus=4, node="a", priorityClassName="teams-10", **GREEN),
        pod("theirs", gpus=4, node="a", **RED),
    )
    cluster = start(teams(team("red", 4), team("green", 8)), *h100("a"), *running)

    cluster.api.create(pod("urgent", gpus=4, **URGENT, **GREEN))

    cluster.api.wait_bound("urgent", "green")
    assert cluster.living() == {"theirs", "urgent"}


@pytest.mark.parametrize("scheduler", ["kube-scheduler"])
def test_a_nominee_that_a_guarantee_keeps_out_stops_blocking_its_node(start):
    cluster = start(teams(team("red", 4)), *h100("a"), pod("guaranteed", gpus=4, node="a", **RED))
    api = cluster.api
    api.create(pod("nominee", gpus=8, schedulingGates=[{"name": "wait"}], **URGENT))
    api.patch("Pod", "nominee", {"status": {"nominatedNodeName": "a"}}, subresource="status")
    api.patch("Pod", "nominee", {"spec": {"schedulingGates": None}})

    wait_until(lambda: "nominatedNodeName" not in api.get("Pod", "nominee")["status"], "the withdrawal")

    assert cluster.place(pod("small", gpus=4)) == "a"
    assert "guaranteed" in cluster.living()


@pytest.mark.usefixtures("claim_controller")
@pytest.mark.parametrize("scheduler", ["kube-scheduler"])
def test_claims_are_capped_with_none_left_allocated_and_are_reclaimed(start):
    templates = (claim_template("gpus-2", request(count=2), namespace=name) for name in ("red", "green"))
    cluster = start(teams(team("red", 0, 6), team("green", 4)), *definitions(), *templates, *dra_nodes("a"))

    cluster.api.create_all(claimant(f"red-{n}", 2, **RED) for n in range(8))
    cluster.wait_whole("red", 3)
    cluster.settle()
    assert sum("allocation" in each["status"] for each in cluster.api.list("ResourceClaim")) == 3

    cluster.api.create_all(claimant(f"green-{n}", 2, **GREEN) for n in range(2))
    cluster.wait_whole("green", 2)
    assert len(cluster.bound("red-")) == 2


def test_a_burst_never_passes_a_cap_across_a_failover(control_plane, certs, api, scheduler):
    options = {"lease_seconds": 2, "policy": teams(team("red", cap=150)), "kind": TeamsCluster}
    with ExtenderReplicas(control_plane, certs, *SCHEDULERS[scheduler], **options) as replicas:
        leader = replicas.leader()
        leader.given(*h100([f"n{n}" for n in range(64)]))
        if scheduler == "kube-scheduler":
            replicas.start_scheduler()
        with every_change(api) as changes:
            leader.proxy.faults.reply_delay = 0.2  # so that many binds are under way
            api.create_all(pod(f"p{n}", gpus=1, **RED) for n in range(140))
            wait_until(lambda: len(leader.bound()) >= 20, "the first binds")
            leader.extender.process.kill()
            api.create_all(pod(f"q{n}", gpus=1, **RED) for n in range(360))

            wait_until(lambda: len(leader.bound()) >= 150, "the cap to be reached", timeout=60)
            last = api.create(pod("last", gpus=1, **RED))["metadata"]["name"]
            api.wait_refused(last, "would pass its cap", "red")

    assert peak_usage(changes)["red"] == 150
