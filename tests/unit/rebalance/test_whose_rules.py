"""A pod is predicted by the rules and scores of its own scheduler."""

import json

import pytest

from tests.harness.builders import HOSTNAME, annotations, gpu_node, pod, replicas
from tests.harness.in_process.planner import InProcessPlanner, notes_of, routes
from tests.harness.rebalance_policies import policy_of
from tests.unit.rebalance.test_defragment import defragment, served

ANOTHER = {"schedulerName": "another"}


def created(raw, year):
    raw["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return raw


@pytest.mark.parametrize("models", ["H100", "H100, A100"])
@pytest.mark.parametrize("steered", [False, True])
def test_our_annotations_hold_a_pod_back_only_if_its_scheduler_reads_them(models, steered):
    pods = replicas("web", "hh", gpus=1, **annotations(gpu_models=models))
    planner = InProcessPlanner(gpu_node("h", card="H100"), gpu_node("a"), *pods, steered=steered)

    assert routes(planner.plan(policy_of({"RemoveDuplicates": {}}))) == ({} if steered else {("h", "a"): 1})


@pytest.mark.parametrize(("scheduler", "moves"), [(ANOTHER, 0), ({}, 1)])
def test_a_waiting_pod_is_expected_where_its_own_scheduler_would_put_it(scheduler, moves):
    nodes = gpu_node("h", card="H100", cpu=8), gpu_node("a", cpu=96), gpu_node("b", cpu=96)
    small = created(pod("small", gpus=1, cpu=4, **annotations(gpu_models="H100, A100"), **scheduler), 2020)
    planner = InProcessPlanner(
        *nodes, *replicas("web", "ab", gpus=1), small, created(pod("big", gpus=8), 2021)
    )

    assert len(planner.plan(defragment()).moves) == moves


@pytest.mark.parametrize(("models", "moves"), [("H100", 0), ("H100, A100", 1)])
def test_under_shadow_a_move_must_suit_the_built_in_scheduler_too(models, moves):
    tainted = gpu_node("h", card="H100", taints=[{"key": "repair", "effect": "NoSchedule"}])
    pods = replicas("web", "h", gpus=1, **annotations(gpu_models=models))
    planner = InProcessPlanner(tainted, gpu_node("a"), *pods, config={"enforcement": "shadow"})

    assert len(planner.plan(policy_of({"RemovePodsViolatingNodeTaints": {}})).moves) == moves


@pytest.mark.parametrize(("year", "cleared"), [(2020, []), (2999, [("second", "b")])])
def test_a_waiting_pod_whose_cap_has_relaxed_needs_no_move(year, cleared):
    job = {"app": "train"}
    rule = {
        "topologyKey": HOSTNAME,
        "maxPerDomain": 1,
        "labelSelector": {"matchLabels": job},
        "relaxAfter": "5m",
    }
    second = created(pod("second", gpus=4, labels=job, **annotations(spread=json.dumps(rule))), year)
    first = pod("first", gpus=1, labels=job, node="a")
    plan = InProcessPlanner(
        gpu_node("a"), gpu_node("b", gpus=4), first, *replicas("web", "ab", gpus=1), second
    ).plan(defragment())

    assert served(plan) == cleared
    assert ("it fits without any move" in notes_of(plan)) == (not cleared)
