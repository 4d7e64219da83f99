"""What a plugin is shown, and what its faults do. tests/e2e/delivery installs a real one."""

import pytest

from extender.placement import plugin_host
from extender.plugins import Rule
from tests.harness.builders import node, pod
from tests.harness.in_process.extender import InProcessExtender


@pytest.fixture
def with_rule(monkeypatch):
    def extender(refuses, **options):
        monkeypatch.setattr(
            plugin_host, "load_plugin", lambda name: Rule("is not to our taste", refuses, **options)
        )
        cluster = node("a", cpu=4, zone="east"), node("b", cpu=8), pod("tenant", cpu=1, node="b")
        return InProcessExtender(*cluster, policy={"plugins": ["taste"]})

    return extender


def test_a_rule_sees_the_pod_and_the_candidates_and_its_refusal_reaches_kube_scheduler(with_rule):
    seen = []

    def refuses(pod, nodes):
        columns = nodes.label("topology.kubernetes.io/zone"), nodes.allocatable("cpu"), nodes.requested("cpu")
        seen.append(
            (pod.labels, pod.annotations, pod.requests["cpu"], [*zip(nodes.names(), *columns, strict=True)])
        )
        return nodes.requested("cpu") > 0

    new = pod("new", labels={"job-name": "train"}, annotations={"note": "hello"})
    result = with_rule(refuses, curable=True).filter(new, ["b", "a"])

    nodes = [("b", None, 8000, 1000), ("a", "east", 4000, 0)]
    assert seen[0] == ({"job-name": "train"}, {"note": "hello"}, 100, nodes)
    assert (result.passed, result.resolvable) == (["a"], {"b": "is not to our taste"})


@pytest.mark.parametrize(
    ("refuses", "error"),
    [(lambda pod, nodes: pod.labels["absent"], "KeyError"), (lambda pod, nodes: [False] * 3, "ValueError")],
    ids=["raises", "answers for other nodes"],
)
def test_a_rule_that_fails_refuses_every_node_and_is_named(with_rule, refuses, error):
    result = with_rule(refuses).filter(pod("new"))

    assert result.unresolvable == dict.fromkeys("ab", f"plugin taste failed with {error}")
