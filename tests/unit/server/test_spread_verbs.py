"""Each field of a spread rule in each verb."""

import pytest

from tests.harness.builders import HOSTNAME, WEB, ZONE, annotations, gpu_node, node, pod, terminating
from tests.harness.in_process.extender import OBJECTS, InProcessExtender
from tests.unit.spreading import HARD, SOFT, burst, peers, rule, ruled, zones

# The fields; peers in a, b and c; the zones that break the rule; what the refusal says.
CASES = {
    "the key alone": ({}, (1, 0, 1), "ac", "maxSkew of 1"),
    "maxSkew": ({"maxSkew": 2}, (3, 2, 1), "a", "maxSkew of 2"),
    "ratio": ({"ratio": {"a": 50, "b": 30, "c": 20}}, (5, 2, 2), "ac", "share of the spread ratio"),
    "ratio with slack": ({"ratio": {"a": 2, "b": 1, "c": 1}, "maxSkew": 2}, (5, 2, 0), "a", "ratio"),
    "maxPerDomain": ({"maxPerDomain": 2}, (2, 1, 0), "a", "maxPerDomain of 2"),
    "enoughDomains": ({"enoughDomains": 2}, (1, 0, 0), "a", "fewer than 2"),
    "more domains than exist": ({"enoughDomains": 9}, (1, 0, 2), "ac", "fewer than 9"),
}
each_field = pytest.mark.parametrize(("fields", "counts", "breaking", "reason"), CASES.values(), ids=CASES)


def a_is_the_emptiest():
    return [pod(f"load-{name}", node=name, cpu=20) for name in "bc"]


@each_field
def test_filter_refuses_the_domains_that_break_a_hard_rule(given, fields, counts, breaking, reason):
    result = given(*zones(), *peers(*counts)).filter(ruled(rule(**fields, **HARD)))

    assert set(result.passed) == set("abc") - set(breaking)
    assert {name for name, why in result.resolvable.items() if reason in why} == set(breaking)


@each_field
def test_a_soft_rule_refuses_nothing_and_outweighs_free_cpu(given, fields, counts, breaking, reason):
    extender, new = given(*zones(), *peers(*counts), *a_is_the_emptiest()), ruled(rule(**fields, **SOFT))

    assert extender.winner(ruled()) == "a"
    assert extender.filter(new).passed == ["a", "b", "c"]
    assert extender.winner(new) not in breaking


@each_field
def test_bind_counts_the_pods_that_arrived_since_filter(given, fields, counts, breaking, reason):
    new = ruled(rule(**fields, **HARD))
    extender = given(*zones(), new)
    assert "a" in extender.filter(new).passed

    extender.add(*peers(*counts))

    assert reason in extender.bind("new", "a")
    assert extender.bind("new", "b") == ""


@each_field
def test_preempt_adds_the_one_peer_that_is_too_many(given, fields, counts, breaking, reason):
    extender = given(*zones(), *peers(*counts, priority=1), pod("chosen", node="a"))

    victims, _ = extender.preempt(ruled(rule(**fields, **HARD), priority=9), {"a": ["chosen"]})["a"]

    assert [name[:5] for name in victims] == ["web-a", "chose"]


@each_field
def test_preempt_drops_a_node_only_for_a_hard_rule(given, fields, counts, breaking, reason):
    extender, offered = given(*zones(), *peers(*counts, priority=9), pod("x", node="a")), {"a": ["x"]}

    assert extender.preempt(ruled(rule(**fields, **HARD), priority=9), offered) == {}
    assert extender.preempt(ruled(rule(**fields, **SOFT), priority=9), offered) == {"a": (["x"], 0)}


@each_field
def test_only_a_cap_is_hard_by_default(given, fields, counts, breaking, reason):
    result = given(*zones(), *peers(*counts)).filter(ruled(rule(**fields)))
    assert bool(result.resolvable) == ("maxPerDomain" in fields)


def test_a_cap_and_a_skew_in_one_rule_keep_their_own_defaults(given):
    extender, new = given(*zones(), *peers(3, 2, 0)), ruled(rule(maxPerDomain=3, maxSkew=1))
    assert (extender.filter(new).passed, extender.winner(new)) == (["b", "c"], "c")


@pytest.mark.parametrize("hardness", [HARD, SOFT], ids=["hard", "soft"])
@pytest.mark.parametrize("weights", [(70, 30, 0), (50, 30, 20), (18, 1, 1), (0.5, 0.25, 0.25)], ids=str)
def test_a_ratio_is_within_one_pod_after_every_placement(given, weights, hardness):
    extender, ratio = given(*zones()), dict(zip("abc", weights, strict=True))
    counts = dict.fromkeys("abc", 0)

    for total in range(1, 21):
        counts[extender.winner(ruled(rule(ratio=ratio, **hardness), name=f"p{total}"))] += 1
        assert all(abs(counts[zone] - total * ratio[zone] / sum(weights)) < 1 for zone in "abc")


@pytest.mark.parametrize("slack", [{}, {"maxSkew": 3}], ids=["exact", "with slack"])
def test_a_domain_outside_a_soft_ratio_is_the_last_resort(given, slack):
    new = ruled(rule(ratio={"a": 1, "b": 1}, **slack))
    assert given(*zones(), *peers(20)).winner(new, ["a", "c"]) == "a"


def test_no_eviction_helps_a_node_outside_the_ratio_or_without_the_label(given):
    result = given(*zones(), node("x")).filter(ruled(rule(ratio={"a": 1, "b": 0}, **HARD)))

    assert (result.passed, set(result.unresolvable)) == (["a"], {"b", "c", "x"})
    assert result.unresolvable["x"] == f"node has no label {ZONE}"


