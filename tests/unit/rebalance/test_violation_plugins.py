"""The plugins for node affinity, taints and pod anti-affinity."""

import pytest

from extender.model.pod.footprint import PREFERRED, REQUIRED
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    ZONE,
    anti_affinity,
    node,
    preferred_nodes,
    required_nodes,
    tainted_node,
    terminating,
)
from tests.harness.in_process.planner import destinations, evicted, notes_of
from tests.unit.rebalance.support import (
    EVERY_POD_ON_A_TAINT,
    PREFER_NO_EVICTION,
    failed,
    plan,
    resident,
    two_nodes,
)

AFFINITY = "RemovePodsViolatingNodeAffinity"
TAINTS = "RemovePodsViolatingNodeTaints"
ANTI_AFFINITY = "RemovePodsViolatingInterPodAntiAffinity"


def requiring(*disks):
    term = {"matchExpressions": [{"key": "disk", "operator": "In", "values": list(disks)}]}
    return required_nodes(term)


def loner(name, on="a", key=HOSTNAME, labels=WEB, **options):
    return resident(name, on, labels=labels, affinity=anti_affinity(WEB, key), **options)


def by_disk(pods, *types, ssd_cpu=32):
    nodes = [node("a", labels={"disk": "hdd"}), node("b", labels={"disk": "ssd"}, cpu=ssd_cpu), node("c")]
    return plan([*nodes, *pods], {AFFINITY: {"nodeAffinityType": types}})


@pytest.mark.parametrize(
    ("types", "names"),
    [
        ([REQUIRED], ["needs"]),
        ([PREFERRED], ["likes"]),
        ([PREFERRED, REQUIRED], ["likes", "needs"]),
        (["x"], []),
    ],
)
def test_each_affinity_type(types, names):
    pods = [
        resident("needs", affinity=requiring("ssd")),
        resident("likes", affinity=preferred_nodes("disk", "ssd")),
        resident("fine", affinity=requiring("ssd", "hdd")),
        resident("content", affinity=preferred_nodes("disk", "ssd", "hdd")),
        resident("dreams", affinity=preferred_nodes("disk", "tape")),
        resident("selector-only", nodeSelector={"disk": "ssd"}),
        failed("over", affinity=requiring("ssd")),
    ]
    assert destinations(by_disk(pods, *types)) == dict.fromkeys(names, "b")


@pytest.mark.parametrize("affinity", [requiring("ssd"), preferred_nodes("disk", "ssd")])
def test_a_pod_stays_if_the_better_node_is_full_though_another_has_room(affinity):
    planned = by_disk([resident("web", cpu=2, affinity=affinity)], REQUIRED, PREFERRED, ssd_cpu=1)
    assert planned.moves == []
    assert "default/web: no node that would help" in notes_of(planned)


@pytest.mark.parametrize(
    ("args", "names"),
    [
        ({}, ["bare-key", "valued"]),
        ({"includePreferNoSchedule": True}, ["bare-key", "soft", "valued"]),
        ({"excludedTaints": ["team"]}, ["bare-key"]),
        ({"excludedTaints": ["team=ml", "old"]}, []),
        ({"excludedTaints": ["team=web"]}, ["bare-key", "valued"]),
        ({"includedTaints": ["team=ml"]}, ["valued"]),
        ({"includedTaints": ["old", "team=web", "spot"]}, ["bare-key"]),
        ({"includedTaints": []}, []),
        ({"includedTaints": [], "excludedTaints": ["old"]}, []),
    ],
)
def test_which_taints_count(args, names):
    nodes = [
        tainted_node("bare-key", "old"),
        tainted_node("valued", "team", "ml"),
        tainted_node("soft", "spot", effect="PreferNoSchedule"),
        tainted_node("execute", "broken", effect="NoExecute"),
    ]
    pods = [resident(name := each["metadata"]["name"], name) for each in nodes]
    pods.append(resident("tolerant", "valued", tolerations=[{"key": "team", "operator": "Exists"}]))
    assert sorted(evicted(plan([*nodes, node("clean"), *pods], {TAINTS: args}))) == names


