"""Extreme objects and failing kinds, with the real API server and kube-scheduler."""

import json
import random
from contextlib import ExitStack

import pytest

from tests.e2e.scheduler.support import POD_GROUPS, SCHEDULING, wait_metric
from tests.harness.api import path_of
from tests.harness.builders import BUILT_IN, HOSTNAME, WEB, built_in_pod, gpu_node, pod
from tests.harness.cluster import ClusterWithExtender
from tests.harness.control_plane import ControlPlane
from tests.harness.extender import Extender
from tests.harness.process import LOOPBACK, free_port
from tests.harness.waiting import wait_until
from tests.integration.extremes import objects

ON_SPARE = {"nodeSelector": {HOSTNAME: "spare"}}


def store(api, obj, **params):
    headers = {"Content-Type": "application/json"}
    api.send(
        "POST", path_of(obj["kind"], "default"), content=objects.as_json(obj), headers=headers, params=params
    )


@pytest.fixture
def cluster(control_plane, certs, api):
    with ClusterWithExtender(control_plane, certs, "--shared-gpus", *SCHEDULING) as made:
        yield made


@pytest.mark.parametrize("kind", list(objects.SIZES))
def test_the_api_server_accepts_what_the_generator_makes(api, kind):
    for grow in objects.SIZES[kind]:
        store(api, objects.grown(kind, grow, min(objects.SIZES[kind][grow], 40)), dryRun="All")


def test_pods_are_scheduled_past_generated_objects_and_after_a_restart(cluster, api):
    api.create_all([gpu_node("spare"), gpu_node("whole")])
    cluster.prepare().start_scheduler("--shared-gpus")
    dice = random.Random(0)
    odd = [
        objects.grown("Pod", objects.nested_fields, 9000, name="deep", node="whole"),
        objects.grown("Pod", objects.huge_amounts, 2100, name="huge", node="whole"),
        objects.grown("Pod", objects.labels, 1001, name="labelled", node="whole"),
        *(
            objects.extreme(kind, f"odd-{n}", dice)
            for n, kind in enumerate(["Node", "PodDisruptionBudget"] * 2)
        ),
        *(objects.extreme("Pod", f"odd-{n}", dice, schedulerName="another") for n in range(6)),
    ]
    for each in odd:
        store(api, each)

    for life in ("watched", "listed"):
        assert cluster.place(pod(f"{life}-behind", gpus=1, **ON_SPARE)) == "spare"
        assert cluster.place(built_in_pod(f"{life}-built-in", gpus=1, **ON_SPARE)) == "spare"
        assert cluster.extender.metric("cache_set_aside_objects", kind="pods") >= 1
        assert cluster.extender.metric("cache_objects", kind="pods") >= 11
        cluster.extender.restart()

    assert '"object": "default/labelled"' in (log := cluster.extender.process.log.read_text())
    assert '"level": "error"' not in log


def test_a_pod_beyond_a_limit_is_told_why_by_both_schedulers_and_leaves_the_metric_when_it_goes(cluster, api):
    api.create(gpu_node("a"))
    cluster.prepare().start_scheduler("--shared-gpus")
    for name in ("default-scheduler", BUILT_IN):
        api.create(objects.grown("Pod", objects.preferred_anti_affinity, 129, name=name, schedulerName=name))
        api.wait_refused(name, "it has 129 pod affinity and anti-affinity terms; the limit is 128")
    wait_metric(cluster.extender, "cache_set_aside_objects", 2, kind="pods")

    api.delete("Pod", BUILT_IN)

    wait_metric(cluster.extender, "cache_set_aside_objects", 1, kind="pods")


def rights(*resources):
    others = ["nodes", "pods", "pods/binding", "poddisruptionbudgets"]
    rule = {"apiGroups": ["*"], "resources": [*others, *resources], "verbs": ["*"]}
    return {"kind": "ClusterRole", "metadata": {"name": "withdrawn"}, "rules": [rule]}


