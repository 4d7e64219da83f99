"""Offline, a what-if judges the pod that the API server's own admission would make."""

import pytest

from tests.harness.builders import (
    GPU,
    deployment,
    gpu_node,
    limit_range,
    node,
    pod,
    priority_class,
    runtime_class,
)
from tests.harness.in_process.cli import answer

GPU_TAINT = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]


def test_a_runtime_class_adds_its_node_selector_and_tolerations(nodes_of):
    taints = [{"key": "sandbox", "effect": "NoSchedule"}]
    scheduling = {
        "nodeSelector": {"sandbox": "yes"},
        "tolerations": [{"key": "sandbox", "operator": "Exists"}],
    }
    cluster = [gpu_node("plain", gpus=1), gpu_node("boxed", labels={"sandbox": "yes"}, taints=taints)]

    placed = nodes_of(
        [*cluster, runtime_class("vm", scheduling=scheduling)], pod("p", gpus=1, runtimeClassName="vm")
    )

    assert placed == {"p": "boxed"}


def test_its_overhead_takes_room_and_it_may_come_with_the_manifests(nodes_of):
    heavy = runtime_class("vm", overhead={"podFixed": {"cpu": "1"}})

    placed = nodes_of([node("a", cpu=4)], heavy, deployment("web", 3, cpu=1, runtimeClassName="vm"))

    assert list(placed.values()) == ["a", "a", None]


@pytest.mark.parametrize(
    ("bounds", "fitting"),
    [({"defaultRequest": {"cpu": "2"}}, 2), ({"default": {"cpu": "3"}}, 1), ({"max": {"cpu": "5"}}, 0)],
)
def test_a_limit_range_gives_requests_to_the_pods_of_its_namespace(nodes_of, bounds, fitting):
    cluster = [node("a", cpu=4), limit_range("ml", **bounds)]

    def placed(namespace):
        return sum(map(bool, nodes_of(cluster, deployment("web", 3, cpu=None, namespace=namespace)).values()))

    assert (placed("ml"), placed("other")) == (fitting, 3)


@pytest.mark.parametrize(
    ("rule", "options", "cause"),
    [
        (limit_range("default", max={GPU: "4"}), {"gpus": 8}, "allows at most 4 nvidia.com/gpu"),
        (limit_range("default", min={"cpu": "1"}), {}, "asks for at least 1 cpu"),
        (limit_range("default", default={"cpu": "1"}), {"cpu": 2}, "above its limit of 1"),
        (
            runtime_class("vm", scheduling={"nodeSelector": {"pool": "vm"}}),
            {"runtimeClassName": "vm", "nodeSelector": {"pool": "metal"}},
            "conflicts with pool=vm",
        ),
    ],
)
def test_a_pod_that_would_be_refused_goes_nowhere(schedule, saved, rule, options, cause):
    cluster, refused = [gpu_node("a"), rule], pod("p", **options)

    (placed,) = schedule(cluster, refused)["pods"]
    (explained,) = answer("explain", "--snapshot", saved(*cluster), "-f", saved(refused))["pods"]

    assert (placed["node"], explained["node"]) == (None, None)
    assert cause in placed["reason"]
    assert explained["blocked"] == placed["reason"]


@pytest.mark.parametrize(
    ("labels", "where", "note"),
    [
        ({"cloud.google.com/gke-nodepool": "gpus"}, "a", "as GKE adds that"),
        ({"eks.amazonaws.com/nodegroup": "gpus"}, "a", "as EKS adds that"),
        ({}, None, "unless the cluster's API server runs the ExtendedResourceToleration"),
    ],
)
def test_a_taint_named_after_the_gpu_is_tolerated_where_the_provider_sees_to_it(
    schedule, labels, where, note
):
    cluster = [gpu_node("a", labels=labels, taints=GPU_TAINT)]

    found = schedule(cluster, deployment("chat", 1, gpus=1), pod("cpu-only"))

    assert [each["node"] for each in found["pods"]] == [where, None]
    assert note in found["notes"][0]


def test_what_cannot_be_known_is_noted(schedule):
    notes = " ".join(schedule([node("a")], pod("p", runtimeClassName="vm"))["notes"])

    assert "RuntimeClass 'vm' was not evaluated" in notes
    assert "admission webhooks may change more" in notes


def test_the_default_and_the_system_priority_classes_apply(schedule):
    cluster = [node("a", cpu=1), pod("low", cpu=1, node="a")]
    usual = priority_class("usual", 10) | {"globalDefault": True}

    for manifests in ([usual, pod("p")], [pod("p", priorityClassName="system-node-critical")]):
        assert schedule(cluster, *manifests)["pods"][0]["victims"] == ["default/low"]


def test_a_snapshot_keeps_what_admission_reads(saved, nodes_of):
    rules = [
        limit_range("default", default={"memory": "3Gi"}),
        runtime_class("vm", overhead={"podFixed": {"memory": "2Gi"}}),
    ]

    again = answer("snapshot", "--snapshot", saved(node("a", memory="4Gi"), *rules))

    assert nodes_of([again], pod("p", memory=None, runtimeClassName="vm"), pod("q", memory=None)) == {
        "p": None,
        "q": "a",
    }


@pytest.mark.parametrize(
    ("bounds", "resources"),
    [({"defaultRequest": {"cpu": "1"}}, {"limits": {"cpu": "3"}}), ({"min": {"cpu": "3"}}, {})],
    ids=["its own limit", "the minimum"],
)
def test_a_missing_request_is_what_the_api_server_would_make_it(nodes_of, bounds, resources):
    workload = deployment("web", 2, containers=[{"resources": resources}])

    assert nodes_of([node("a", cpu=4), limit_range("default", **bounds)], workload) == {
        "web-0": "a",
        "web-1": None,
    }
