"""What the verbs answer for a gang, from its plan to its last bind."""

import asyncio
from dataclasses import replace

import pytest

from extender.model.node_annotations.reservations import reserve
from tests.harness.builders import (
    LWS,
    filling,
    gang,
    gpu_nodes,
    owned,
    pod,
    with_metadata,
)
from tests.harness.in_process.jobs import HOUR, MINUTE, InProcessJobs, aged


def start(rig, *names):
    for name in names:
        (node,) = rig.offered(name)
        assert rig.bind(name, node) == ""
    return sorted(node for name, node in rig.api.bindings if name in names)


@pytest.mark.parametrize("form", ["names", "objects"])
def test_the_older_gang_gets_the_room_whichever_is_asked_about_first(form):
    rig = InProcessJobs(*gpu_nodes("abc"), *gang("new", 2), *aged(5, *gang("old", 2)), form=form)

    assert "needs 2 pods at once; 1 fit" in rig.refusal("new-0")
    assert len(set(start(rig, "old-0", "old-1"))) == 2


def test_a_plan_keeps_its_room_from_equal_pods_and_is_made_again_if_an_urgent_one_takes_it():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2), pod("rival", gpus=1)).wait()
    assert rig.offered("rival") == []

    rig.add(pod("urgent", gpus=1, node="a", priority=9))

    assert rig.offered("train-0") == []
    assert rig.offered("rival") == ["a", "b"]


def test_an_urgent_pod_may_take_a_gangs_room_only_until_the_first_member_has_passed():
    urgent = pod("urgent", gpus=1, priority=9), pod("critical", gpus=1, priority=2_000_000_000)
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2), *urgent).wait()
    assert rig.offered("urgent") == ["a", "b"]

    (left,) = {"a", "b"} - set(start(rig, "train-0"))

    assert (rig.offered("urgent"), rig.offered("critical", left)) == ([], [left])
    assert rig.wait().wait(31).offered("urgent", left) == [left]  # the plan has expired
    assert not rig.cluster.holds.starting


def test_a_new_leader_keeps_urgent_pods_off_the_room_of_a_gang_that_it_finds_partly_bound():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2, ["a", None]), pod("urgent", gpus=1, priority=9))

    assert rig.wait().offered("urgent", "b") == []
    assert start(rig, "train-1") == ["b"]


def test_the_replacement_of_a_member_that_ran_gives_way_to_an_urgent_pod():
    ran, replacement = gang("train", 2, ["a", None])
    rig = InProcessJobs(*gpu_nodes("ab"), *aged(HOUR, ran), replacement, pod("urgent", gpus=1, priority=9))

    assert rig.wait().planned() == {"train-1": "b"}
    assert rig.offered("urgent", "b") == ["b"]


@pytest.mark.parametrize("earlier", ["ab", "ba", "aa", "bb"])
def test_a_plan_keeps_its_room_whichever_nodes_an_earlier_leader_reserved_for_the_members(earlier):
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2), pod("rival", gpus=8)).wait()
    for member, node in zip(list(rig.cluster.holds.planned.values()), earlier, strict=True):
        asyncio.run(rig.reserve(node, reserve(member, 2**32)))

    assert rig.offered("rival") == []
    assert start(rig, "train-0", "train-1") == ["a", "b"]


def test_a_member_that_is_planned_on_another_node_keeps_the_priority_of_its_reservation():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2), pod("urgent", gpus=8, priority=9)).wait()
    for member in list(rig.cluster.holds.planned.values()):
        (other,) = {"a", "b"} - {member.node}
        asyncio.run(rig.reserve(other, reserve(replace(member, priority=10), 2**32)))

    assert rig.offered("urgent") == []


def test_a_plan_keeps_to_the_nodes_that_kube_scheduler_offers():
    rig = InProcessJobs(*gpu_nodes("abcd"), *gang("train", 2)).wait()
    others = sorted(set("abcd") - set(rig.planned().values()))

    assert sorted(rig.offered("train-0", others) + rig.offered("train-1", others)) == others


def test_no_member_passes_if_kube_scheduler_offers_too_few_nodes():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2))

    assert rig.offered("train-0", "a") == []
    assert rig.planned() == {}


def test_a_plan_that_is_not_followed_expires_and_is_made_again_after_a_pause():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2)).wait()

    assert len(rig.wait(29).planned()) == 2
    assert rig.wait(2).planned() == {}
    assert ("train-0", "RoomReleased") in rig.events
    assert len(rig.wait(6).planned()) == 2


def test_deleting_a_member_releases_the_room_of_all():
    rig = InProcessJobs(*gpu_nodes("ab"), *gang("train", 2)).wait()

    rig.end("train-1")

    assert rig.wait().planned() == {}


def in_phase(member, phase):
    return member | {"status": {"phase": phase}}


def running_gang_and_a_rival(**options):
    members = gang("train", 3, ["a", "b", "c", None])
    return InProcessJobs(*gpu_nodes("abc"), *members[:3], pod("rival", gpus=1), **options), members


@pytest.mark.parametrize("how", ["fails", "is deleted"])
def test_a_lost_members_room_is_kept_for_its_replacement(how):
    rig, members = running_gang_and_a_rival()

    rig.add(in_phase(members[2], "Failed")) if how == "fails" else rig.end("train-2")

    assert rig.wait(20).offered("rival", "c") == []
    rig.add(members[3])
    assert start(rig, "train-3") == ["c"]
    assert set(rig.wait().planned()) <= {"train-3"}


def test_that_room_is_given_up_if_no_replacement_comes_or_the_gang_ends():
    rig, _ = running_gang_and_a_rival()
    rig.end("train-2")
    assert rig.wait(31).offered("rival", "c") == ["c"]

    rig.end("train-1", "train-0")
    assert rig.wait().offered("rival", "b") == ["b"]


