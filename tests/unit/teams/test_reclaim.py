"""`--evict-for teams`. Team x borrows, and team y takes its guarantee back."""

import pytest

from tests.harness.builders import annotations, app_budget, filling, gang, gpu_node, owned, pod, terminating
from tests.harness.dra_clusters import claimant, definitions, dra_nodes, full
from tests.harness.in_process.jobs import HOUR, aged
from tests.harness.share_builders import share_pod, shared_node, tenant
from tests.harness.team_builders import team
from tests.unit.teams.support import KUEUE, LEAVE_TO_KUEUE, h100, reclaiming, reload, sharing

X, Y, Z = ({"namespace": name} for name in "xyz")


def guaranteed(x, y, **others):
    return [team(name, gpus) for name, gpus in {"x": x, "y": y, **others}.items()]


def test_it_takes_just_what_it_needs_at_any_priority_and_says_why():
    rig = reclaiming(guaranteed(4, 4), *h100("a"), *filling("a", priority=1000, **X), pod("p", gpus=2, **Y))

    assert len(rig.wait(6).evicted) == 2
    assert rig.messages[rig.evicted[0], "Reclaimed"] == (
        "Reclaimed by team y, which was below its guarantee of 4 H100 GPUs, for pod p on node a: "
        "team x had 8 H100 GPUs, with 4 guaranteed"
    )


def test_it_stops_at_its_own_guarantee():
    waiting = [pod(f"p{n}", gpus=8, **Y) for n in range(3)]
    rig = reclaiming(guaranteed(0, 20), *h100("abc"), *filling("abc", gpus=8, **X), *waiting)
    assert len(rig.wait(6).evicted) == 2


def test_a_team_within_its_guarantee_reclaims_on_a_cluster_that_is_full_of_guarantees():
    """Its use then takes all teams together beyond the sum of their guarantees."""
    running = *filling("a", **X), *filling("b", **Z)
    rig = reclaiming(guaranteed(4, 4, z=8), *h100("ab"), *running, pod("p", gpus=4, **Y))
    assert [name[0] for name in rig.evicted] == list("aaaa")


def test_nobody_is_evicted_from_several_nodes_for_a_pod_that_needs_one():
    running = [
        pod(f"{name}{on}{n}", gpus=1, node=on, namespace=name)
        for on in "abcd"
        for name, count in (("x", 2), ("z", 6))
        for n in range(count)
    ]
    rig = reclaiming(guaranteed(0, 8, z=24), *h100("abcd"), *running, pod("p", gpus=8, **Y))
    assert rig.evicted == []


def test_the_borrower_can_neither_take_the_room_nor_preempt_it_back():
    rig = reclaiming(
        guaranteed(0, 8), *h100("a"), *filling("a", gpus=8, priority=9, **X), pod("p", gpus=8, **Y)
    )
    replacement = pod("again", gpus=8, priority=9, **X)
    assert rig.evicted == ["a0"]
    assert rig.preempt(replacement, {"a": ["a0"]}) == {}

    rig.end("a0")
    assert rig.filter(replacement).passed == []
    assert (rig.offered("p"), rig.bind("p", "a")) == (["a"], "")

    rig.add(pod("p", gpus=8, node="a", **Y), replacement)
    assert rig.preempt(replacement, {"a": ["p"]}) == {}
    assert rig.wait(6).evicted == ["a0"]


def test_room_that_is_being_freed_is_reserved_and_not_freed_again():
    running = terminating(pod("leaving", gpus=8, node="a", **X)), *filling("b", **X)
    rig = reclaiming(guaranteed(0, 8), *h100("ab"), *running, pod("p", gpus=8, **Y))
    assert (rig.evicted, rig.cluster.holds.nodes_reserved_for("p")) == ([], ["a"])


def test_one_large_victim_serves_several_small_pods():
    waiting = [pod(f"p{n}", gpus=1, **Y) for n in range(8)]
    rig = reclaiming(guaranteed(0, 8), *h100("ab"), *filling("ab", gpus=8, **X), *waiting)
    assert len(rig.wait(6).evicted) == 1


