"""Spread rules as people type them, rightly and wrongly."""

import pytest

from extender.model.errors import InvalidInput
from extender.model.pod.spread_rules import read_spread_rules
from extender.model.policy import read_policy
from tests.harness.builders import annotations, node, owned, pod


def read(fields):
    (rule,) = read_spread_rules(f"{{topologyKey: zone, {fields}}}")
    return rule


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90s", 90), ("5m", 300), ("1h30m", 5400), ("1.5h", 5400), ("5 Min", 300), ("1 hour 2 secs", 3602)],
)
def test_durations(typed, seconds):
    assert read(f"relaxAfter: {typed}").relax_after == seconds


@pytest.mark.parametrize("typed", ["{a: 70, b: 30}", "{a: 70%, b: 30 %}", "{'a': '70', b: 30.0}"])
def test_weights(typed):
    assert read(f"ratio: {typed}").ratio == {"a": 70, "b": 30}


@pytest.mark.parametrize("value", ["true", "no", "on", "1", "1.10", "007", "1_0", "2026-01-01"])
def test_an_unquoted_label_value_means_what_was_typed(value, tmp_path):
    rule = read(f"ratio: {{{value}: 1}}, labelSelector: {{matchLabels: {{v: {value}}}}}")
    assert (rule.ratio, rule.label_selector.match_labels) == ({value: 1}, {"v": value})

    (path := tmp_path / "policy.yaml").write_text(f"spread: [{{namespaces: [{value}], rules: []}}]")
    assert read_policy(path).spread[0].namespaces == (value,)


def test_json_numbers_and_flags_are_label_values_too():
    (rule,) = read_spread_rules('{"topologyKey": "z", "labelSelector": {"matchLabels": {"a": true, "b": 2}}}')
    assert rule.label_selector.match_labels == {"a": "true", "b": "2"}


def keyed(fields):
    return f"{{topologyKey: zone, {fields}}}"


def expression(fields):
    return keyed(f"labelSelector: {{matchExpressions: [{{key: app, {fields}}}]}}")


WRONG = {
    "{maxSkew: 1}": "topologyKey: is required",
    "{topologyKey: 'a b'}": "topologyKey: ",
    '{"topologyKey": "zone", "maxSkew": true}': "maxSkew: must be a whole number",
    keyed("maxSkew: 0"): "maxSkew: ",
    keyed("maxSkew: 1.5"): "maxSkew: ",
    keyed("maxskew: 1"): "maxskew: unknown key",
    keyed("maxPerDomain: 30%"): "maxPerDomain: ",
    keyed("maxPerDomain: 99999999999999999999"): "maxPerDomain: ",
    keyed("enoughDomains: -1"): "enoughDomains: ",
    keyed("ratio: 70/30"): "ratio: must be a map",
    keyed("ratio: {}"): "ratio: needs a domain with a weight above 0",
    keyed("ratio: {a: 0}"): "ratio: needs a domain with a weight above 0",
    keyed("ratio: {a: -1, b: 2}"): "ratio.a: ",
    keyed("ratio: {a: nan}"): "ratio.a: ",
    keyed("ratio: {a, b}"): "ratio.a: ",
    keyed("ratio: {a: 1}, enoughDomains: 2"): "enoughDomains: cannot be combined with ratio",
    keyed("whenUnsatisfiable: Never"): "whenUnsatisfiable: ",
    keyed("relaxAfter: 300"): "relaxAfter: must be a duration such as 90s",
    keyed("relaxAfter: 2weeks"): "relaxAfter: must be a duration",
    keyed("relaxAfter: -5m"): "relaxAfter: must be a duration",
    keyed("relaxAfter: 5m, whenUnsatisfiable: ScheduleAnyway"): "relaxAfter: needs a hard rule",
    keyed("namespaceSelector: {}"): "labelSelector: is required with namespaceSelector",
    keyed("labelSelector: {app: web}"): "labelSelector.app: unknown key",
    keyed("labelSelector: app=web"): "labelSelector: must be a map",
    expression("operator: Equals"): "labelSelector.matchExpressions.0.operator: ",
    expression("operator: In"): "labelSelector.matchExpressions.0: In needs values",
    expression("operator: Exists, values: [web]"): "Exists takes no values",
    "[{topologyKey: zone}, {topologyKey: rack, maxSkew: none}]": "rule 2: maxSkew: ",
    f"[{'{topologyKey: zone},' * 17}]": "more than 16 rules",
}


@pytest.mark.parametrize(("text", "problem"), WRONG.items(), ids=[text[:60] for text in WRONG])
def test_a_wrong_rule_is_refused_with_the_name_of_the_field(given, text, problem):
    reason = given(node("a")).filter(owned(pod("new", **annotations(spread=text)), "web")).unresolvable["a"]

    assert reason.startswith("annotation kube-extender.io/spread: ")
    assert problem in reason.partition("; expected rules such as")[0]


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{namespaces: [prod]}", "spread.0.rules: is required"),
        ("{namespaces: prod, rules: []}", "spread.0.namespaces: must be a list"),
        ("{rules: [{topologyKey: zone, maxSkew: 0}]}", "spread.0.rules.0.maxSkew: "),
    ],
)
def test_a_wrong_default_is_refused_with_its_path(tmp_path, entry, problem):
    (path := tmp_path / "policy.yaml").write_text(f"spread: [{entry}]")
    with pytest.raises(InvalidInput, match=problem):
        read_policy(path)
