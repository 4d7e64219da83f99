"""DefragmentGPUs makes room for a whole gang, or moves nothing for it."""

import pytest

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects
from extender.model.parsing.objects import objects_in
from extender.model.pod.footprint import REQUIRED
from extender.model.policy import Policy
from extender.placement.engine import Engine
from extender.rebalance.execution.revalidate import reason_to_skip
from extender.rebalance.state.census import Census
from tests.harness.builders import HOSTNAME, app_budget, gpu_node, pod, replicas
from tests.harness.in_process.planner import InProcessPlanner, evicted, notes_of, routes
from tests.unit.rebalance.defragment_support import defragment, gang, gpu_nodes, held, member, reserved, seats

NO_ROOM = "no allowed moves make room for the 2 pods that its gang needs at once"


def fragmented(*objects, **options):
    return InProcessPlanner(*gpu_nodes("abcd"), *replicas("web", "aabbccdd", gpus=1), *objects, **options)


def test_one_batch_clears_a_node_for_each_member():
    plan = fragmented(*gang(2)).plan(defragment())
    assert seats(plan) == ["ab"]
    assert routes(plan) == {("a", "c"): 2, ("b", "c"): 2}
    assert {move.reason for move in plan.moves} == {"makes room for the gang default/train"}


def test_a_member_that_fits_needs_no_move_and_no_replacement_takes_its_room():
    plan = InProcessPlanner(*gpu_nodes("abc"), *replicas("web", "bcc", gpus=1), *gang(2)).plan(defragment())
    assert (seats(plan), routes(plan)) == (["ab"], {("b", "c"): 1})


def test_a_gang_that_fits_moves_nothing_and_keeps_its_room_from_the_next():
    pods = [*replicas("web", "cdd", gpus=1), *gang(2, priority=1), pod("big", gpus=8)]
    plan = InProcessPlanner(*gpu_nodes("abcd"), *pods).plan(defragment())
    assert seats(plan) == ["c"]
    assert "default/train-0 and 1 more: its gang fits without any move" in notes_of(plan)


@pytest.mark.parametrize(("most", "moves"), [(2, 2), (1, 0)])
def test_two_members_share_a_node_within_its_limit_of_moves(most, moves):
    pods = [*replicas("web", "aa", gpus=3), pod("b", node="b", gpus=5), pod("c", node="c", gpus=5)]
    plan = InProcessPlanner(*gpu_nodes("abc"), *pods, *gang(2, gpus=4)).plan(defragment(maxMovesPerNode=most))
    assert (len(plan.moves), seats(plan)) == (moves, ["aa"] if moves else [])


def test_one_move_can_make_room_for_two_members():
    nodes = [gpu_node("a", labels={"pool": "train"}), gpu_node("b"), gpu_node("c")]
    waiting = gang(2, gpus=4, nodeSelector={"pool": "train"})
    plan = InProcessPlanner(*nodes, *replicas("web", "ab", gpus=7), *waiting).plan(defragment())
    assert (seats(plan), routes(plan)) == (["aa"], {("a", "c"): 1})


def test_no_replacement_goes_to_the_node_that_the_next_member_needs():
    """Packing would send the pod of `a` to `b`."""
    pods = [*replicas("web", "abbbb", gpus=1), pod("fixed", node="c", gpus=1)]
    plan = InProcessPlanner(*gpu_nodes("abc"), *pods, *gang(2)).plan(defragment())
    assert (seats(plan), routes(plan)) == (["ab"], {("a", "c"): 1, ("b", "c"): 4})


def test_a_node_that_cannot_be_cleared_after_all_takes_replacements():
    pinned = replicas("pinned", "b", gpus=1, nodeSelector={HOSTNAME: "b"})
    pods = [*replicas("web", "acc", gpus=1), *pinned, *gang(2)]
    plan = InProcessPlanner(*gpu_nodes("abc"), *pods).plan(defragment(moveSingleReplicas=True))
    assert (seats(plan), routes(plan)) == (["ac"], {("a", "b"): 1, ("c", "b"): 2})


def test_a_launcher_with_no_gpu_gets_room_too_and_its_workers_follow_it():
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"role": "launcher"}}}
    launcher = member(0, 2, gpus=0, labels={"role": "launcher"}, nodeSelector={HOSTNAME: "c"})
    plan = fragmented(member(1, 2, affinity={"podAffinity": {REQUIRED: [term]}}), launcher).plan(defragment())
    assert (seats(plan), len(plan.moves)) == (["cc"], 2)


def test_moves_for_part_of_a_gang_are_taken_back_and_serve_the_next_pod():
    """Once `a` is cleared for the gang, the pods of `b`, `c` and `d` each find no place."""
    nodes = [*(gpu_node(name, gpus=4, labels={"pool": "train"}) for name in "abcd"), gpu_node("e", gpus=3)]
    pods = [*replicas("web", "abcd", gpus=3), *gang(2, gpus=4, priority=1), pod("next", gpus=4)]
    plan = InProcessPlanner(*nodes, gpu_node("f", gpus=2), *pods).plan(defragment())
    assert [(move.reason, move.to) for move in plan.moves] == [("makes room for default/next", "e")]
    assert f"default/train-0 and 1 more: {NO_ROOM}" in notes_of(plan)