def on(node, name, gpus, age=HOUR, **options):
    return aged(age, pod(name, gpus=gpus, node=node, **X, **options))[0]


@pytest.mark.parametrize(
    ("running", "evicted"),
    [
        ([on("a", "high", 8, 1, priority=5), on("b", "l1", 4), on("b", "l2", 4)], ["l1", "l2"]),
        ([on("a", "one", 8), on("b", "s1", 4, 1), on("b", "s2", 4, 1)], ["one"]),
        ([on("a", "old", 8), on("b", "young", 8, 60)], ["young"]),
        ([on("b", "old", 8), on("a", "young", 8, 60)], ["young"]),
        (
            [
                on("a", "s1", 4),
                on("a", "s2", 4),
                *(on("b", n, 4, labels={"job-name": "j"}) for n in ("j1", "j2")),
            ],
            ["j1", "j2"],
        ),
    ],
    ids=["priority", "jobs", "work", "work, swapped", "one job of two pods"],
)
def test_the_lowest_priority_goes_then_the_fewest_jobs_then_the_least_work(running, evicted):
    rig = reclaiming(guaranteed(0, 8), *h100("ab"), *running, pod("p", gpus=8, **Y))
    assert sorted(rig.evicted) == evicted


@pytest.mark.parametrize(("gpus", "evicted"), [(1, ["s3"]), (4, ["large"])])
def test_on_one_node_too_it_takes_the_fewest_jobs_and_the_least_work(gpus, evicted):
    running = on("a", "large", 4), *(on("a", f"s{n}", 1, HOUR - n) for n in range(4))
    assert reclaiming(guaranteed(0, 8), *h100("a"), *running, pod("p", gpus=gpus, **Y)).evicted == evicted


def test_small_pods_are_never_taken_below_the_borrowers_guarantee():
    assert (
        reclaiming(guaranteed(12, 8), *h100("ab"), *filling("ab", **X), pod("p", gpus=8, **Y)).evicted == []
    )


@pytest.mark.parametrize(
    "indivisible", [[pod("j-0", gpus=8, node="a", **X)], gang("j", 2, "aa", gpus=4, **X)]
)
def test_a_job_that_is_borrowed_in_part_goes_last(indivisible):
    objects = *h100("ab"), *indivisible, *filling("b", priority=9, **Z), pod("p", gpus=2, **Y)
    assert [name[0] for name in reclaiming(guaranteed(4, 4, z=6), *objects).evicted] == ["b", "b"]
    assert [name[0] for name in reclaiming(guaranteed(4, 4, z=8), *objects).evicted] == ["j"]


def test_a_gang_reclaims_as_a_whole_and_then_starts():
    objects = *h100("abc"), *filling("abc", gpus=4, priority=9, **X), *gang("train", 2, **Y)
    assert reclaiming(guaranteed(16, 16), *objects).evicted == []
    assert reclaiming(guaranteed(0, 8), *objects).evicted == []

    rig = reclaiming(guaranteed(8, 16), *objects)
    assert len(rig.wait(6).evicted) == 4
    rig.end(*rig.evicted)
    assert sorted(host for n in range(2) for host in rig.wait().offered(f"train-{n}")) == sorted(
        {name[0] for name in rig.evicted}
    )


def test_a_gang_whose_size_is_not_reached_reclaims_nothing():
    rig = reclaiming(guaranteed(0, 16), *h100("ab"), *filling("ab", **X), *gang("train", 2, [None], **Y))
    assert rig.evicted == []


def test_it_reclaims_only_the_model_that_it_is_guaranteed():
    running = *filling("a", priority=9, **X), *filling("t", **X)
    rig = reclaiming(guaranteed(0, 1), *h100("a"), gpu_node("t", card="T4"), *running, pod("p", gpus=1, **Y))
    assert [name[0] for name in rig.evicted] == ["a"]


def test_claims_and_shares_are_reclaimed_too():
    listed = [team("default", 1, models=()), team("x", models=())]
    objects = [each | {"metadata": each["metadata"] | X} for each in full("a")]
    assert len(reclaiming(listed, *definitions(), *dra_nodes("a"), *objects, claimant("p")).evicted) == 1

    tenants = [tenant(f"t{n}", "a-0", 4096, **X) for n in range(4)]
    assert (
        len(reclaiming(listed, shared_node("a"), *tenants, share_pod("p", 8192), shared_gpus=True).evicted)
        == 2
    )