@pytest.mark.parametrize(("phase", "enabled"), [("Succeeded", True), ("Failed", False)])
def test_no_room_is_kept_after_a_success_or_with_gangs_off(phase, enabled):
    rig, members = running_gang_and_a_rival(policy={"gangs": {"enabled": enabled}})

    rig.add(in_phase(members[2], phase))

    assert rig.offered("rival", "c") == ["c"]


def test_a_succeeded_member_that_is_deleted_counts_until_its_gang_has_ended():
    rig, members = running_gang_and_a_rival()
    rig.add(in_phase(members[0], "Succeeded"), in_phase(members[0], "Succeeded"))
    rig.end("train-0", "train-1")

    rig.add(members[3])
    assert start(rig, "train-3") in (["a"], ["b"])

    rig.end("train-2", "train-3")
    rig.add(*gang("train", 3)[:2])
    assert "has 3 pods; it has 2" in rig.wait().refusal("train-0")


@pytest.mark.parametrize("sizes", [(2, 3), (3, 2)])
def test_of_different_sizes_the_largest_counts(sizes):
    rig = InProcessJobs(*gpu_nodes("abc"), *(gang("train", size)[n] for n, size in enumerate(sizes)))

    assert all("has 3 pods; it has 2" in rig.refusal(name) for name in ("train-0", "train-1"))


def test_a_member_that_is_not_in_the_cluster_is_told_so():
    result = InProcessJobs(*gpu_nodes("ab")).filter(gang("train", 2)[0])

    assert "not in the extender's view of the cluster" in result.unresolvable["a"]


def test_pods_beyond_the_size_go_one_by_one():
    rig = InProcessJobs(*gpu_nodes("abcd"), *gang("train", 2, ["a", "b", None, None]))

    assert rig.offered("train-2", "cd") == ["c", "d"]


def test_preempt_names_no_victim_for_a_gang_that_would_still_not_fit():
    members = gang("train", 3, priority=9)
    rig = InProcessJobs(
        *gpu_nodes("abc"), *filling("ab", gpus=8), *filling("c", gpus=8, priority=9), *members
    )

    assert rig.preempt(members[0], {"a": ["a0"], "b": ["b0"]}) == {}


def test_preempt_sends_each_member_to_another_node_of_the_plan():
    members = gang("train", 2, priority=9)
    rig = InProcessJobs(*gpu_nodes("ab"), *filling("ab", gpus=8), *members)

    first, second = (rig.preempt(each, {"a": ["a0"], "b": ["b0"]}) for each in members)

    assert first | second == {"a": (["a0"], 0), "b": (["b0"], 0)}


KUEUE = "kueue.x-k8s.io/pod-group"
FIRST_OF_THREE = {
    "StatefulSet": owned(gang("set", 3)[0], "set", "StatefulSet"),
    "Kueue's fast admission": pod(
        "set-0",
        labels={f"{KUEUE}-name": "set"},
        annotations={f"{KUEUE}-total-count": "3", f"{KUEUE}-fast-admission": "true"},
    ),
    "leader": pod(
        "set-0", labels={f"{LWS}/name": "set", f"{LWS}/worker-index": "0"}, annotations={f"{LWS}/size": "3"}
    ),
}


@pytest.mark.parametrize("first", FIRST_OF_THREE.values(), ids=FIRST_OF_THREE)
def test_members_that_are_made_one_after_another_do_not_wait_for_each_other(first):
    rig = InProcessJobs(*gpu_nodes("abc"), first)
    assert "has 3 pods; it has 1" in rig.refusal("set-0")

    assert rig.wait(11).offered("set-0") == ["a", "b", "c"]

    rig.add(first | {"spec": first["spec"] | {"nodeName": "a"}}, with_metadata(first, name="set-1"))
    assert rig.wait(11).offered("set-1", "bc") == ["b", "c"]


def test_the_first_pod_of_a_job_waits_however_long_the_others_take():
    rig = InProcessJobs(*gpu_nodes("abc"), owned(gang("train", 3)[0], "train", "Job"))

    assert rig.wait(30 * MINUTE).offered("train-0") == []


@pytest.mark.parametrize(
    "native", [{"schedulingGroup": {"podGroupName": "g"}}, {"workloadRef": {"name": "w", "podGroup": "g"}}]
)
def test_kubernetes_own_pod_groups_are_left_to_it(native):
    assert InProcessJobs(*gpu_nodes("ab"), gang("train", 3, **native)[0]).offered("train-0") == ["a", "b"]


@pytest.mark.parametrize("size", ["-2", "four", "2.5", "9" * 40])
def test_a_bad_size_refuses_only_that_pod_and_names_the_annotation(size):
    bad = pod("bad", labels={"job-name": "bad"}, annotations={"kube-extender.io/gang-size": size})
    rig = InProcessJobs(*gpu_nodes("ab"), bad, *gang("good", 2)).wait()

    assert "kube-extender.io/gang-size" in rig.refusal("bad")
    assert start(rig, "good-0", "good-1") == ["a", "b"]


def test_held_room_outlasts_an_offer_from_a_scheduler_that_has_not_seen_it_come_free():
    rig = InProcessJobs(
        *gpu_nodes("ab"), pod("tenant", gpus=1, node="b"), *aged(HOUR, *gang("train", 2))
    ).wait()
    rig.end("tenant")

    assert rig.offered("train-0", "a") == []

    assert rig.wait().held() == {"a": "train", "b": "train"}
    assert rig.wait(20).held() == {}  # so something that we cannot see keeps it off that node