def test_a_pod_does_not_move_from_one_soft_taint_to_another():
    objects = [*(tainted_node(name, effect="PreferNoSchedule") for name in "ab"), resident("web")]
    plugins = {TAINTS: {"includePreferNoSchedule": True}}
    assert plan(objects, plugins).moves == []
    assert destinations(plan([*objects, node("c")], plugins)) == {"web": "c"}


def test_a_pod_that_nothing_replaces_elsewhere_is_only_removed():
    objects = [tainted_node("a"), node("b"), resident("agent", owner="DaemonSet/agent")]
    assert destinations(
        plan(objects, EVERY_POD_ON_A_TAINT | {"DefaultEvictor": {"evictDaemonSetPods": True}})
    ) == {"agent": None}


def test_of_pods_that_avoid_each_other_one_stays_and_the_rest_get_a_node_each():
    pods = [loner("high", priority=9), loner("low", priority=1), loner("middle", priority=5)]
    planned = plan([*map(node, "abc"), *pods], {ANTI_AFFINITY: {}})
    assert evicted(planned) == ["low", "middle"]
    assert sorted(destinations(planned).values()) == ["b", "c"]
    assert destinations(plan([*two_nodes(), *pods], {ANTI_AFFINITY: {}})) == {"low": "b"}


def test_victims_go_by_quality_of_service_and_reluctant_ones_last():
    pods = [
        loner("a-guaranteed", status={"qosClass": "Guaranteed"}),
        loner("b-reluctant", annotations={PREFER_NO_EVICTION: ""}),
        loner("c-burstable"),
        loner("d-best-effort", cpu=None, memory=None),
    ]
    planned = plan([*map(node, "abcd"), *pods], {ANTI_AFFINITY: {}})
    assert evicted(planned) == ["d-best-effort", "c-burstable", "b-reluctant"]


def test_the_domain_is_that_of_the_topology_key():
    nodes = [node("a", zone="1"), node("b", zone="1"), node("c", zone="1"), node("d", zone="2")]
    assert destinations(
        plan([*nodes, loner("x", "a", ZONE), loner("y", "b", ZONE)], {ANTI_AFFINITY: {}})
    ) == {"x": "d"}
    assert plan([*nodes, loner("x", "a"), loner("y", "b")], {ANTI_AFFINITY: {}}).moves == []


def test_only_the_pod_that_states_the_term_goes():
    pods = [resident("a-web", labels=WEB), loner("wary", labels={}), loner("abroad", namespace="other")]
    assert evicted(plan([*two_nodes(), *pods], {ANTI_AFFINITY: {}})) == ["wary"]


@pytest.mark.parametrize("fields", [{"namespaces": ["other"]}, {"namespaceSelector": {}}])
def test_a_term_that_reaches_other_namespaces_sees_only_those_that_the_plugin_covers(fields):
    objects = [
        *two_nodes(),
        resident("web", namespace="other", labels=WEB),
        resident("wary", affinity=anti_affinity(WEB, **fields)),
    ]
    assert destinations(plan(objects, {ANTI_AFFINITY: {}})) == {"wary": "b"}
    assert plan(objects, {ANTI_AFFINITY: {"namespaces": {"exclude": ["other"]}}}).moves == []


@pytest.mark.parametrize(
    "third",
    [terminating(resident("leaving", labels=WEB)), resident("uncovered", labels=WEB | {"keep": "yes"})],
)
def test_a_pod_that_is_leaving_or_not_covered_is_no_reason_to_go(third):
    args = {"labelSelector": {"matchExpressions": [{"key": "keep", "operator": "DoesNotExist"}]}}
    assert evicted(plan([*map(node, "abc"), loner("x"), loner("y"), third], {ANTI_AFFINITY: args})) == ["x"]


@pytest.mark.parametrize(("plugin", "args"), [(AFFINITY, {"nodeAffinityType": [REQUIRED]}), (TAINTS, {})])
def test_namespaces_and_label_selector(plugin, args):
    pods = [resident(name, namespace=name, labels={"app": name}, affinity=requiring("ssd")) for name in "xy"]
    objects = [tainted_node("a"), node("b", labels={"disk": "ssd"}), *pods]
    assert evicted(plan(objects, {plugin: args | {"namespaces": {"exclude": ["y"]}}})) == ["x"]
    assert evicted(plan(objects, {plugin: args | {"labelSelector": {"matchLabels": {"app": "y"}}}})) == ["y"]
