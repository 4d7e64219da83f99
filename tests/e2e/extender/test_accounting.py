"""What the extender believes is free, as pods and nodes change under it."""

import math

import pytest

from tests.harness.builders import GPU, WEB, annotations, capped, gpu_node, pod
from tests.harness.cluster import NUDGED, refusals
from tests.harness.dra_builders import claim, claiming, device_class, nvidia_slice
from tests.harness.waiting import wait_until


def test_a_pod_that_is_filtered_but_never_bound_refuses_nobody_and_is_forgotten(rechecking):
    abandoned, other, _ = rechecking.given(pod("abandoned", gpus=8), pod("other", gpus=8), gpu_node("gpu"))

    rechecking.extender.filter(abandoned, ["gpu"])

    assert rechecking.extender.metric("holds", state="guess") == 1
    assert rechecking.extender.filter(other, ["gpu"])["NodeNames"] == ["gpu"]
    rechecking.wait_no_holds()


def test_a_terminating_pod_holds_its_gpus_across_a_restart_until_it_has_finished(rechecking):
    waiting, *_ = rechecking.given(pod("waiting", gpus=1), gpu_node("gpu"), pod("slow", gpus=8, node="gpu"))
    rechecking.api.delete("Pod", "slow", grace=3600)

    rechecking.extender.restart()

    assert list(rechecking.extender.filter(waiting, ["gpu"])["FailedNodes"]) == ["gpu"]
    rechecking.api.patch("Pod", "slow", {"status": {"phase": "Succeeded"}}, subresource="status")
    rechecking.wait_passes(waiting, "gpu")


def test_gpus_that_die_or_register_late_are_followed(rechecking):
    def set_gpus(name, count):
        room = {GPU: str(count)}
        status = {"capacity": room, "allocatable": room}
        rechecking.api.patch("Node", name, {"status": status}, subresource="status")

    trainer, *_ = rechecking.given(
        pod("trainer", gpus=1),
        gpu_node("failing"),
        gpu_node("late", gpus=0),
        pod("six", gpus=6, node="failing"),
        pod("two", gpus=2, node="failing"),
    )
    assert sorted(refusals(rechecking.extender.filter(trainer, ["failing", "late"]))) == ["failing", "late"]
    rechecking.start_scheduler()
    rechecking.api.wait_refused("trainer")

    set_gpus("failing", 6)
    set_gpus("late", 8)
    assert rechecking.api.wait_bound("trainer") == "late"

    # These two would be free if the node still had eight.
    rechecking.stop_scheduler()
    rechecking.api.delete("Pod", "two")
    gpu_pod, cpu_pod = rechecking.given(pod("next", gpus=1), pod("cpu-only"))
    assert list(refusals(rechecking.extender.filter(gpu_pod, ["failing", "late"]))) == ["failing"]
    assert rechecking.extender.filter(cpu_pod, ["failing"])["NodeNames"] == ["failing"]


@pytest.mark.usefixtures("needs_dra")
def test_pods_that_share_a_dra_claim_do_not_block_their_node(rechecking):
    def sharer(name):
        return claiming(pod(name), claim="shared")

    rechecking.given(gpu_node("gpu", gpus=1), device_class(), nvidia_slice("gpu", cards=1), claim("shared"))
    rechecking.start_scheduler()

    assert [rechecking.place(each) for each in (sharer("one"), sharer("two"), pod("cpu-only"))] == ["gpu"] * 3


def test_a_pod_refused_on_a_stale_view_is_nudged_when_the_view_catches_up(cluster):
    cluster.given(gpu_node("only"), pod("old", node="only", labels=WEB), pod("new", **capped(WEB, 1)))
    tap = cluster.start_tapped_scheduler()
    cluster.api.wait_refused("new")

    # The deletion is the scheduler's one cue to retry, and it is spent on an extender that has not seen it.
    cluster.proxy.faults.watch_delay = math.inf
    tries = len(tap.calls("filter"))
    cluster.api.delete("Pod", "old")
    wait_until(lambda: len(tap.calls("filter")) > tries, "the scheduler to retry")
    assert list(refusals(tap.calls("filter")[-1].reply)) == ["only"]
    cluster.proxy.heal()

    assert cluster.api.wait_bound("new") == "only"
    assert NUDGED in cluster.api.get("Pod", "new")["metadata"]["annotations"]


def test_a_refused_pod_is_nudged_when_only_the_policy_changes(new_cluster):
    cluster = new_cluster().prepare()
    unusual = gpu_node("gpu", labels={"example.com/card-mib": "81920"})
    for label in [key for key in unusual["metadata"]["labels"] if key.startswith("nvidia.com/")]:
        del unusual["metadata"]["labels"][label]
    cluster.given(unusual, pod("trainer", gpus=1, **annotations(min_gpu_memory="40Gi")))
    cluster.start_scheduler()
    cluster.api.wait_refused("trainer", "nvidia.com/gpu.memory")

    cluster.extender.write_policy({"gpu": {"memoryLabels": ["example.com/card-mib"]}})

    assert cluster.api.wait_bound("trainer") == "gpu"
