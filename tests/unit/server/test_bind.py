import pytest

from extender.kube.api import Forbidden, NoAnswer
from tests.harness.builders import gpu_node, pod
from tests.unit.bench import Bench, annotations


@pytest.fixture
def bench():
    pods = pod("p", gpus=8), pod("q", gpus=8), pod("picky", gpus=1, **annotations(gpu_models="H100"))
    return Bench(gpu_node("a"), gpu_node("b"), *pods, policy={"recheckStockRules": True})


def test_a_repeated_bind_succeeds_and_another_node_is_an_error(bench):
    assert [bench.bind("p", "a"), bench.bind("p", "a")] == ["", ""]
    assert "already bound to a" in bench.bind("p", "b")
    assert bench.api.bindings == [("p", "a")]
    assert bench.filter(pod("q", gpus=8)).passed == ["b"]


def test_the_room_is_held_before_the_watch_shows_the_pod(bench):
    bench.bind("p", "a")
    assert "Insufficient" in bench.bind("q", "a")


def test_our_rules_are_checked_again(bench):
    assert "GPU model" in bench.bind("picky", "a")
    assert bench.api.bindings == []


def test_a_lost_reply_is_a_success_if_the_write_landed(bench):
    bench.api.faults = [(NoAnswer("reset"), True)]
    assert (bench.bind("p", "a"), bench.api.bindings) == ("", [("p", "a")])


def test_a_refused_write_releases_the_hold(bench):
    bench.api.faults = [(Forbidden("denied by a webhook"), False)]

    assert "denied by a webhook" in bench.bind("p", "a")
    assert bench.bind("q", "a") == ""


def test_a_recreated_pod_is_not_bound_in_the_old_ones_place(bench):
    original = pod("p", gpus=8)
    original["metadata"] |= {"uid": "old", "resourceVersion": "1"}
    bench.filter(original)

    assert "recreated" in bench.bind("p", "a", uid="old")
    assert bench.bind("q", "a") == ""
    assert bench.api.bindings == [("q", "a")]


@pytest.mark.parametrize(
    ("name", "node", "cause"), [("ghost", "a", "ghost"), ("p", "ghost", "not yet known")]
)
def test_an_unknown_pod_or_node_is_an_error(bench, name, node, cause):
    assert cause in bench.bind(name, node)
