"""Newer fields are evaluated as Kubernetes does, and unknown values are said to be not evaluated."""

import json

import pytest
from typer.testing import CliRunner

from extender.cli.app import app
from extender.inspection.export import Export
from extender.kube.snapshot import known_kind
from extender.model.pod.demand import pod_demand
from extender.model.pod.footprint import PREFERRED
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.taints import Taint, Toleration
from extender.placement import rules
from tests.harness.builders import (
    WEB,
    ZONE,
    annotations,
    anti_affinity,
    container,
    gpu_node,
    mounting,
    node,
    pod,
    required_nodes,
    spread_constraint,
    tainted_node,
)
from tests.harness.in_process.extender import InProcessExtender

INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
NOVEL = {"matchExpressions": [{"key": "kernel", "operator": "SemverGt", "values": ["6.1.0"]}]}
NOVEL_FIELD = {"matchFields": [{"key": "metadata.name", "operator": "SemverGt", "values": ["a"]}]}
NOVEL_TOLERATION = {"key": "kernel", "operator": "SemverGt", "value": "6.1.0"}


@pytest.fixture
def schedule(tmp_path):
    """The outcome for the one Pending pod, from objects that went through what `snapshot` keeps."""

    def run(*objects):
        export = Export(Policy(), ())
        for each in objects:
            export.add(known_kind(each["kind"].lower(), each), each)
        (path := tmp_path / "cluster.json").write_text(json.dumps(export.document([])))
        result = CliRunner().invoke(app, ["schedule", f"--snapshot={path}", "--json"], catch_exceptions=False)
        (outcome,) = json.loads(result.stdout)["pods"]
        return outcome

    return run


def resized(wanted, allocated, in_force, **status):
    made = pod("resized", node="a", cpu=None, memory=None, resources={"requests": wanted})
    return made | {"status": {"allocatedResources": allocated, "resources": {"requests": in_force}} | status}


def declaring(name, *features, **options):
    made = node(name, **options)
    made["status"]["declaredFeatures"] = list(features)
    return made


def spreading(**fields):
    return {"topologySpreadConstraints": [spread_constraint(WEB, **fields)]}


def restarting(action):
    return [container() | {"restartPolicy": "Never", "restartPolicyRules": [{"action": action}]}]


def test_a_pod_level_resize_that_was_ruled_out_costs_no_victim(schedule):
    greedy = resized({"cpu": "64"}, {"cpu": "2"}, {"cpu": "2"}, **INFEASIBLE)
    outcome = schedule(node("a", cpu=4), greedy, pod("new", cpu=2, priority=5))
    assert (outcome["node"], outcome["victims"]) == ("a", [])


@pytest.mark.parametrize("sizes", [("6Gi", "1Gi", "1Gi"), ("1Gi", "6Gi", "1Gi"), ("1Gi", "1Gi", "6Gi")])
def test_during_a_pod_level_resize_the_largest_size_is_held(schedule, sizes):
    held = resized(*({"memory": size} for size in sizes))
    assert (
        "Insufficient memory" in schedule(node("a", memory="8Gi"), held, pod("new", memory="3Gi"))["reason"]
    )