VICTIM = pod("victim", gpus=8, node="a", labels={"app": "v"}, **X)
CLAIMANT = pod("p", gpus=8, **Y)


@pytest.mark.parametrize(
    ("objects", "settings"),
    [
        ([VICTIM, CLAIMANT], {"evict_for": ["gangs", "claims"]}),
        ([VICTIM, CLAIMANT], {"enforcement": "shadow"}),
        ([VICTIM, CLAIMANT], {"eviction": {"dryRun": True}}),
        ([VICTIM, CLAIMANT], {"eviction": {"minRunTime": "1h"}}),
        ([VICTIM, CLAIMANT, *h100("b")], {}),
        ([VICTIM, CLAIMANT, app_budget("v", 0) | {"metadata": {"name": "v", **X}}], {}),
        ([VICTIM, pod("p", gpus=8, preemptionPolicy="Never", **Y)], {}),
        ([VICTIM, pod("p", gpus=8, schedulerName="other", **Y)], {}),
        ([VICTIM, pod("p", gpus=8, **Y, **annotations(gpu_models="T4"))], {}),
        ([VICTIM, pod("p", gpus=8, cpu=100, **Y)], {}),
        ([VICTIM, pod("p", gpus=8, **Y, **KUEUE)], LEAVE_TO_KUEUE),
        ([pod("victim", gpus=8, node="a", **X, **KUEUE), CLAIMANT], LEAVE_TO_KUEUE),
        (
            [
                pod("victim", gpus=8, node="a", annotations={"karpenter.sh/do-not-disrupt": "true"}, **X),
                CLAIMANT,
            ],
            {},
        ),
        ([pod("victim", gpus=8, node="a", priority=2_000_000_000, **X), CLAIMANT], {}),
        ([owned(VICTIM, "agent", "DaemonSet"), CLAIMANT], {}),
        ([pod("victim", gpus=8, node="a", namespace="in-no-team"), CLAIMANT], {}),
    ],
)
def test_nobody_is_evicted(objects, settings):
    assert reclaiming(guaranteed(0, 8), *h100("a"), VICTIM, CLAIMANT).evicted == ["victim"]
    assert reclaiming(guaranteed(0, 8), *h100("a"), *objects, **settings).wait(6).evicted == []


def test_a_victim_that_the_api_server_guards_costs_no_other_and_is_passed_over():
    rig = reclaiming(
        guaranteed(0, 8), *h100("ab"), *filling("a", gpus=4, **X), *filling("b", gpus=4, priority=1, **X)
    )
    rig.guarded.add("a1")
    rig.add(CLAIMANT)
    assert sorted(rig.wait().wait(6).evicted) == ["b0", "b1"]


@pytest.mark.parametrize(("x", "victims", "evicted"), [(0, {}, ["b0"]), (8, {"a": (["a0"], 0)}, [])])
def test_priority_preempts_the_teams_own_pods_only_if_there_is_nothing_to_reclaim(x, victims, evicted):
    running = *filling("a", gpus=8, **Y), *filling("b", gpus=8, priority=20, **X)
    rig = reclaiming(guaranteed(x, 16), *h100("ab"), *running)
    rig.add(urgent := pod("urgent", gpus=8, priority=9, **Y))

    assert rig.preempt(urgent, {"a": ["a0"]}) == victims
    assert (rig.wait().preempt(urgent, {"a": ["a0"]}), rig.evicted) == (victims, evicted)


def test_the_room_of_a_gangs_member_is_not_kept_for_its_replacement_once_it_is_reclaimed():
    rig = reclaiming(guaranteed(0, 8), *h100("ab"), *gang("j", 2, "ab", priority=9, **X), CLAIMANT)
    (host,) = rig.cluster.holds.nodes_reserved_for("p")
    rig.end(*rig.evicted)
    assert rig.offered("p", host) == [host]
    assert rig.planned() == {}


