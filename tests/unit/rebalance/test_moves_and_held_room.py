"""Room that is held for a waiting job takes no replacement, and is cleared only for that job."""

import pytest

from tests.harness.builders import gpu_node, pod, replicas, with_metadata
from tests.harness.in_process.planner import InProcessPlanner, routes
from tests.harness.rebalance_policies import policy_of
from tests.unit.rebalance.defragment_support import defragment, gang, gpu_nodes, held, seats


def older_than_the_hold(pods):
    return [with_metadata(each, creationTimestamp="2019-01-01T00:00:00Z") for each in pods]


@pytest.mark.parametrize(("steered", "priority"), [(True, 0), (True, 9), (False, 0)])
def test_no_replacement_is_sent_into_held_room(steered, priority):
    big, pods = pod("big", gpus=8), older_than_the_hold(replicas("web", "aa", gpus=1, priority=priority))
    planner = InProcessPlanner(gpu_node("a"), held(gpu_node("b"), big), *pods, big, steered=steered)
    assert not planner.plan(policy_of({"RemoveDuplicates": {}})).moves
    planner.objects.remove(big)
    assert routes(planner.plan(policy_of({"RemoveDuplicates": {}}))) == {("a", "b"): 1}


def test_a_replacement_may_use_the_part_of_a_node_that_is_not_held():
    half = pod("half", gpus=4)
    planner = InProcessPlanner(gpu_node("a"), held(gpu_node("b"), half), *replicas("web", "aa", gpus=1), half)
    assert routes(planner.plan(policy_of({"RemoveDuplicates": {}}))) == {("a", "b"): 1}


def test_an_old_pod_stays_if_its_replacement_could_not_return_to_its_held_node():
    big = pod("big", gpus=8)
    pods = older_than_the_hold(replicas("web", "a", gpus=1))
    planner = InProcessPlanner(held(gpu_node("a"), big), gpu_node("b", gpus=0), *pods, big)
    policy = policy_of({"PodLifeTime": {"maxPodLifeTimeSeconds": 60}})
    assert not planner.plan(policy).moves
    planner.objects.remove(big)
    assert routes(planner.plan(policy)) == {("a", "a"): 1}


def test_the_nodes_that_a_gang_holds_are_cleared_for_it_before_cheaper_ones():
    first, second = gang(2)
    nodes = [*gpu_nodes("ab"), held(gpu_node("c"), first), held(gpu_node("d"), second)]
    plan = InProcessPlanner(*nodes, *replicas("web", "abccdd", gpus=1), first, second).plan(defragment())
    assert seats(plan) == ["cd"]
    assert {move.to for move in plan.moves} <= {"a", "b"}


def test_a_held_node_is_cleared_for_its_holder_and_not_for_a_pod_of_the_same_size():
    rival, holder = pod("a-rival", gpus=8), pod("holder", gpus=8)
    pods = [*replicas("web", "ab", gpus=1), pod("fixed", node="b", gpus=1), pod("c", node="c", gpus=1)]
    planner = InProcessPlanner(held(gpu_node("a"), holder), *gpu_nodes("bc"), *pods, rival, holder)
    [batch] = planner.plan(defragment()).batches
    assert [(each.placed.name, each.placed.node) for each in batch.beneficiaries] == [("holder", "a")]
