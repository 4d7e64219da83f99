"""RemoveDuplicates and RemovePodsViolatingTopologySpreadConstraint."""

from collections import Counter

import pytest

from extender.model.pod.footprint import PREFERRED
from tests.harness.builders import (
    HOSTNAME,
    NO_SCHEDULE,
    app_budget,
    node,
    pod,
    preferred_nodes,
    replicas,
    spread_constraint,
)
from tests.harness.in_process.planner import InProcessPlanner, evicted, notes_of, routes
from tests.harness.rebalance_policies import policy_of

DUPLICATES = {"RemoveDuplicates": {}}
SKEWED = "a" * 7 + "b" * 5 + "c" * 3


def spread(*kinds, **args):
    return {"RemovePodsViolatingTopologySpreadConstraint": {"constraints": list(kinds)} | args}


def zones(**third):
    return [node("a", zone="a"), node("b", zone="b"), node("c", zone="c", **third)]


def spreading(layout, *, constraint=None, **options):
    constraints = [spread_constraint({"app": "web"}, **constraint or {})]
    return replicas("web", layout, cpu=1, topologySpreadConstraints=constraints, **options)


def settled(planner, plugins):
    """Pods per node after one round, which must leave nothing for the next."""
    planner.apply(planner.plan(policy := policy_of(plugins)))
    assert not planner.plan(policy).moves
    return planner.pods_per_node()


@pytest.mark.parametrize("steered", [True, False])
def test_duplicates_end_at_each_nodes_share(steered):
    planner = InProcessPlanner(*map(node, "abc"), *replicas("web", "aaaaaa"), steered=steered)
    assert settled(planner, DUPLICATES) == {"a": 2, "b": 2, "c": 2}


@pytest.mark.parametrize("unusable", [{"unschedulable": True}, {"taints": NO_SCHEDULE}, {"cpu": 1}])
def test_a_node_that_could_never_take_the_pod_has_no_share(unusable):
    planner = InProcessPlanner(node("a"), node("b"), node("c", **unusable), *replicas("web", "aaaaab", cpu=2))
    assert settled(planner, DUPLICATES) == {"a": 3, "b": 3}


def test_duplicates_stay_when_the_other_node_is_full():
    planner = InProcessPlanner(node("a"), node("b"), pod("full", node="b", cpu=32), *replicas("web", "aa"))
    plan = planner.plan(policy_of(DUPLICATES))
    assert not plan.moves
    assert "Insufficient cpu" in notes_of(plan)


@pytest.mark.parametrize(
    "args", [{"excludeOwnerKinds": ["ReplicaSet"]}, {"namespaces": {"exclude": ["default"]}}]
)
def test_duplicates_that_the_args_leave_out_stay(args):
    planner = InProcessPlanner(node("a"), node("b"), *replicas("web", "aa"))
    assert planner.plan(policy_of(DUPLICATES)).moves
    assert not planner.plan(policy_of({"RemoveDuplicates": args})).moves


def test_pods_with_other_images_are_no_duplicates():
    pods = replicas("web", "aa")
    pods[0]["spec"]["containers"][0]["image"] = "other"
    assert not InProcessPlanner(node("a"), node("b"), *pods).plan(policy_of(DUPLICATES)).moves


def test_a_protected_duplicate_stays_and_counts():
    pods = replicas("web", "aa")
    pods[0]["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    assert sorted(evicted(InProcessPlanner(node("a"), node("b"), *pods).plan(policy_of(DUPLICATES)))) == [
        "web-1"
    ]


@pytest.mark.parametrize("steered", [True, False])
@pytest.mark.parametrize("hard", [True, False])
def test_skewed_zones_end_level(steered, hard):
    planner = InProcessPlanner(*zones(), *spreading(SKEWED, constraint={"hard": hard}), steered=steered)
    assert settled(planner, spread("DoNotSchedule", "ScheduleAnyway")) == {"a": 5, "b": 5, "c": 5}


