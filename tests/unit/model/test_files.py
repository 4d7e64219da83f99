"""Policies and snapshots as people save them."""

import json

import pytest
import yaml

from extender.cluster.state import Cluster
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import decode_text
from extender.model.policy import policy_in, read_policy
from tests.harness.builders import GPU, disruption_budget, gpu_node, pod, priority_class
from tests.unit.saving import SAVED, argo_application, flux_release

POLICY = "# Caf\xe9\napiVersion: kube-extender.io/v1\nkind: Policy\ngpu:\n  defaultPolicy: spread\n"
NODE, POD, BUDGET = gpu_node("n"), pod("p", gpus=2, node="n"), disruption_budget("b", {"app": "a"})
ITEMS = [POD, NODE, BUDGET, priority_class("ignored", 1)]
LAYOUTS = {
    "YAML list": yaml.safe_dump({"kind": "List", "items": ITEMS}),
    "JSON list": json.dumps({"kind": "List", "items": ITEMS}, indent=2),
    "padded kinds": json.dumps([item | {"kind": f" {item['kind']} "} for item in ITEMS]),
    "bare array": json.dumps(ITEMS),
    "YAML documents": "---\n" + yaml.safe_dump_all(ITEMS) + "---\n",
    "JSON lines": "\n".join(map(json.dumps, ITEMS)),
    "saved twice": yaml.safe_dump_all(ITEMS * 2),
    "typed lists": yaml.safe_dump_all(
        {"kind": item["kind"] + "List", "items": [item | {"kind": None}]} for item in ITEMS
    ),
}
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "saved"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def load(path):
    Snapshot(path, cluster := Cluster())
    return cluster


@pytest.mark.parametrize("how", SAVED)
def test_a_policy_is_read_however_it_was_saved(saved, how):
    assert read_policy(saved(SAVED[how](POLICY))).gpu.default_policy == "spread"


@pytest.mark.parametrize(
    ("layout", "how"),
    [(layout, "CRLF") for layout in LAYOUTS]
    + [(form, how) for form in ("YAML list", "JSON list") for how in SAVED],
)
def test_a_snapshot_is_read_however_it_was_saved(saved, layout, how):
    cluster = load(saved(SAVED[how](LAYOUTS[layout])))

    assert [(node.name, node.allocatable[GPU]) for node in cluster.nodes] == [("n", 8)]
    assert [(each.node, each.demand[GPU]) for each in cluster.pods.values()] == [("n", 2)]
    assert [(each.namespace, each.name) for each in cluster.budgets] == [("default", "b")]


@pytest.mark.parametrize("text", ["{}", "a: \xe9", "a: \xd7\xa0\u20ac"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_short_text_is_not_taken_for_another_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_joined_files_lose_the_mark_at_their_seam(encoding):
    assert decode_text("a\n".encode(encoding) + "b\n".encode(encoding)) == "a\nb\n"


def test_a_comment_in_another_code_page_does_no_harm(saved):
    text = "gpu: {defaultPolicy: spread}  # \u8a2d\u5b9a\u3002"
    assert read_policy(saved(text.encode("shift_jis"))).gpu.default_policy == "spread"


def test_unquoted_numbers_booleans_and_dates_are_read_as_text(saved):
    labels = "{memory: 16384, spot: true, since: 2026-01-02}"
    text = f"kind: Node\nmetadata: {{name: n, labels: {labels}}}\nstatus: {{allocatable: {{cpu: 0.5}}}}"
    node = load(saved(text)).nodes.get("n")

    assert node.labels == {"memory": "16384", "spot": "true", "since": "2026-01-02"}
    assert node.allocatable == {"cpu": 500}


def test_a_policy_copied_from_a_web_page_may_have_no_break_spaces(saved):
    text = (POLICY + "  resources:\n  - acme.io/gpu\n").replace(" ", "\xa0")
    gpu = read_policy(saved(text)).gpu
    assert (gpu.default_policy, gpu.resources) == ("spread", ("acme.io/gpu",))


def test_a_policy_key_left_empty_takes_its_default(saved):
    assert read_policy(saved("kind: Policy\ngpu:\n")).gpu.default_policy == "pack"


SPREADING = {"gpu": {"defaultPolicy": "spread"}}
KYVERNO = {"apiVersion": "kyverno.io/v1", "kind": "Policy", "metadata": {"name": "other"}}


@pytest.mark.parametrize(
    "documents",
    [
        [{"kind": "ConfigMap", "metadata": {}, "data": {"policy.yaml": POLICY}}],
        [KYVERNO, {"kind": "ConfigMap", "metadata": {}, "data": {"p": json.dumps(SPREADING), "x": "a: ["}}],
        [{"replicaCount": 2, "policy": SPREADING, "rebalancer": {"policy": {"profiles": []}}}],
        [{"kube-extender": {"policy": SPREADING}}],
        [flux_release({"policy": SPREADING})],
        [argo_application(valuesObject={"policy": SPREADING})],
    ],
    ids=["ConfigMap", "among manifests", "values", "a larger chart's values", "Flux", "Argo CD"],
)
def test_the_policy_is_found_in_the_object_that_holds_it(saved, documents):
    assert read_policy(saved(yaml.safe_dump_all(documents))).gpu.default_policy == "spread"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found 0"),
        (POLICY + "---\n" + POLICY, "found 2"),
        ("kind: ConfigMap", "found 0"),
        ("kind: policy", "kind: Input should be 'Policy'"),
        ("recheck: true\ngpu: {resources: a}", "gpu.resources: must be a list; recheck: unknown key"),
        ("gpu: {}\ngpu: {}", "line 2: the key 'gpu' appears twice"),
        ("gpu:\n\tresources: []", "line 2.*not tabs"),
        ("gpu: !!python/object:os.sep {}", "not valid JSON or YAML"),
        pytest.param("a: " + "[" * 200 + "]" * 200, "nested deeper", id="deep YAML"),
        pytest.param("[" * 100_000, "nested deeper", id="deep JSON"),
        pytest.param(ALIAS_BOMB, "aliases expand", id="aliases"),
        pytest.param("#" * (2**20 + 1), "limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_policy_names_the_file_and_the_cause(saved, text, cause):
    with pytest.raises(InvalidInput, match=f"saved: .*{cause}"):
        read_policy(saved(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no Node"),
        ("NAME STATUS\nn Ready\n", "expected Kubernetes objects"),
        (json.dumps([NODE, POD | {"kind": "Pod."}]), "'Pod.' is not a kind"),
        ("kind: Node\nmetadata: {}", "has no metadata.name"),
        ("kind: Node\nmetadata: {name: n, labels: [a]}", "Node 'n'.*metadata.labels must be a map"),
        (json.dumps([NODE, pod("odd", priority="high")]), "Pod 'odd'.*spec.priority must be"),
        (json.dumps([NODE, pod("odd", memory="4GB")]), "Pod 'odd'.*not a quantity"),
        (LAYOUTS["JSON list"][:200], "not valid JSON or YAML: line"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_snapshot_names_the_file_and_the_cause(saved, text, cause):
    with pytest.raises(InvalidInput, match=f"saved: .*{cause}"):
        load(saved(text))


def test_values_that_a_wrapper_keeps_elsewhere_get_a_warning(caplog):
    spec = {"values": {"policy": {"enforcement": "shadow"}}, "valuesFrom": [{"name": "more"}]}

    assert policy_in([{"kind": "HelmRelease", "spec": spec}]).enforcement == "shadow"
    assert "spec.valuesFrom is not read" in caplog.text
