"""The DefaultEvictor, and the workloads that stay whatever the policy says."""

import json
import time

import pytest

from extender.model.errors import InvalidInput
from extender.model.parsing.times import timestamp
from tests.harness.builders import (
    disruption_budget,
    mounting,
    namespace,
    node,
    priority_class,
    tainted_node,
    terminating,
)
from tests.harness.in_process.planner import destinations, evicted, notes_of
from tests.unit.rebalance.support import (
    EVERY_OLD_POD,
    EVERY_POD_ON_A_TAINT,
    EVICT,
    HOUR,
    NOW,
    PREFER_NO_EVICTION,
    ago,
    failed,
    plan,
    resident,
    two_nodes,
)

EVICTABLE = {"plain", "claim"}


def one_of_each(**options):
    return [
        resident("plain", **options),
        resident("claim", volumes=mounting("data"), **options),
        resident("budgeted", labels={"app": "db"}, **options),
        disruption_budget("db", {"app": "db"}, 0),
        resident("daemon", owner="DaemonSet/agent", **options),
        resident("scratch", volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}], **options),
        resident("host-path", volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}], **options),
        resident("critical", priority=2_000_000_000, **options),
        resident("bare", owner=None, **options),
        failed("failed-bare", owner=None, **options),
        terminating(resident("leaving", **options)),
    ]


def let_go(objects, **args):
    return set(evicted(plan([*two_nodes(), *objects], EVERY_OLD_POD | {"DefaultEvictor": args})))


@pytest.mark.parametrize(
    "plugins",
    [
        EVERY_OLD_POD,
        EVERY_POD_ON_A_TAINT,
        {"LowNodeUtilization": {"thresholds": {"pods": 1}, "targetThresholds": {"pods": 5}}},
    ],
    ids=lambda plugins: next(iter(plugins)),
)
def test_by_default_only_the_plain_pod_and_the_one_with_a_claim_go(plugins):
    planned = plan([tainted_node("a"), node("b"), *one_of_each()], plugins)
    assert destinations(planned) == dict.fromkeys(EVICTABLE, "b")


def test_the_plan_says_why_each_pod_stays():
    planned = plan([*two_nodes(), *one_of_each()], EVERY_OLD_POD)
    assert {line.removeprefix("PodLifeTime: default/") for line in planned.notes} == {
        "bare and 1 more: it has no owner",
        "budgeted: its disruption budget allows no more",
        "critical: it is system-critical",
        "daemon: it belongs to a DaemonSet",
        "host-path and 1 more: it has local storage",
        "default/claim: its volumes were not evaluated: the snapshot holds no claims",
    }


@pytest.mark.parametrize(
    ("protection", "flag", "exposed"),
    [
        ("PodsWithLocalStorage", "evictLocalStoragePods", {"scratch", "host-path"}),
        ("DaemonSetPods", "evictDaemonSetPods", {"daemon"}),
        ("SystemCriticalPods", "evictSystemCriticalPods", {"critical"}),
        ("FailedBarePods", "evictFailedBarePods", {"failed-bare"}),
    ],
)
def test_each_default_protection_can_be_lifted_in_both_ways(protection, flag, exposed):
    assert let_go(one_of_each(), podProtections={"defaultDisabled": [protection]}) == EVICTABLE | exposed
    assert let_go(one_of_each(), **{flag: True}) == EVICTABLE | exposed


@pytest.mark.parametrize(
    ("protection", "flag", "left"),
    [("PodsWithPVC", "ignorePvcPods", {"plain", "web"}), ("PodsWithoutPDB", "ignorePodsWithoutPDB", {"web"})],
)
def test_extra_protections_can_be_added_in_both_ways(protection, flag, left):
    objects = [
        *one_of_each(),
        resident("web", labels={"app": "web"}),
        disruption_budget("web", {"app": "web"}, 1),
    ]
    assert let_go(objects, podProtections={"extraEnabled": [protection]}) == left
    assert let_go(objects, **{flag: True}) == left