@pytest.mark.parametrize("steered", [True, False])
@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("third", [{"cpu": 3}, {"taints": NO_SCHEDULE}, {"unschedulable": True}])
def test_nothing_moves_when_the_small_zone_can_take_no_pod(steered, hard, third):
    planner = InProcessPlanner(
        *zones(**third), *spreading(SKEWED, constraint={"hard": hard}), steered=steered
    )
    plan = planner.plan(policy_of(spread("DoNotSchedule", "ScheduleAnyway")))
    assert not plan.moves
    assert "no node that would help takes it" in notes_of(plan)


def test_a_tainted_zone_is_not_compared_when_the_constraint_honours_taints():
    planner = InProcessPlanner(
        *zones(taints=NO_SCHEDULE), *spreading(SKEWED, constraint={"nodeTaintsPolicy": "Honor"})
    )
    assert settled(planner, spread()) == {"a": 6, "b": 6, "c": 3}


def test_room_for_one_pod_is_used_once():
    assert settled(InProcessPlanner(*zones(cpu=4), *spreading(SKEWED)), spread()) == {"a": 6, "b": 5, "c": 4}


@pytest.mark.parametrize(
    ("constraint", "args"),
    [
        ({"max_skew": 4}, {}),
        ({"hard": False}, {}),
        ({}, {"labelSelector": {"matchLabels": {"app": "other"}}}),
        ({"key": "rack"}, {}),
    ],
)
def test_a_constraint_that_is_met_or_not_asked_about_moves_nothing(constraint, args):
    planner = InProcessPlanner(*zones(), *spreading(SKEWED, constraint=constraint))
    assert not planner.plan(policy_of(spread(**args))).moves


def test_the_lowest_priority_goes_first_and_the_budget_holds():
    pods = spreading(SKEWED, priority=5)
    pods[4]["spec"]["priority"] = 0
    assert sorted(
        evicted(InProcessPlanner(*zones(), *pods, app_budget("web", 1)).plan(policy_of(spread())))
    ) == ["web-4"]


def test_each_revision_is_levelled_by_itself_with_match_label_keys():
    pods = spreading("aabb", constraint={"matchLabelKeys": ["revision"]})
    for each in pods:
        each["metadata"]["labels"]["revision"] = each["spec"]["nodeName"]
    plan = InProcessPlanner(*zones()[:2], *pods).plan(policy_of(spread()))
    assert routes(plan) == {("a", "b"): 1, ("b", "a"): 1}


def test_zones_and_hosts_are_both_levelled():
    constraints = [
        spread_constraint({"app": "web"}),
        spread_constraint({"app": "web"}, key=HOSTNAME, hard=False),
    ]
    nodes = [node(name, zone=zone) for name, zone in zip("abcd", "xxyy", strict=True)]
    planner = InProcessPlanner(*nodes, *replicas("web", "a" * 8, topologySpreadConstraints=constraints))
    assert settled(planner, spread("DoNotSchedule", "ScheduleAnyway")) == Counter("aabbccdd")


def test_another_plugin_does_not_skew_what_is_level():
    pods = spreading("aabb", constraint={"hard": False}, affinity=preferred_nodes(HOSTNAME, "a"))
    affinity = {"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]}}
    assert (
        not InProcessPlanner(*zones()[:2], *pods).plan(policy_of(affinity | spread("ScheduleAnyway"))).moves
    )


def test_packing_gpus_does_not_skew_what_is_level():
    nodes = [node(name, zone=name, resources={"nvidia.com/gpu": 8}) for name in "ab"]
    planner = InProcessPlanner(*nodes, *spreading("ab", constraint={"hard": False}, gpus=1))
    packing = {"DefragmentGPUs": {"freeNodes": 1}}
    assert planner.plan(policy_of(packing)).moves
    assert not planner.plan(policy_of(packing | spread("ScheduleAnyway"))).moves
