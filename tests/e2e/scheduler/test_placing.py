"""Workloads, waiting and reporting, with no kube-scheduler."""

from collections import Counter

import pytest

from tests.e2e.scheduler.support import condition, wait_event, wait_metric
from tests.harness.builders import (
    BUILT_IN,
    ZONE,
    built_in_pod,
    deployment,
    gpu_node,
    node,
    pod,
    spread_constraint,
)
from tests.harness.extender import run_command
from tests.harness.waiting import wait_until

TAINT = {"key": "dedicated", "effect": "NoSchedule"}


def test_a_deployment_is_spread_and_a_job_is_packed(cluster, controller_manager):
    cluster.given(*(gpu_node(zone, zone=zone) for zone in "abc"))
    spread = [spread_constraint({"app": "web"})]
    template = {"spec": built_in_pod("train", gpus=2, restartPolicy="Never")["spec"]}

    cluster.api.create(deployment("web", 6, schedulerName=BUILT_IN, topologySpreadConstraints=spread))
    cluster.api.create(
        {"kind": "Job", "metadata": {"name": "train"}, "spec": {"parallelism": 4, "template": template}}
    )

    cluster.wait_all_bound(10)
    assert Counter(cluster.api.placements(labelSelector="app=web").values()) == {"a": 2, "b": 2, "c": 2}
    assert len(set(cluster.api.placements(labelSelector="job-name=train").values())) == 1


def test_the_pods_of_other_schedulers_are_left_alone(cluster):
    cluster.given(node("a"), pod("theirs"))

    cluster.place(built_in_pod("later"))

    assert cluster.api.placements()["theirs"] is None
    assert condition(cluster.api, "theirs") == {}


def test_an_oversized_pod_is_reported_as_kube_scheduler_would_until_a_node_is_added(cluster):
    api, extender = cluster.api, cluster.extender
    cluster.given(node("a", cpu=2), node("b", cpu=2), node("tainted", taints=[TAINT]))
    before = extender.metric("schedule_attempts_total", outcome="scheduled")

    api.create(built_in_pod("large", cpu=8))

    message = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
    assert api.wait_refused("large") == message
    assert condition(api, "large").items() >= {"status": "False", "reason": "Unschedulable"}.items()
    assert (
        wait_event(api, "large", "FailedScheduling").items()
        >= {"type": "Warning", "message": message}.items()
    )
    wait_metric(extender, "pending_pods", 1, queue="unschedulable")

    api.create(node("roomy"))

    assert api.wait_bound("large") == "roomy"
    assert condition(api, "large")["status"] == "True"
    assert wait_event(api, "large", "Scheduled")["message"] == "Successfully assigned default/large to roomy"
    wait_metric(extender, "pending_pods", 0)
    assert extender.metric("schedule_attempts_total", outcome="scheduled") == before + 1


def add_toleration(api):
    tolerations = [*api.get("Pod", "waiting")["spec"]["tolerations"], {"operator": "Exists"}]
    api.patch("Pod", "waiting", {"spec": {"tolerations": tolerations}})


NEAR_CACHE = {
    "podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "cache"}}}
        ]
    }
}
# The node's options, the pod's options, and the change that lets the pod in.
WAKE_UPS = {
    "a pod is deleted": ({}, {"cpu": 4}, lambda api: api.delete("Pod", "tenant")),
    "a pod finishes": (
        {},
        {"cpu": 4},
        lambda api: api.patch("Pod", "tenant", {"status": {"phase": "Succeeded"}}, subresource="status"),
    ),
    "the node is uncordoned": (
        {"unschedulable": True},
        {},
        lambda api: api.patch("Node", "a", {"spec": {"unschedulable": False}}),
    ),
    "the pod gains a toleration": (
        {"taints": [TAINT]},
        {},
        add_toleration,
    ),
    "its company arrives": (
        {"zone": "a"},
        {"affinity": NEAR_CACHE},
        lambda api: api.create(built_in_pod("cache", labels={"app": "cache"})),
    ),
}


@pytest.mark.parametrize(("node_options", "pod_options", "change"), WAKE_UPS.values(), ids=WAKE_UPS)
def test_a_refused_pod_is_woken_when(cluster, node_options, pod_options, change):
    cluster.given(node("a", cpu=4, **node_options), pod("tenant", node="a"))
    cluster.api.create(built_in_pod("waiting", **pod_options))
    cluster.api.wait_refused("waiting", "0/1 nodes")

    change(cluster.api)

    assert cluster.api.wait_bound("waiting") == "a"


def test_a_gated_pod_is_not_tried_until_its_last_gate_is_lifted(cluster):
    first, second = {"name": "example.com/quota"}, {"name": "example.com/data"}
    cluster.given(node("a"), built_in_pod("gated", schedulingGates=[first, second]))

    cluster.api.patch("Pod", "gated", {"spec": {"schedulingGates": [second]}})
    cluster.place(built_in_pod("later"))

    assert condition(cluster.api, "gated")["reason"] == "SchedulingGated"
    assert cluster.extender.metric("pending_pods", queue="gated") == 1
    cluster.api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert cluster.api.wait_bound("gated") == "a"


def test_a_pod_with_a_dra_claim_stays_pending_with_the_reason(cluster):
    cluster.given(gpu_node("a"))
    created = cluster.api.create(
        built_in_pod("claims", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    )
    if "resourceClaims" not in created["spec"]:
        pytest.skip("this version of Kubernetes has DRA turned off")

    assert "does not allocate DRA resource claims" in cluster.api.wait_refused("claims")
    assert cluster.api.placements() == {"claims": None}


def test_a_pod_that_kube_scheduler_placed_counts_against_the_last_gpu(cluster):
    cluster.given(gpu_node("a", gpus=1))
    cluster.start_stock_scheduler()
    cluster.place(pod("theirs", gpus=1))

    cluster.api.create(built_in_pod("second", gpus=1))

    assert "1 Insufficient nvidia.com/gpu" in cluster.api.wait_refused("second")


def test_a_bind_whose_reply_is_lost_keeps_its_room(cluster):
    cluster.given(gpu_node("a", gpus=1))
    cluster.proxy.faults.drop_replies = 1

    cluster.api.create(built_in_pod("first", gpus=1))
    cluster.api.create(built_in_pod("second", gpus=1))

    cluster.api.wait_refused("second", "Insufficient")
    wait_until(lambda: cluster.proxy.faults.drop_replies == 0, "the reply to be dropped")
    cluster.wait_no_holds()
    assert cluster.api.placements() == {"first": "a", "second": None}


def test_a_preview_of_a_live_cluster_changes_nothing(cluster):
    cluster.given(
        node("a", cpu=1), pod("low", cpu=1, node="a"), pod("urgent", priorityClassName="priority-100")
    )

    printed = run_command("schedule", "--kubeconfig", cluster.proxy.kubeconfig)

    assert printed.splitlines()[1].split() == ["default/urgent", "a", "preempts", "default/low"]
    assert cluster.api.placements() == {"low": "a", "urgent": None}