@pytest.mark.parametrize("limit", ["maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNamespace"])
def test_limits_count_the_moves_of_a_gang_together(limit):
    planner = fragmented(*gang(2))
    assert len(planner.plan(defragment({limit: 4})).moves) == 4
    plan = planner.plan(defragment({limit: 3}))
    assert not plan.moves
    assert f"{limit} is reached" in notes_of(plan)
    assert NO_ROOM in notes_of(plan)


@pytest.mark.parametrize(("allowed", "cleared"), [(0, []), (1, ["ab"])])
def test_a_budget_of_one_serves_one_gang_whose_moves_take_turns(allowed, cleared):
    planner = fragmented(*gang(2, priority=1), pod("next", gpus=8), app_budget("web", allowed))
    assert seats(planner.plan(defragment())) == cleared


@pytest.mark.parametrize(
    ("members", "note"),
    [
        (gang(3)[:2], "has 3 pods; it has 2"),
        ([member(0, 2), member(1, 2, schedulingGates=[{"name": "quota"}])], "has 2 pods; it has 1"),
        ([member(0, 2), member(1, 2) | {"status": {"phase": "Failed"}}], "has 2 pods; it has 1"),
        ([member(0, 2), member(1, 2) | {"status": {"nominatedNodeName": "a"}}], "already preempting"),
        ([member(0, 2), member(1, 2, gpus=9)], "a member of its gang would not fit even an empty node"),
        (gang(4), "too few idle GPUs for the 4 pods"),
    ],
)
def test_gangs_that_moves_would_not_start(members, note):
    plan = fragmented(*members).plan(defragment())
    assert not plan.moves
    assert note in notes_of(plan)


def test_no_room_is_made_for_a_gang_when_gangs_are_switched_off():
    plan = fragmented(*gang(2), config={"gangs": {"enabled": False}}).plan(defragment())
    assert not plan.moves
    assert "gangs.enabled is false" in notes_of(plan)


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_members_that_run_or_have_succeeded_count_towards_the_size(phase):
    first = member(0, 3, gpus=0, node="d") | {"status": {"phase": phase}}
    assert seats(fragmented(first, *gang(3)[1:]).plan(defragment())) == ["ab"]


def test_only_the_needed_members_get_room():
    assert seats(fragmented(*(member(index, 2) for index in range(3))).plan(defragment())) == ["ab"]


def test_a_running_member_is_not_moved_for_its_own_gang():
    pods = [member(0, 2, gpus=1, node="a"), member(1, 2), *replicas("web", "bb", gpus=1)]
    plan = InProcessPlanner(*gpu_nodes("ab"), *pods).plan(defragment(moveJobs=True, moveSingleReplicas=True))
    assert sorted(evicted(plan)) == ["web-0", "web-1"]


def test_a_gang_that_is_half_helped_is_finished_on_its_reserved_nodes():
    first, second = gang(2)
    nodes = [*gpu_nodes("ab"), reserved(gpu_node("c"), first), reserved(gpu_node("d"), second)]
    plan = InProcessPlanner(*nodes, *replicas("web", "abcc", gpus=1), first, second).plan(defragment())
    assert {each.placed.name: each.placed.node for each in plan.batches[0].beneficiaries} == {
        "train-0": "c",
        "train-1": "d",
    }
    assert [move.pod.node for move in plan.moves] == ["c", "c"]


@pytest.mark.parametrize("promised", [reserved, held])
def test_a_replacement_may_use_what_a_member_leaves_of_its_node(promised):
    small, large = member(0, 2, gpus=4), member(1, 2)
    pods = [*replicas("web", "ab", gpus=2), small, large]
    plan = InProcessPlanner(promised(gpu_node("a"), small), gpu_node("b"), *pods).plan(defragment())
    assert (seats(plan), routes(plan)) == (["ab"], {("b", "a"): 1})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda objects: None, None),
        (lambda objects: objects.append(pod("x", node="a", gpus=1)), "would no longer fit"),
        (lambda objects: objects.pop(), "default/train-2 no longer waits"),
        (lambda objects: objects.pop(-3), "the gang would no longer start"),
        (lambda objects: held(objects[1], objects[-4]), "now held for a waiting job"),
    ],
)
def test_each_move_is_checked_against_the_whole_gang(change, reason):
    """Two members share `a`. Each alone would still fit beside a newcomer."""
    nodes = [gpu_node("a", labels={"pool": "train"}), gpu_node("b"), gpu_node("c", gpus=7)]
    waiting = gang(3, gpus=4, nodeSelector={"pool": "train"}, priority=1)[1:]
    pods = [*replicas("web", "ac", gpus=7, priority=1), pod("other", gpus=8)]
    planner = InProcessPlanner(*nodes, *pods, member(0, 3, gpus=0, node="c"), *waiting)
    [batch] = planner.plan(defragment()).batches
    change(planner.objects)
    census = Census(cluster := Cluster())
    load_objects(cluster, objects_in(planner.objects), census.witness)
    found = reason_to_skip(Engine(cluster, Policy(), offline=True), census, batch.moves[0], batch)
    assert reason in found if reason else found is None