def test_a_resource_that_the_pod_level_leaves_out_is_still_counted_by_container():
    spec = {"containers": [container(cpu=3)], "resources": {"requests": {"memory": "1Gi"}}}
    assert pod_demand(spec, {"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}})["cpu"] == 3000


@pytest.mark.parametrize(
    ("taint", "operator", "bound", "expected"),
    [
        ("10", "Gt", "9", True),
        ("9", "Gt", "9", False),
        ("-1", "Lt", "0", True),
        ("9", "Lt", "9", False),
        ("10", "Lt", "9", False),
        (str(2**63 - 1), "Gt", "0", True),
        *((odd, "Gt", "-9", False) for odd in ("", "high", "010", "+1", "-0", "1.5", str(2**63), "9" * 5000)),
        ("10", "Gt", "09", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numeric_tolerations(taint, operator, bound, expected):
    assert Toleration("tier", operator, bound, "").excuses(Taint("tier", taint, "NoSchedule")) is expected


def test_a_numeric_toleration_opens_only_the_nodes_above_its_bound(schedule):
    picky = pod("new", tolerations=[{"key": "tier", "operator": "Gt", "value": "2"}])
    assert (
        schedule(tainted_node("a", "tier", "1"), tainted_node("b", "tier", "3", cpu=1), picky)["node"] == "b"
    )


FEATURES = [
    ("RestartAllContainersOnContainerExits", {"containers": restarting("RestartAllContainers")}),
    ("RestartAllContainersOnContainerExits", {"initContainers": restarting("RestartAllContainers")}),
    ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}),
    (
        "VolumeBindMountOptions",
        {"containers": [container() | {"volumeMounts": [{"bindMountOptions": ["nodev"]}]}]},
    ),
]


@pytest.mark.parametrize(("feature", "spec"), FEATURES)
def test_a_pod_goes_only_where_its_feature_is_declared(schedule, feature, spec):
    others, needy = [node("a"), declaring("b", "Other")], pod("new", **spec)

    assert schedule(*others, declaring("c", "Other", feature, cpu=1), needy)["node"] == "c"
    assert "2 node(s) didn't match Pod's required features" in schedule(*others, needy)["reason"]
    assert "was not evaluated: no node has status.declaredFeatures" in schedule(node("a"), needy)["reason"]
    assert InProcessExtender(*others).filter(needy).passed == ["a", "b"]


@pytest.mark.parametrize(
    "spec", [{"hostNetwork": True}, {"hostUsers": False}, {"containers": restarting("Restart")}]
)
def test_similar_pods_need_no_feature(schedule, spec):
    assert schedule(node("a"), pod("new", **spec))["node"] == "a"


UNKNOWN = {
    "toleration": {"tolerations": [NOVEL_TOLERATION]},
    "node affinity": {"affinity": required_nodes(NOVEL)},
    "node field": {"affinity": required_nodes(NOVEL_FIELD)},
    "preference": {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": NOVEL}]}}},
    "pod selector": {"affinity": anti_affinity(labelSelector=NOVEL)},
    "namespace selector": {"affinity": anti_affinity(labelSelector={}, namespaceSelector=NOVEL)},
    "spread selector": spreading(labelSelector=NOVEL),
    "whenUnsatisfiable": spreading(whenUnsatisfiable="SemverGt"),
    "nodeAffinityPolicy": spreading(nodeAffinityPolicy="SemverGt"),
    "nodeTaintsPolicy": spreading(nodeTaintsPolicy="SemverGt"),
    "preemptionPolicy": {"preemptionPolicy": "SemverGt"},
    "restart action": {"containers": restarting("SemverGt")},
    "pod-level resource": {"resources": {"requests": {"SemverGt": "1"}}},
}


@pytest.mark.parametrize("spec", UNKNOWN.values(), ids=UNKNOWN)
def test_an_unknown_value_is_named_as_not_evaluated(schedule, spec):
    outcome = schedule(node("a", zone="a"), pod("new", **spec))
    assert outcome["node"] is None
    assert "does not evaluate" in outcome["reason"]
    assert "'SemverGt'" in outcome["reason"]
    assert not read_pod_info(pod("new", **spec), Policy()).may_preempt


@pytest.mark.parametrize("spec", UNKNOWN.values(), ids=UNKNOWN)
def test_behind_kube_scheduler_it_costs_no_node(spec):
    placed = pod("web", node="a", labels=WEB)
    extender = InProcessExtender(
        node("a", zone="a"), node("b", zone="b"), placed, policy={"recheckStockRules": True}
    )
    assert extender.filter(pod("new", labels=WEB, **spreading() | spec)).passed == ["a", "b"]


@pytest.mark.parametrize("spec", UNKNOWN.values(), ids=UNKNOWN)
def test_a_running_pod_with_an_unknown_value_holds_its_gpus(spec):
    extender = InProcessExtender(
        gpu_node("a"), pod("holder", node="a", **spec | {"containers": [container(gpus=8)]}), offline=True
    )
    assert list(extender.filter(pod("new", gpus=1)).resolvable) == ["a"]


@pytest.mark.parametrize(
    ("host", "spec"),
    [
        (tainted_node("a", "kernel", "6.8.0"), UNKNOWN["toleration"]),
        (tainted_node("a", "kernel", effect="NoAdmit"), {}),
        (node("a"), UNKNOWN["node affinity"]),
        (node("a"), UNKNOWN["node field"]),
    ],
)
def test_a_node_in_doubt_is_neither_a_match_nor_a_mismatch(host, spec):
    engine = InProcessExtender(host).service.engine
    refusal = engine.refusal_on(read_pod_info(pod("new", **spec), Policy()), "a", rules.WITHOUT_VOLUMES)
    assert refusal.unevaluated


def test_an_unknown_taint_effect_matters_only_to_pods_that_do_not_tolerate_it(schedule):
    odd = tainted_node("a", "kernel", effect="NoAdmit")

    assert "does not evaluate a taint" in schedule(odd, pod("new"))["reason"]
    assert schedule(odd, node("b", cpu=1), pod("new"))["node"] == "b"
    assert schedule(odd, pod("new", tolerations=[{"key": "kernel", "operator": "Exists"}]))["node"] == "a"
    assert InProcessExtender(odd).filter(pod("new")).passed == ["a"]


def test_nobody_is_preempted_for_an_anti_affinity_that_we_cannot_read(schedule):
    cluster = node("a"), pod("wary", node="a", affinity=anti_affinity(labelSelector=NOVEL))

    outcome = schedule(*cluster, pod("new", priority=5))

    assert (outcome["node"], outcome["victims"]) == (None, [])
    assert "does not evaluate the selector operator 'SemverGt' in another pod's" in outcome["reason"]
    assert schedule(*cluster, node("b", cpu=1), pod("new"))["node"] == "b"
    assert schedule(*cluster, pod("new", namespace="other"))["node"] == "a"


def test_unknown_values_in_storage_are_not_evaluated(schedule):
    def stored(kind, **fields):
        return {"kind": kind, "metadata": {"name": "data"}, **fields}

    user = pod("new", volumes=mounting("data"))
    storage_class = stored("StorageClass", provisioner="disks.example.com", volumeBindingMode="Lazy")
    unbound = stored("PersistentVolumeClaim", spec={"storageClassName": "data"})
    bound = unbound | {"spec": unbound["spec"] | {"volumeName": "data"}, "status": {"phase": "Bound"}}
    volume = stored("PersistentVolume", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [NOVEL]}}})
    cluster = node("a"), storage_class, user

    assert "does not evaluate the volumeBindingMode 'Lazy'" in schedule(*cluster, unbound)["reason"]
    assert "does not evaluate the selector operator 'SemverGt'" in schedule(*cluster, bound, volume)["reason"]
    assert schedule(*cluster, bound, stored("PersistentVolume"))["node"] == "a"


@pytest.mark.parametrize(
    "spec", [UNKNOWN["node affinity"], {"containers": restarting("RestartAllContainers")}]
)
def test_a_zone_that_cannot_run_the_pod_does_not_hold_back_our_spread_rule(spec):
    able = [declaring(name, "RestartAllContainersOnContainerExits", zone=name) for name in "ab"]
    extender = InProcessExtender(
        *able, node("c", zone="c"), *(pod(f"web-{on}", node=on, labels=WEB) for on in "ab")
    )
    rule = f"{{topologyKey: {ZONE}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, "
    rule += "labelSelector: {matchLabels: {app: web}}}"
    assert extender.filter(pod("new", labels=WEB, **annotations(spread=rule), **spec), ["a", "b"]).passed == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(("placed", "new"), [(UNKNOWN["pod selector"], {}), ({}, UNKNOWN["pod selector"])])
def test_an_unknown_anti_affinity_is_no_mismatch(placed, new):
    engine = InProcessExtender(node("a"), pod("old", node="a", **placed)).service.engine
    assert not engine.refusal_on(read_pod_info(pod("new", **new), Policy()), "a", rules.WITHOUT_VOLUMES)
