"""Hard spread: the pod's own constraints, and maxPerDomain."""

import pytest

from tests.harness.builders import (
    HOSTNAME,
    WEB,
    ZONE,
    annotations,
    node,
    owned,
    pod,
    spread_constraint,
    terminating,
)
from tests.unit.spreading import peers

TAINT = {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}


def zones(**last):
    return [node(name, zone=name, labels={"pool": "main"}) for name in "ab"] + [node("c", zone="c", **last)]


def spreading(name="new", labels=WEB, spec=None, **constraint):
    constraints = [spread_constraint(WEB, **constraint)]
    return pod(name, labels=labels, topologySpreadConstraints=constraints, **(spec or {}))


def capped_pod(name, cap, key=ZONE):
    rule = f"{{topologyKey: {key}, maxPerDomain: {cap}, labelSelector: {{matchLabels: {{app: web}}}}}}"
    return pod(name, labels=WEB, **annotations(spread=rule))


IN_POOL = {"nodeSelector": {"pool": "main"}}
TOLERANT = {"tolerations": [{"key": "reserved", "operator": "Exists"}]}
V1, V2 = WEB | {"hash": "1"}, WEB | {"hash": "2"}
# objects, the new pod, which of the nodes a and b pass
SCENARIOS = {
    "a zone that is not offered sets the minimum": (zones() + peers(2, 2, 1), spreading(), ""),
    "maxSkew 2": (zones() + peers(3, 2, 1), spreading(max_skew=2), "b"),
    "an empty domain counts": (zones() + peers(1, 0, 0), spreading(), "b"),
    "a pod outside its selector adds nothing": (zones() + peers(2, 1, 0), spreading(labels={}), "b"),
    "minDomains met": (zones() + peers(1, 1, 1), spreading(minDomains=3), "ab"),
    "minDomains unmet": (zones() + peers(1, 1, 1), spreading(minDomains=4), ""),
    "all revisions": (zones() + peers(2, 0, 0, labels=V1), spreading(labels=V2), "b"),
    "matchLabelKeys": (
        zones() + peers(2, 0, 0, labels=V1) + peers(0, 1, 0, labels=V2),
        spreading(labels=V2, matchLabelKeys=["hash", "absent"]),
        "a",
    ),
    "affinity honoured by default": (zones() + peers(1, 1, 0), spreading(spec=IN_POOL), "ab"),
    "affinity ignored": (
        zones() + peers(1, 1, 0),
        spreading(spec=IN_POOL, nodeAffinityPolicy="Ignore"),
        "",
    ),
    "taints ignored by default": (zones(**TAINT) + peers(1, 1, 0), spreading(), ""),
    "taints honoured": (zones(**TAINT) + peers(1, 1, 0), spreading(nodeTaintsPolicy="Honor"), "ab"),
    "taints tolerated": (
        zones(**TAINT) + peers(1, 1, 0),
        spreading(spec=TOLERANT, nodeTaintsPolicy="Honor"),
        "",
    ),
    "other namespaces": (zones() + peers(2, 0, 0, namespace="other"), spreading(), "ab"),
    "terminating pods": ([*zones(), *map(terminating, peers(2, 0, 0))], spreading(), "ab"),
    "pods on a zone's other node": (
        [*zones(), node("x", zone="a"), pod("w", node="x", labels=WEB)],
        spreading(),
        "b",
    ),
    "a node without the key is no domain": ([*zones(), node("x"), *peers(1, 1, 1)], spreading(), "ab"),
    "an empty selector counts nothing": (zones() + peers(2, 0, 0), spreading(labelSelector={}), "ab"),
    "soft never refuses": (zones() + peers(5, 0, 0), spreading(hard=False), "ab"),
}


@pytest.mark.parametrize(("objects", "new", "passing"), SCENARIOS.values(), ids=SCENARIOS)
def test_constraints_have_upstreams_semantics(given, objects, new, passing):
    result = given(*objects, offline=True).filter(new, ["a", "b"])
    assert (result.passed, set(result.resolvable)) == (list(passing), set("ab") - set(passing))


@pytest.mark.parametrize(
    ("setting", "passing"),
    [({}, "abc"), ({"offline": True}, "c"), ({"policy": {"recheckStockRules": True}}, "c")],
)
def test_hard_constraints_only_score_behind_a_live_scheduler(given, setting, passing):
    extender = given(*zones(), *peers(2, 2, 1), pod("load", node="c", cpu=30), **setting)

    assert extender.filter(spreading()).passed == list(passing)
    assert extender.winner(spreading()) == "c"


def test_every_constraint_must_hold(given):
    nodes = [node(name, zone="z") for name in "ab"] + [node("c", zone="y"), node("d", zone="y")]
    both = [spread_constraint(WEB), spread_constraint(WEB, key=HOSTNAME)]
    extender = given(*nodes, *peers(2, 0, 1), offline=True)
    assert extender.filter(pod("p", labels=WEB, topologySpreadConstraints=both)).passed == ["d"]


@pytest.mark.parametrize("new", [spreading(), capped_pod("new", 1)], ids=["constraint", "cap"])
def test_a_node_without_the_key_is_beyond_preemption(given, new):
    assert ZONE in given(*zones(), node("x"), offline=True).filter(new).unresolvable["x"]


def test_a_bind_in_flight_counts_but_an_expected_pod_never_refuses(given):
    extender = given(*zones(), spreading("first"), policy={"recheckStockRules": True})

    assert extender.winner(spreading("first"), ["a"]) == "a"
    assert extender.filter(spreading()).passed == ["a", "b", "c"]
    assert extender.bind("first", "a") == ""
    assert extender.filter(spreading()).passed == ["b", "c"]


def test_max_per_domain_holds_behind_a_live_scheduler(given):
    result = given(*zones(), node("a2", zone="a"), *peers(2, 1, 0)).filter(capped_pod("new", 2))
    assert (result.passed, set(result.resolvable)) == (["b", "c"], {"a", "a2"})


def test_max_per_domain_counts_the_same_controller_by_default(given):
    extender = given(*zones(), owned(pod("1", node="a"), "web"), owned(pod("2", node="b"), "db"))
    new = pod("new", **annotations(spread=f"{{topologyKey: {ZONE}, maxPerDomain: 1}}"))
    assert extender.filter(owned(new, "web")).passed == ["b", "c"]
