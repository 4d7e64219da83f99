"""Annotation values as people type them."""

import pytest

from extender.model.pod.annotations import PREFIX, read_annotations
from extender.model.policy import GpuSettings
from tests.harness.builders import gpu_node, pod


def read(name, text):
    return read_annotations({PREFIX + name: text}, GpuSettings())


@pytest.mark.parametrize(
    ("mib", "spellings"),
    [
        (40960, ["40Gi", "40 GiB", "40gib", " 40Gi\r\n", '"40Gi"', "40\xa0GiB", "\ufeff40Gi", "40960 MiB"]),
        (76294, ["80GB", "80G", "80 gb"]),
        (16384, ["16384", "16384.0"]),
        (1536, ["1.5Gi"]),
        (0, ["", " "]),
    ],
)
def test_memory(mib, spellings):
    assert {read("min-gpu-memory", text).min_memory_mib for text in spellings} == {mib}


@pytest.mark.parametrize(
    "text",
    [
        "H100, A100",
        "H100,A100,",
        "H100; A100",
        '["H100", "A100"]',
        "- H100\r\n- A100\r\n",
        "H100|A100",
        "H100/A100",
        "H100 or A100",
    ],
)
def test_model_lists_keep_their_order(text):
    assert read("gpu-models", text).models == ("H100", "A100")


@pytest.mark.parametrize(
    ("text", "version"),
    [("8.0", (8, 0)), ("8", (8, 0)), ("'8.6'", (8, 6)), ("sm_90", (9, 0)), ("10.0", (10, 0))],
)
def test_compute_capability(text, version):
    assert read("min-compute-capability", text).min_capability == version


@pytest.mark.parametrize(
    "text",
    [
        "{topologyKey: zone, maxPerDomain: 2}",
        '[{"topologyKey": "zone", "maxPerDomain": 2}]',
        "- topologyKey: zone\r\n  maxPerDomain: '2'\r\n",
        "- topologyKey: zone\n\xa0\xa0maxPerDomain: 2",
    ],
)
def test_spread_is_one_rule_or_a_list(text):
    (rule,) = read("spread", text).spread
    assert (rule.topology_key, rule.max_per_domain, rule.hard) == ("zone", 2, True)


def test_the_larger_of_the_memory_rule_and_its_alias_holds():
    both = {"training.example.com/min-gpu-memory-mib": "50000", PREFIX + "min-gpu-memory": "1Gi"}
    assert read_annotations(both, GpuSettings()).min_memory_mib == 50000


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("min-gpu-memory", "lots", "such as 40Gi"),
        ("min-gpu-memory", "-1", "such as 40Gi"),
        ("min-gpu-memory", "16,384", "such as 40Gi"),
        ("min-compute-capability", "80", "such as 8.0"),
        ("gpu-models", ",", "such as 'H100, A100'"),
        ("gpu-models", "!T4", "such as 'H100, A100'"),
        ("gpu-policy", "binpack", "pack or spread"),
        ("gpu-model", "H100", "did you mean kube-extender.io/gpu-models"),
        ("spread", "zone", "such as {topologyKey"),
        ("spread", "{topologyKey: zone", "such as {topologyKey"),
        ("spread", "{topologyKey: zone, maxPerDomain: 0}", "maxPerDomain"),
        ("spread", "{topologyKey: zone, maxPerDomain: yes, labelSelector: {}}", "maxPerDomain"),
        ("spread", "{topologyKey: zone, maxPerDomian: 1}", "maxPerDomian: unknown key"),
        ("spread", "{topologyKey: zone, maxPerDomain: 1}", "labelSelector: is required"),
        pytest.param("spread", "[" * 5000, "nested deeper", id="deep"),
        pytest.param("gpu-models", "x" * 20000, "longer than", id="long"),
    ],
)
def test_a_bad_value_refuses_every_node_naming_the_key_and_the_form(given, name, text, hint):
    result = given(gpu_node("a"), gpu_node("b")).filter(pod("p", gpus=1, annotations={PREFIX + name: text}))

    assert (result.passed, result.error, list(result.unresolvable)) == ([], "", ["a", "b"])
    assert PREFIX + name in result.unresolvable["a"]
    assert hint in result.unresolvable["a"]
    assert len(result.unresolvable["a"]) < 300


def test_our_own_and_foreign_annotations_are_not_mistakes(given):
    annotations = {PREFIX + "nudged": "1", "example.com/gpu-models": "?", PREFIX + "gpu-policy": " Spread "}
    assert given(gpu_node("a")).filter(pod("p", gpus=1, annotations=annotations)).passed == ["a"]
