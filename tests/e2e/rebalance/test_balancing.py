"""Balancing plugins reach their goal, by the moves of the dry run, and then stop."""

import pytest

from tests.e2e.rebalance.cluster import PACKER, STEERED, STOCK, UNHELPFUL, app, small_nodes
from tests.e2e.rebalance.rebalancer import UTILIZATION, assert_as_planned, name_of, results
from tests.harness.builders import GPU, disruption_budget, gpu_node, node, spread_constraint
from tests.harness.rebalance_policies import policy_document


@pytest.mark.parametrize("scheduler", [STEERED, STOCK])
def test_a_new_empty_node_takes_load(cluster, rebalancer, scheduler):
    cluster.given(small_nodes("a", "b"), app("web", {"a": 8, "b": 8}, scheduler, cpu=1))
    cluster.api.create(*small_nodes("new"))
    planned = rebalancer.plan(UTILIZATION)["moves"]
    assert [move["steered"] for move in planned] == [scheduler == STEERED] * 2

    assert_as_planned(rebalancer.apply(UTILIZATION), planned)
    assert cluster.spread("web") == {"a": 7, "b": 7, "new": 2}

    rebalancer.repeat(UTILIZATION)
    assert cluster.evicted() == list(map(name_of, planned))
    assert cluster.node_records() == {}


def test_a_node_is_not_relieved_again_while_the_evicted_pod_terminates(cluster, rebalancer):
    cluster.given(small_nodes("a", "new"), app("web", {"a": 8}, cpu=1, terminationGracePeriodSeconds=30))
    assert results(rebalancer.apply(UTILIZATION)) == ["moved"]
    assert rebalancer.plan(UTILIZATION)["moves"] == []


def test_high_node_utilization_empties_a_node_that_stays_empty(cluster, rebalancer):
    """By the scores alone, each replacement would return to the emptiest node."""
    emptying = policy_document({"HighNodeUtilization": {"thresholds": {"cpu": 25}}})
    cluster.given(small_nodes("a", "b", "thin"), app("web", {"a": 4, "b": 4, "thin": 2}, cpu=1))
    planned = rebalancer.plan(emptying)["moves"]
    assert [move["from"] for move in planned] == ["thin", "thin"]

    assert_as_planned(rebalancer.apply(emptying), planned)
    rebalancer.repeat(emptying)
    assert cluster.evicted() == list(map(name_of, planned))
    assert cluster.spread("web") == {"a": 5, "b": 5}


def test_zones_at_7_5_3_stay_while_the_small_one_is_full(cluster, rebalancer):
    levelling = policy_document({"RemovePodsViolatingTopologySpreadConstraint": {}})
    constraints = [spread_constraint({"app": "web"})]
    cluster.given(
        [node("a", cpu=10, zone="a"), node("b", cpu=10, zone="b"), node("c", cpu=3, zone="c")],
        app("web", {"a": 7, "b": 5, "c": 3}, cpu=1, topologySpreadConstraints=constraints),
    )
    rebalancer.repeat(levelling)
    assert cluster.evicted() == []

    cluster.api.create(node("c2", cpu=10, zone="c"))
    planned = rebalancer.plan(levelling)["moves"]
    assert_as_planned(rebalancer.apply(levelling), planned)
    assert cluster.spread("web") == {"a": 5, "b": 5, "c": 3, "c2": 2}


def test_a_move_that_did_not_help_is_remembered_across_a_restart(cluster, rebalancer):
    cluster.given(small_nodes("a", "new"), app("web", {"a": 9}, PACKER, cpu=1))

    moves = rebalancer.apply(UTILIZATION, exit_code=1)
    assert results(moves) == ["unhelpful", "skipped"]
    assert (moves[0]["to"], moves[0]["landedOn"]) == ("new", "a")
    cluster.wait_all_ready()
    rebalancer.repeat(UTILIZATION)
    assert cluster.evicted() == [name_of(moves[0])]

    assert cluster.node_records().keys() == {("a", UNHELPFUL)}
    cluster.expire_records()
    assert len(rebalancer.plan(UTILIZATION)["moves"]) == 2
    assert rebalancer.apply(policy_document({"RemoveFailedPods": {}})) == []
    assert cluster.node_records() == {}


def test_it_is_remembered_by_the_process_if_no_node_can_be_patched(cluster, rebalancer, proxy):
    cluster.given(small_nodes("a", "new"), app("web", {"a": 9}, PACKER, cpu=1))
    proxy.replies["PATCH", "/api/v1/nodes/a"] = 403, {"message": "forbidden"}

    rebalancer.repeat(UTILIZATION)
    assert (len(cluster.evicted()), cluster.node_records()) == (1, {})


def test_replicas_go_one_at_a_time_and_a_gpu_policy_leaves_the_cpu_pod(cluster, rebalancer):
    emptying = policy_document({"HighNodeUtilization": {"thresholds": {GPU: 40}}})
    cluster.given(
        [gpu_node("busy"), gpu_node("thin")],
        app("big", {"busy": 1}, gpus=5),
        app("serve", {"thin": 3}, gpus=1),
        app("cpu", {"thin": 1}),
    )
    planned = rebalancer.plan(emptying)["moves"]
    cluster.kubelet.start_seconds, before = 0.5, len(cluster.kubelet.history)

    assert_as_planned(rebalancer.apply(emptying), planned)
    assert cluster.evicted() == list(map(name_of, planned))
    steps = [state for state, name in cluster.kubelet.history[before:] if name.startswith("serve")]
    assert [state for state in steps if state in ("stopping", "ready")][-6:] == ["stopping", "ready"] * 3
    assert (cluster.spread("serve"), cluster.spread("cpu")) == ({"busy": 3}, {"thin": 1})


def test_ten_candidates_with_room_for_one_make_one_move(cluster, rebalancer):
    """The first in line has a zero budget."""
    draining = policy_document({"RemovePodsViolatingNodeTaints": {}})
    tainted = node("old", cpu=10, taints=[{"key": "retired", "effect": "NoSchedule"}])
    cluster.given([tainted, node("spare", cpu=1)], *(app(f"app{n}", {"old": 1}, cpu=1) for n in range(10)))
    assert name_of(*rebalancer.plan(draining)["moves"]).startswith("app0-")
    cluster.protect(disruption_budget("app0", {"app": "app0"}, maxUnavailable=0), allowed=0)

    (planned,) = rebalancer.plan(draining)["moves"]
    assert (name_of(planned)[:5], planned["to"]) == ("app1-", "spare")
    assert_as_planned(rebalancer.apply(draining), [planned])
    assert rebalancer.apply(draining) == []
    assert cluster.evicted() == [name_of(planned)]