def test_each_member_of_a_gang_is_planned_on_the_node_that_was_reserved_for_it():
    running = *filling("a", gpus=4, priority=1, **X), *filling("b", gpus=4, **X)
    rig = reclaiming(guaranteed(0, 16), *h100("ab"), *running, *gang("train", 2, **Y))
    reserved = {name: rig.cluster.holds.nodes_reserved_for(name)[0] for name in ("train-0", "train-1")}
    rig.end(*rig.evicted)
    assert rig.wait().planned() == reserved


def test_a_gang_reclaims_from_several_teams_although_one_has_all_the_cheapest_victims():
    nodes = [f"n{n}" for n in range(210)]
    running = *filling(nodes, gpus=8, **X), *filling("z", gpus=8, priority=9, **Z)
    listed = guaranteed(8 * len(nodes) - 8, 16, z=0)
    rig = reclaiming(listed, *h100([*nodes, "z"]), *running, *gang("train", 2, **Y))
    assert sorted(name[0] for name in rig.evicted) == ["n", "z"]


def test_small_pods_that_add_up_to_what_was_borrowed_go_before_a_cheaper_large_one():
    running = (
        on("a", "three", 3, 1),
        on("a", "s1", 2, priority=1),
        on("a", "s2", 2, priority=1),
        on("b", "one", 1),
    )
    nodes = *h100("a", gpus=7), *h100("b", gpus=1)
    rig = reclaiming(guaranteed(4, 4), *nodes, *running, pod("p", gpus=4, **Y))
    assert sorted(rig.evicted) == ["s1", "s2"]


def test_the_shared_card_with_the_fewest_jobs_is_cleared():
    many = aged(1, *(tenant(f"many{n}", "a-0", 4096, **X) for n in range(4)))
    few = aged(HOUR, *(tenant(f"few{n}", "a-1", 4096, **X) for n in range(2)))
    listed = [team("y", 1, models=()), team("x", models=())]
    rig = reclaiming(listed, shared_node("a", 2), *many, *few, share_pod("p", **Y), shared_gpus=True)
    assert sorted(rig.evicted) == ["few0", "few1"]


def test_reclaimed_room_comes_before_a_plan_that_has_lost_its_own():
    rig = reclaiming(guaranteed(0, 8), *h100("a"), VICTIM, CLAIMANT)
    rig.end("victim")
    rig.add(pod("planned", gpus=8, priority=9))
    rig.cluster.plan(rig.cluster.pods["planned"].on("a", None))
    assert (rig.offered("p"), rig.offered("planned")) == (["a"], [])


def test_a_pod_whose_reclaimed_room_is_taken_reclaims_again():
    rig = reclaiming(guaranteed(0, 8), *h100("ab"), VICTIM, *filling("b", gpus=8, priority=1, **X), CLAIMANT)
    rig.end("victim")
    rig.add(pod("intruder", gpus=1, node="a"))
    assert rig.wait().evicted == ["victim", "b0"]


def test_nobody_is_evicted_for_a_gang_that_loses_part_of_its_room_while_it_is_reserved():
    rig = sharing(
        guaranteed(0, 8),
        *h100("a"),
        pod("victim", gpus=4, node="a", **X),
        *gang("g", 2, gpus=4, **Y),
        evict_for=["teams"],
    )
    reserve = rig.reserve

    async def overtaken(node, reservation):
        rig.add(pod("intruder", gpus=1, node="a"))
        await reserve(node, reservation)

    rig.reserve = overtaken
    assert rig.wait().evicted == []


@pytest.mark.parametrize(("listed", "settings"), [([], {}), (guaranteed(0, 8), {"enforcement": "shadow"})])
def test_reclaimed_room_is_released_when_teams_are_switched_off(listed, settings):
    rig = reclaiming(guaranteed(0, 8), *h100("a"), VICTIM, CLAIMANT)
    assert rig.wait(6).cluster.holds.nodes_reserved_for("p") == ["a"]
    reload(rig, *listed, **settings)
    assert rig.wait().cluster.holds.nodes_reserved_for("p") == []
