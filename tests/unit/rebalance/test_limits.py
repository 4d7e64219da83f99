"""Eviction limits, disruption budgets, and which nodes a round looks at."""

from collections import Counter

import pytest

from extender.rebalance.planning import allowance
from tests.harness.builders import WEB, disruption_budget, node, tainted_node
from tests.harness.in_process.planner import destinations, evicted, notes_of
from tests.harness.rebalance_policies import profile
from tests.unit.rebalance.support import (
    EVERY_OLD_POD,
    EVERY_POD_ON_A_TAINT,
    failed,
    plan,
    resident,
    two_nodes,
)

BY_PODS = {"thresholds": {"pods": 0}, "targetThresholds": {"pods": 3}}
either_way = pytest.mark.parametrize(
    "plugins", [EVERY_OLD_POD, EVERY_POD_ON_A_TAINT], ids=["removal", "move"]
)


def grid():
    """Three pods for each of two nodes and two namespaces, and a node for them to go to."""
    pods = [resident(f"{on}{n}", on, namespace=space) for on in "ab" for space in "xy" for n in range(3)]
    return [tainted_node("a"), tainted_node("b"), node("c"), *pods]


def web(count, **options):
    return [
        tainted_node("a"),
        node("b"),
        *(resident(f"web-{n}", labels=WEB, **options) for n in range(count)),
    ]


@either_way
def test_each_limit(plugins):
    assert len(plan(grid(), plugins).moves) == 12
    assert len(plan(grid(), plugins, maxNoOfPodsToEvictTotal=5).moves) == 5
    per_node = plan(grid(), plugins, maxNoOfPodsToEvictPerNode=2)
    assert Counter(move.pod.node for move in per_node.moves) == {"a": 2, "b": 2}
    per_namespace = plan(grid(), plugins, maxNoOfPodsToEvictPerNamespace=4)
    assert Counter(move.pod.namespace for move in per_namespace.moves) == {"x": 4, "y": 4}


@pytest.mark.parametrize("scope", ["Total", "PerNode", "PerNamespace"])
def test_zero_evicts_nothing_and_says_so(scope):
    planned = plan(grid(), EVERY_OLD_POD | EVERY_POD_ON_A_TAINT, **{f"maxNoOfPodsToEvict{scope}": 0})
    assert planned.moves == []
    assert f"maxNoOfPodsToEvict{scope} is reached" in notes_of(planned)


@pytest.mark.parametrize(("scope", "total"), [("Total", 4), ("PerNode", 8), ("PerNamespace", 8)])
def test_profiles_share_the_limits(scope, total):
    first = profile({"PodLifeTime": {"maxPodLifeTimeSeconds": 1, "namespaces": {"include": ["x"]}}})
    planned = plan(
        grid(), profiles=[first, profile(EVERY_POD_ON_A_TAINT)], **{f"maxNoOfPodsToEvict{scope}": 4}
    )
    assert len(planned.moves) == total


def test_a_pod_that_two_plugins_want_is_evicted_once():
    assert evicted(plan(web(2), EVERY_OLD_POD | EVERY_POD_ON_A_TAINT)) == ["web-0", "web-1"]


def test_a_refused_pod_uses_none_of_the_limit():
    objects = [*web(1), resident("bare", owner=None), resident("huge", cpu=64)]
    assert evicted(plan(objects, EVERY_POD_ON_A_TAINT, maxNoOfPodsToEvictTotal=1)) == ["web-0"]


def test_low_node_utilization_has_its_own_limit_per_node():
    objects = [*grid(), node("d")]
    assert len(plan(objects, {"LowNodeUtilization": BY_PODS}).moves) == 6
    planned = plan(objects, {"LowNodeUtilization": BY_PODS | {"evictionLimits": {"node": 1}}})
    assert sorted(move.pod.node for move in planned.moves) == ["a", "b"]


@pytest.mark.parametrize("total", [None, 100])
def test_a_round_has_a_ceiling_of_its_own(monkeypatch, total):
    monkeypatch.setattr(allowance, "MAX_MOVES", 7)
    planned = plan(grid(), EVERY_OLD_POD, maxNoOfPodsToEvictTotal=total)
    assert (len(planned.moves), planned.notes) == (7, ["the limit of 7 moves in a round is reached"])


