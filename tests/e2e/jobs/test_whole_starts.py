"""A gang starts whole behind the real kube-scheduler, or not at all."""

import pytest

from tests.e2e.jobs.support import BEHIND
from tests.harness.builders import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    annotations,
    gang,
    gpu_node,
    gpu_nodes,
    mounting,
    pod,
    spread_constraint,
)
from tests.harness.cluster import FULL_NODES


def interleave(cluster, *gangs):
    cluster.settle()  # a scheduler that is still starting would list them by name
    for members in zip(*gangs, strict=True):
        for member in members:
            cluster.api.create(member)


@pytest.mark.parametrize(
    ("flags", "config"),
    [((), ()), ((*BEHIND, "--mode", "decide"), ()), (BEHIND, FULL_NODES), (BEHIND, ("--no-bind",))],
    ids=["no flag", "decide", "full nodes", "no bind verb"],
)
def test_of_two_interleaved_gangs_one_starts_whole_and_the_other_follows(start, flags, config):
    cluster = start(*gpu_nodes("abcdef"), flags=flags, config=config)

    interleave(cluster, gang("red", 4), gang("blue", 4))

    assert len(set(cluster.wait_whole("red", 4))) == 4
    cluster.wait_event("blue-0", "Waiting", "4 of 4 pods exist and 2 fit now; number 1 in line")
    assert cluster.bound("blue") == {}
    assert "--no-bind" in config or cluster.api.decision("red-0")["gang"]
    cluster.succeed(*cluster.bound("red"))
    assert len(set(cluster.wait_whole("blue", 4))) == 4
    assert cluster.extender.metric("job_wait_seconds_count", size="9-64") >= 1


@pytest.mark.parametrize("policy", [{"gangs": {"enabled": False}}, {"enforcement": "shadow"}], ids=str)
def test_with_gangs_off_the_same_two_start_in_part(start, policy):
    cluster = start(*gpu_nodes("abcdef"), policy=policy)

    interleave(cluster, gang("red", 4), gang("blue", 4))

    cluster.api.wait_refused("blue-3", "Insufficient")
    assert (len(cluster.wait_whole("red", 3)), len(cluster.wait_whole("blue", 3))) == (3, 3)


def test_a_gang_waits_for_all_its_members_and_counts_a_recreated_one_once(start):
    first, second, third = gang("train", 3)
    cluster = start(*gpu_nodes("abc"), first, second)

    cluster.api.wait_refused("train-0", 'pod group "train" has 3 pods; it has 2')
    cluster.end("train-1")
    cluster.api.create(second)
    cluster.settle()
    assert cluster.bound() == {}

    cluster.api.create(third)
    assert cluster.wait_whole("train", 3) == ["a", "b", "c"]


def test_replacements_start_together_and_succeeded_members_count(start):
    members = gang("train", 4, ["a", "b", None, None])
    cluster = start(*gpu_nodes("abc"), *members)
    cluster.wait_event("train-2", "Waiting", "4 of 4 pods exist, 2 started and 1 fit now")
    assert set(cluster.bound()) == {"train-0", "train-1"}

    cluster.succeed("train-0")

    assert cluster.wait_whole("train", 4) == ["a", "a", "b", "c"]


def test_a_failed_members_room_waits_for_its_replacement(start):
    members = gang("train", 2, ["a", "b", None])
    cluster = start(*gpu_nodes("ab"), *members[:2], pod("rival", gpus=1))

    cluster.api.patch("Pod", "train-1", {"status": {"phase": "Failed"}}, subresource="status")

    cluster.api.wait_refused("rival", "reserved for another pod")
    cluster.api.create(members[2])
    assert cluster.api.wait_bound("train-2") == "b"


def test_a_real_job_starts_whole_in_the_one_rack_that_can_hold_it(start, controller_manager):
    racks = {"a": "1", "b": "1", "c": "2", "d": "2", "e": "2"}
    cluster = start(*(gpu_node(name, labels={"rack": rack}) for name, rack in racks.items()))
    marks = annotations(gang_size="3", keep_together="rack")
    template = {"metadata": marks, "spec": pod("", gpus=8, restartPolicy="Never")["spec"]}
    spec = {"parallelism": 3, "completions": 3, "template": template}

    cluster.api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec})

    assert cluster.wait_whole("train", 3) == ["c", "d", "e"]


def test_unlike_members_with_rules_between_them_start_whole(start):
    beside_leader = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"job-name": "train"}}}
    apart = [spread_constraint({"job-name": "train"}, key=HOSTNAME)]
    leader = gang("train", 5, gpus=0)[0]
    workers = gang(
        "train",
        5,
        gpus=4,
        affinity={"podAffinity": {REQUIRED: [beside_leader]}},
        topologySpreadConstraints=apart,
    )

    cluster = start(*gpu_nodes("ab", zone="z"), *workers[1:], leader)

    assert set(cluster.wait_whole("train", 5)) == {"a", "b"}


VOLUMES = ("persistentvolumeclaims", "persistentvolumes")


@pytest.mark.parametrize("node", "ad")
def test_a_plan_follows_a_volume_that_only_kube_scheduler_knows_of(start, volume_on, node):
    volume_on(node)
    members = [*gang("train", 3)[:2], gang("train", 3, volumes=mounting("data"))[2]]

    cluster = start(*gpu_nodes("abcd"), *members, forbidden=VOLUMES)

    cluster.wait_whole("train", 3)
    assert cluster.bound()["train-2"] == node


@pytest.mark.long  # it waits out the plan's 30 seconds, which a unit test does on a clock of its own
def test_a_plan_that_kube_scheduler_never_follows_binds_nothing_expires_and_is_made_again(start, volume_on):
    members = [gang("train", 2)[0], gang("train", 2, volumes=mounting("data"))[1]]
    cluster = start(*gpu_nodes("ab"), *members, forbidden=VOLUMES)

    cluster.wait_event("train-0", "RoomReleased", "expired")

    assert cluster.place(pod("other", gpus=8))
    assert cluster.bound("train") == {}
    cluster.end("other")
    volume_on("b")
    assert cluster.wait_whole("train", 2) == ["a", "b"]


def test_pods_that_state_no_size_or_that_kueue_has_pinned_go_one_by_one(start):
    cluster = start(*gpu_nodes("ab"))
    pinned = gang("tas", 4, nodeSelector={HOSTNAME: "a"}, annotations={"kueue.x-k8s.io/workload": "w"})[0]

    assert cluster.place(pinned) == "a"
    assert cluster.place(pod("ray-head", gpus=8, labels={"ray.io/cluster": "ray"})) == "b"