def test_pods_with_resource_claims():
    objects = [failed("plain"), failed("device", resourceClaims=[{"name": "gpu"}])]
    assert let_go(objects) == {"plain", "device"}
    assert let_go(objects, podProtections={"extraEnabled": ["PodsWithResourceClaims"]}) == {"plain"}


def test_only_listed_storage_classes_protect_and_those_that_are_not_known():
    objects = [failed(name, volumes=mounting(name)) for name in ("fast", "slow", "classless", "lost")]
    for name, spec in (("fast", "fast"), ("slow", "slow"), ("classless", None)):
        objects.append(
            {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {"storageClassName": spec}}
        )
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": "fast"}]}}
    assert let_go(objects, podProtections={"extraEnabled": ["PodsWithPVC"], "config": config}) == {"slow"}


def test_no_flag_exposes_a_static_pod():
    objects = [
        resident("mirror", owner="Node/a", annotations={"kubernetes.io/config.mirror": "1f"}),
        resident("file", annotations={"kubernetes.io/config.source": "file"}),
        resident("api", annotations={"kubernetes.io/config.source": "api"}),
    ]
    everything = ["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"]
    assert let_go(objects, podProtections={"defaultDisabled": everything}) == {"api"}


def test_priority_threshold():
    objects = [resident("below", priority=99), resident("at", priority=100), priority_class("web", 100)]
    assert let_go(objects) == {"below", "at"}
    assert let_go(objects, priorityThreshold={"value": 100}) == {"below"}
    assert let_go(objects, priorityThreshold={"name": "web"}) == {"below"}
    assert let_go(objects, priorityThreshold={"value": 100}, evictSystemCriticalPods=True) == {"below", "at"}
    with pytest.raises(InvalidInput, match="no PriorityClass 'db'"):
        let_go(objects, priorityThreshold={"name": "db"})


def test_a_priority_class_above_the_critical_level_exposes_no_critical_pod():
    objects = [*one_of_each(), priority_class("system-node-critical", 2_000_001_000)]
    assert let_go(objects, priorityThreshold={"name": "system-node-critical"}) == EVICTABLE


def test_label_selector():
    objects = [
        resident("web", labels={"tier": "web"}),
        resident("db", labels={"tier": "db"}),
        resident("none"),
    ]
    assert let_go(objects, labelSelector={"matchLabels": {"tier": "web"}}) == {"web"}
    not_db = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}]}
    assert let_go(objects, labelSelector=not_db) == {"web", "none"}


def test_namespace_label_selector_binds_even_a_forced_pod():
    objects = [
        resident(name, namespace=name, annotations={EVICT: ""}) for name in ("dev", "prod", "unlisted")
    ]
    objects += [namespace(name, env=name) for name in ("dev", "prod")]
    not_prod = {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}
    assert let_go(objects, namespaceLabelSelector=not_prod) == {"dev"}


def test_min_replicas():
    adopted = resident("adopted")
    adopted["metadata"]["ownerReferences"][0]["controller"] = False
    objects = [
        adopted,
        resident("single"),
        *(resident(name, owner="ReplicaSet/pair") for name in ("pair-1", "pair-2")),
        *(failed(name, owner="Job/retried") for name in ("try-1", "try-2")),
        resident("try-3", owner="Job/retried"),
        failed("only-try", owner="Job/once"),
    ]
    assert len(let_go(objects, minReplicas=1)) == len(objects)
    assert let_go(objects, minReplicas=2) == {"pair-1", "pair-2", "try-1", "try-2"}
    assert let_go(objects, minReplicas=4) == set()


def test_min_pod_age_counts_from_the_start():
    starts = {"old": ago(1.5 * HOUR), "young": ago(1.5 * HOUR - 1), "unstarted": None}
    objects = [resident(name, status={"startTime": start}) for name, start in starts.items()]
    assert let_go(objects, minPodAge="1h30m") == {"old"}
    assert let_go(objects) == set(starts)


