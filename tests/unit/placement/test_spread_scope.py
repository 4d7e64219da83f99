"""Which pods a spread rule counts, and which pods get the policy's rules."""

import pytest

from tests.harness.builders import WEB, ZONE, annotations, namespace, owned, pod
from tests.unit.spreading import HARD, peers, rule, ruled, zones

TENANTS = {"matchLabels": {"tier": "tenant"}}
ONE_PER_ZONE = {"topologyKey": ZONE, "maxPerDomain": 1}


@pytest.fixture
def tenants(given):
    """A peer of the tenant red in zone a, and one of the namespace staff in zone b."""
    namespaces = namespace("default", tier="tenant"), namespace("red", tier="tenant"), namespace("staff")
    extender = given(*zones(), *namespaces, *peers(1, namespace="red"), *peers(0, 1, namespace="staff"))
    extender.cluster.catalog.namespace_labels.mark_listed()
    return extender


@pytest.mark.parametrize("fields", [{"maxPerDomain": 1}, HARD], ids=["cap", "skew"])
@pytest.mark.parametrize(
    ("selector", "passing"),
    [
        (None, "abc"),
        (TENANTS, "bc"),
        ({}, "c"),
        ({"matchLabels": {"kubernetes.io/metadata.name": "default"}}, "abc"),
        ({"matchExpressions": [{"key": "tier", "operator": "Exists"}]}, "bc"),
    ],
    ids=str,
)
def test_pods_count_in_the_selected_namespaces(tenants, fields, selector, passing):
    assert tenants.filter(ruled(rule(namespaceSelector=selector, **fields))).passed == list(passing)


def test_other_namespaces_count_in_prioritize_preempt_and_bind(tenants):
    new = ruled(rule(maxPerDomain=1, namespaceSelector=TENANTS), priority=9)
    tenants.add(new, pod("x", node="a"), pod("load", node="c", cpu=20))

    assert tenants.winner(ruled(rule(namespaceSelector={}))) == "c"
    assert set(tenants.preempt(new, {"a": ["x"]})["a"][0]) == {"x", "web-a0"}
    assert "maxPerDomain" in tenants.bind("new", "a")


def test_a_relabelled_namespace_counts_at_once(tenants):
    new = ruled(rule(maxPerDomain=1, namespaceSelector=TENANTS))
    assert tenants.filter(new).passed == ["b", "c"]

    tenants.add(namespace("staff", tier="tenant"), namespace("red"))

    assert tenants.filter(new).passed == ["a", "c"]


def test_a_hard_rule_is_not_evaluated_when_no_namespaces_were_read(given):
    extender = given(*zones())

    assert (
        "not evaluated" in extender.filter(ruled(rule(namespaceSelector=TENANTS, **HARD))).unresolvable["a"]
    )
    assert extender.filter(ruled(rule(namespaceSelector=TENANTS))).passed == ["a", "b", "c"]


def test_a_new_revision_does_not_count_the_old_one(given):
    extender = given(*zones(), *(owned(each, "web-1") for each in peers(1, 1)))
    new = ruled({"topologyKey": ZONE, **HARD})

    assert extender.filter(owned(new, "web-1")).passed == ["c"]
    assert extender.filter(owned(new, "web-2")).passed == ["a", "b", "c"]


DEFAULTS = [
    {"podSelector": {"matchLabels": {"exempt": "true"}}, "rules": []},
    {"namespaces": ["prod"], "podSelector": {"matchLabels": WEB}, "rules": [ONE_PER_ZONE]},
    {"namespaces": ["prod"], "rules": [ONE_PER_ZONE | {"maxPerDomain": 2}]},
]


@pytest.mark.parametrize(
    ("options", "passing"),
    [
        pytest.param({}, "c", id="the first entry that covers it"),
        pytest.param({"labels": {"app": "db"}}, "bc", id="a later entry"),
        pytest.param({"labels": WEB | {"exempt": "true"}}, "abc", id="an entry with no rules"),
        pytest.param({"namespace": "test"}, "abc", id="no entry"),
        pytest.param(
            annotations(spread=f"{{topologyKey: {ZONE}, maxPerDomain: 2}}"), "bc", id="its own rule"
        ),
        pytest.param(annotations(spread="[]"), "abc", id="opted out"),
        pytest.param(annotations(spread=" "), "c", id="an empty value"),
    ],
)
def test_the_policy_gives_default_rules(given, options, passing):
    running = [*peers(2, 1, namespace="prod"), *peers(2, 1, namespace="test", prefix="test")]
    extender = given(*zones(), *(owned(each, "web") for each in running), policy={"spread": DEFAULTS})
    new = pod("new", **{"namespace": "prod", "labels": WEB} | options)

    assert extender.filter(owned(new, "web")).passed == list(passing)


def test_a_bare_pod_gets_only_the_default_rules_that_have_a_selector(given):
    extender = given(
        *zones(), *peers(2, 1), policy={"spread": [{"rules": [ONE_PER_ZONE, rule(maxPerDomain=2)]}]}
    )
    extender.add(pod("new", labels=WEB))

    assert extender.filter(pod("new", labels=WEB)).passed == ["b", "c"]
    assert "maxPerDomain of 2" in extender.bind("new", "a")