def test_a_hard_rule_waits_while_the_right_to_watch_namespaces_is_withdrawn(control_plane, certs, api):
    account = {"kind": "ServiceAccount", "name": "withdrawn", "namespace": "default"}
    binding = {"roleRef": {"kind": "ClusterRole", "name": "withdrawn"}, "subjects": [account]}
    named = {"metadata": {"name": "withdrawn"}}
    api.create_all(
        [
            rights("namespaces"),
            {"kind": "ServiceAccount"} | named,
            {"kind": "ClusterRoleBinding"} | named | binding,
        ]
    )
    api.create(gpu_node("a"))
    rule = {"topologyKey": HOSTNAME, "maxPerDomain": 1, "labelSelector": {"matchLabels": WEB}}
    rule["namespaceSelector"] = {"matchLabels": {"tier": "shared"}}
    kubeconfig = control_plane.write_kubeconfig(token=api.token_for("withdrawn"))
    wait_until(
        lambda: api.request(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            json={
                "spec": {
                    "user": "system:serviceaccount:default:withdrawn",
                    "resourceAttributes": {"verb": "list", "resource": "namespaces"},
                }
            },
        )["status"]["allowed"],
        "the right",
    )
    log = control_plane.new_path("extender", ".log")
    with (
        Extender(log, certs, "--kubeconfig", kubeconfig, "--watch-timeout=1") as extender,
        ExitStack() as exits,
    ):
        exits.callback(
            control_plane.start_scheduler(extender.scheduler_config("--profile", "default-scheduler")).kill
        )
        assert extender.probe("/healthz") == 200

        api.patch("ClusterRole", "withdrawn", rights())
        wait_metric(extender, "cache_kind_stale", 1, kind="namespaces")
        api.create({"kind": "Namespace", "metadata": {"name": "unseen", "labels": {"tier": "shared"}}})
        api.create(pod("peer", namespace="unseen", node="a", labels=WEB))
        spread = {objects.OURS + "spread": json.dumps(rule)}
        api.create_all([pod("capped", namespace="unseen", labels=WEB, annotations=spread), pod("plain")])

        api.wait_refused("capped", "the watch of namespaces is failing", namespace="unseen")
        assert api.wait_bound("plain") == "a"
        assert (extender.probe("/healthz"), extender.probe("/readyz")) == (503, 200)
        assert "a kind is stale" in log.read_text()

        api.delete("Pod", "peer", "unseen")
        api.patch("ClusterRole", "withdrawn", rights("namespaces"))

        assert api.wait_bound("capped", "unseen") == "a"
        assert (extender.probe("/healthz"), extender.metric("cache_kind_stale")) == (200, 0)


def test_only_gangs_wait_for_pod_groups_whose_conversion_webhook_is_down(tools, certs, tmp_path):
    """On a control plane of its own, since the broken kind would trouble every later test."""
    (served,) = POD_GROUPS["spec"]["versions"]
    hook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://{LOOPBACK}:{free_port()}"}}
    broken = {
        "versions": [served | {"storage": False}, served | {"name": "v1"}],
        "conversion": {"strategy": "Webhook", "webhook": hook},
    }
    with ControlPlane(tools, tmp_path) as plane:
        api, path = plane.api, "/apis/scheduling.x-k8s.io/v1/namespaces/default/podgroups"
        api.create(POD_GROUPS | {"spec": POD_GROUPS["spec"] | broken})
        wait_until(lambda: api.answers(path), "PodGroups to be served")
        group = {"apiVersion": "scheduling.x-k8s.io/v1", "kind": "PodGroup", "metadata": {"name": "train"}}
        api.request("POST", path, json=group | {"spec": {"minMember": 1}})
        api.create_all(
            [
                gpu_node("a"),
                built_in_pod("plain"),
                built_in_pod("member", labels={"scheduling.x-k8s.io/pod-group": "train"}),
            ]
        )
        flags = "--kubeconfig", plane.kubeconfig, "--leader-elect", *SCHEDULING
        with Extender(tmp_path / "extender.log", certs, *flags) as extender:
            assert api.wait_bound("plain") == "a"
            api.wait_refused("member", "the watch of PodGroups is failing")
            assert (extender.probe("/healthz"), extender.metric("cache_kind_stale", kind="podgroups")) == (
                503,
                1,
            )

            api.patch(
                "CustomResourceDefinition",
                POD_GROUPS["metadata"]["name"],
                {"spec": {"conversion": {"strategy": "None", "webhook": None}}},
            )

            assert api.wait_bound("member") == "a"