@either_way
@pytest.mark.parametrize("allowed", [0, 2])
def test_a_budget_gives_as_many_moves_as_it_allows(plugins, allowed):
    elsewhere = disruption_budget("web", WEB, 0, namespace="other")
    assert len(plan([*web(4), disruption_budget("web", WEB, allowed), elsewhere], plugins).moves) == allowed


@either_way
def test_a_pod_under_two_budgets_stays(plugins):
    planned = plan([*web(1), disruption_budget("one", WEB, 5), disruption_budget("all", {}, 5)], plugins)
    assert planned.moves == []
    assert "two disruption budgets" in notes_of(planned)


@pytest.mark.parametrize(
    ("spec", "status", "goes"),
    [
        ({}, {"currentHealthy": 1, "desiredHealthy": 2}, False),
        ({}, {"currentHealthy": 2, "desiredHealthy": 2}, True),
        ({"unhealthyPodEvictionPolicy": "AlwaysAllow"}, {"currentHealthy": 1, "desiredHealthy": 2}, True),
    ],
)
def test_a_spent_budget_holds_an_unready_pod_only_where_the_api_server_would(spec, status, goes):
    objects = [
        *web(1),
        resident("sick", labels=WEB, ready=False),
        disruption_budget("web", WEB, 0, status=status, **spec),
    ]
    assert evicted(plan(objects, EVERY_OLD_POD)) == ["sick"] * goes


def test_pending_and_finished_pods_neither_need_nor_use_a_budget():
    starting = resident("a-starting", labels=WEB, ready=False, status={"phase": "Pending"})
    objects = [*web(2), starting, failed("b-failed", labels=WEB), disruption_budget("web", WEB, 1)]
    assert evicted(plan(objects, EVERY_OLD_POD)) == ["a-starting", "b-failed", "web-0"]


@pytest.mark.parametrize("scheduler", ["kube-extender", "default-scheduler"])
@pytest.mark.parametrize(
    "plugins",
    [
        EVERY_POD_ON_A_TAINT,
        {"LowNodeUtilization": {"thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 70}}},
    ],
    ids=["violation", "balance"],
)
def test_ten_candidates_with_room_for_one_give_one_move(plugins, scheduler):
    pods = [resident(f"web-{n}", cpu=2, labels={"n": str(n)}, schedulerName=scheduler) for n in range(10)]
    planned = plan(
        [tainted_node("a", cpu=20), node("b", cpu=3), *pods, disruption_budget("first", {"n": "0"}, 0)],
        plugins,
    )
    assert destinations(planned) == {"web-1": "b"}
    assert "default/web-0: its disruption budget allows no more" in notes_of(planned)
    assert "default/web-2 and 7 more: no node that would help" in notes_of(planned)


def test_node_selector_limits_the_nodes_that_lose_pods():
    nodes = [node(name, labels={"pool": pool}) for name, pool in zip("abc", "xxy", strict=True)]
    objects = [*nodes, *(resident(f"on-{name}", name) for name in "abc")]
    assert evicted(plan(objects, EVERY_OLD_POD, nodeSelector="pool in (x)")) == ["on-a", "on-b"]
    assert plan(objects, EVERY_OLD_POD, nodeSelector="pool=y") == (
        [],
        ["fewer than two nodes are Ready and selected"],
    )


def test_unready_nodes_are_left_out_and_cordoned_ones_are_not():
    down, unreported = node("down"), node("unreported")
    down["status"]["conditions"][0]["status"] = "Unknown"
    del unreported["status"]["conditions"]
    pods = [resident(name, name) for name in ("down", "cordoned", "gone")]
    planned = plan([down, unreported, node("cordoned", unschedulable=True), *pods], EVERY_OLD_POD)
    assert destinations(planned) == {"cordoned": "unreported"}


def test_an_idle_round_says_why():
    assert plan(two_nodes()).notes == ["the policy enables no plugin"]
    assert plan(two_nodes(), EVERY_OLD_POD).notes == ["PodLifeTime: no pod needs to go"]