def test_a_time_without_a_zone_is_in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        found = timestamp(ago(0).removesuffix("Z"))
    time.tzset()
    assert found == NOW


def test_prefer_no_eviction_protects_only_when_mandatory_and_evict_wins():
    objects = [
        resident("reluctant", annotations={PREFER_NO_EVICTION: "false"}),
        resident("both", annotations={PREFER_NO_EVICTION: "", EVICT: ""}),
    ]
    assert let_go(objects) == let_go(objects, noEvictionPolicy="Preferred") == {"reluctant", "both"}
    assert let_go(objects, noEvictionPolicy="Mandatory") == {"both"}


def test_the_evict_annotation_lifts_protections_but_no_budget():
    gone = let_go(
        one_of_each(annotations={EVICT: "false"}), minReplicas=2, minPodAge="24h", ignorePvcPods=True
    )
    assert gone == EVICTABLE | {"daemon", "scratch", "host-path", "critical", "bare", "failed-bare"}


def test_node_fit_needs_another_node_among_those_of_the_node_selector():
    def with_args(**args):
        nodes = [node("a", labels={"size": "large"}), node("b", cpu=1), node("c", unschedulable=True)]
        pods = [resident("small"), resident("large", cpu=2, annotations={EVICT: ""})]
        return set(evicted(plan([*nodes, *pods], EVERY_OLD_POD | {"DefaultEvictor": args})))

    assert with_args(nodeSelector="size=large") == {"small", "large"}
    assert with_args(nodeFit=True) == {"small"}
    assert with_args(nodeFit=True, nodeSelector="size=large") == set()


def test_ready_pods_stay_while_the_newest_of_their_deployment_is_not_ready():
    def revision(name, suffix, **options):
        return resident(
            name, owner=f"ReplicaSet/web-{suffix}", labels={"pod-template-hash": suffix}, **options
        )

    def with_sick_pod(age):
        return plan(
            [*two_nodes(), revision("well", "1"), revision("sick", "2", age=age, ready=False)], EVERY_OLD_POD
        )

    assert evicted(planned := with_sick_pod(age=HOUR)) == ["sick"]
    assert "default/well: its controller's newest pod is not Ready" in notes_of(planned)
    assert evicted(with_sick_pod(age=3 * HOUR)) == ["sick", "well"]


@pytest.mark.parametrize(
    ("key", "plugins", "stays"),
    [
        ("departures", EVERY_OLD_POD, True),
        ("departures", EVERY_POD_ON_A_TAINT, True),
        ("unhelpful-moves", EVERY_OLD_POD, False),
        ("unhelpful-moves", EVERY_POD_ON_A_TAINT, True),
    ],
)
def test_recorded_moves_hold_their_controller_back_until_they_expire(key, plugins, stays):
    def with_record(seconds_left):
        record = {"expires": ago(-seconds_left), "namespace": "default", "controller": "ReplicaSet/web"}
        nodes = [tainted_node("a"), node("b")]
        nodes[1]["metadata"]["annotations"] = {f"kube-extender.io/{key}": json.dumps([record])}
        return evicted(plan([*nodes, resident("other"), resident("web")], plugins))

    assert with_record(1) == (["other"] if stays else ["other", "web"])
    assert with_record(0) == ["other", "web"]


def test_a_controller_that_made_no_replacement_loses_no_more_ready_pods():
    record = {
        "expires": ago(-HOUR),
        "namespace": "default",
        "controller": "ReplicaSet/web",
        "unreplaced": True,
    }
    nodes = [node("a"), node("b")]
    nodes[0]["metadata"]["annotations"] = {"kube-extender.io/unhelpful-moves": json.dumps([record])}
    assert evicted(plan([*nodes, resident("other"), resident("web")], EVERY_OLD_POD)) == ["other"]