def test_a_soft_rule_prefers_a_crowded_domain_to_a_node_without_the_label(given):
    assert given(*zones(), node("x"), *peers(5)).winner(ruled(rule()), ["x", "a"]) == "a"


def test_once_enough_domains_are_in_use_the_rest_stay_empty(given):
    assert len(burst(given(*zones()), 12, rule(enoughDomains=2))) == 2


def test_max_skew_balances_the_domains_that_are_enough(given):
    nodes = [gpu_node(name, zone=name) for name in "abc"]
    assert list(burst(given(*nodes), 8, rule(enoughDomains=2, maxSkew=1), gpus=1).values()) == [4, 4]


def test_an_unused_domain_takes_the_overflow_of_a_hard_enough_domains(given):
    new = ruled(rule(enoughDomains=2, maxSkew=1, **HARD))
    assert given(*zones(), *peers(3, 2)).filter(new).passed == ["b", "c"]


def test_within_its_zone_a_gpu_pod_is_packed(given):
    nodes = [gpu_node(f"{zone}{n}", zone=zone) for zone in "ab" for n in range(3)]
    placed = burst(given(*nodes), 12, rule(maxSkew=1), gpus=1)
    assert sorted((name[0], count) for name, count in placed.items()) == [("a", 6), ("b", 6)]


def test_two_rules_are_both_met(given):
    nodes = [gpu_node(f"{zone}{n}", zone=zone) for zone in "ab" for n in range(3)]
    placed = burst(given(*nodes), 8, rule(), rule(topologyKey=HOSTNAME, maxPerDomain=2), gpus=1)
    assert sorted((name[0], count) for name, count in placed.items()) == [("a", 2)] * 2 + [("b", 2)] * 2


POOL = {"pool": "main"}
# How node c differs from a and b.
UNUSABLE = {
    "no GPUs": node("c", zone="c", labels=POOL),
    "too few GPUs": gpu_node("c", zone="c", labels=POOL, gpus=1),
    "another model": gpu_node("c", zone="c", labels=POOL, card="T4"),
    "too small": gpu_node("c", zone="c", labels=POOL, cpu="50m"),
    "not selected": gpu_node("c", zone="c"),
    "tainted": gpu_node("c", zone="c", labels=POOL, taints=[{"key": "x", "effect": "NoSchedule"}]),
    "cordoned": gpu_node("c", zone="c", labels=POOL, unschedulable=True),
}


@pytest.mark.parametrize("fields", [{}, {"ratio": dict.fromkeys("abc", 1)}, {"enoughDomains": 3}], ids=str)
@pytest.mark.parametrize("unusable", UNUSABLE.values(), ids=UNUSABLE)
def test_a_domain_counts_only_while_it_could_host_the_pod(given, unusable, fields):
    extender = given(*(gpu_node(name, zone=name, labels=POOL) for name in "ab"), unusable, *peers(2, 2))
    new = ruled(rule(**fields, **HARD), gpus=2, nodeSelector=POOL)
    new["metadata"]["annotations"] |= annotations(gpu_models="A100")["annotations"]
    assert extender.filter(new, ["a", "b"]).passed == ["a", "b"]

    # Being full is not the same: that can change.
    extender.add(gpu_node("c", zone="c", labels=POOL), pod("filler", gpus=8, node="c"))

    assert extender.filter(new, ["a", "b"]).passed == []


def test_a_terminating_pod_counts_against_a_cap_but_not_in_the_balance(given):
    extender = given(*zones(), *map(terminating, peers(1)))

    assert extender.filter(ruled(rule(maxPerDomain=1))).passed == ["b", "c"]
    assert extender.filter(ruled(rule(**HARD))).passed == ["a", "b", "c"]


CREATED = 1_767_225_600  # 2026-01-01


def waiting_for(seconds, extender, **fields):
    extender.cluster.wall_clock = lambda: CREATED + seconds
    new = ruled(rule(relaxAfter="5m", **fields), priority=9)
    new["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    return new


@each_field
@pytest.mark.parametrize(("seconds", "hard"), [(299.9, True), (300, False)])
def test_relax_after_makes_a_rule_hard_until_its_time(given, seconds, hard, fields, counts, breaking, reason):
    extender = given(*zones(), *peers(*counts, priority=9), *a_is_the_emptiest(), pod("x", node="a"))
    extender.add(new := waiting_for(seconds, extender, **fields))

    assert ("a" in extender.filter(new).resolvable) == hard
    assert (extender.preempt(new, {"a": ["x"]}) == {}) == hard
    assert extender.winner(new) not in breaking
    assert (reason in extender.bind("new", "a")) == hard


@pytest.mark.parametrize(("seconds", "kept"), [(299, []), (300, ["a"])])
def test_with_no_cluster_a_pod_preempts_once_its_rule_has_relaxed(seconds, kept):
    extender = InProcessExtender(*zones(), pod("x", node="a"), form=OBJECTS, no_cluster=True)
    assert list(extender.preempt(waiting_for(seconds, extender), {"a": ["x"]})) == kept


def test_a_pod_outside_its_own_selector_adds_nothing_to_the_count(given):
    extender = given(*zones(), *peers(2, 1))
    assert extender.filter(ruled(rule(maxPerDomain=1), labels={"app": "db"})).passed == ["b", "c"]
    assert extender.filter(ruled(rule(maxPerDomain=1), labels=WEB)).passed == ["c"]
