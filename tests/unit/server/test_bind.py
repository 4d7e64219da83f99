import pytest

from extender.kube.api import Forbidden, NoAnswer
from tests.harness.builders import annotations, gpu_node, pod
from tests.harness.in_process.extender import InProcessExtender


@pytest.fixture
def extender():
    pods = pod("p", gpus=8), pod("q", gpus=8), pod("picky", gpus=1, **annotations(gpu_models="H100"))
    return InProcessExtender(gpu_node("a"), gpu_node("b"), *pods, policy={"recheckStockRules": True})


def test_a_repeated_bind_succeeds_and_another_node_is_an_error(extender):
    assert [extender.bind("p", "a"), extender.bind("p", "a")] == ["", ""]
    assert "already bound to a" in extender.bind("p", "b")
    assert extender.api.bindings == [("p", "a")]
    assert extender.filter(pod("q", gpus=8)).passed == ["b"]


def test_the_room_is_held_before_the_watch_shows_the_pod(extender):
    extender.bind("p", "a")
    assert "Insufficient" in extender.bind("q", "a")


def test_our_rules_are_checked_again(extender):
    assert "GPU model" in extender.bind("picky", "a")
    assert extender.api.bindings == []


def test_a_lost_reply_is_a_success_if_the_write_landed(extender):
    extender.api.faults = [(NoAnswer("reset"), True)]
    assert (extender.bind("p", "a"), extender.api.bindings) == ("", [("p", "a")])


def test_a_refused_write_releases_the_hold(extender):
    extender.api.faults = [(Forbidden("denied by a webhook"), False)]

    assert "denied by a webhook" in extender.bind("p", "a")
    assert extender.bind("q", "a") == ""


def test_a_recreated_pod_is_not_bound_in_the_old_ones_place(extender):
    original = pod("p", gpus=8)
    original["metadata"] |= {"uid": "old", "resourceVersion": "1"}
    extender.filter(original)

    assert "recreated" in extender.bind("p", "a", uid="old")
    assert extender.bind("q", "a") == ""
    assert extender.api.bindings == [("q", "a")]


@pytest.mark.parametrize(
    ("name", "node", "cause"), [("ghost", "a", "ghost"), ("p", "ghost", "not yet known")]
)
def test_an_unknown_pod_or_node_is_an_error(extender, name, node, cause):
    assert cause in extender.bind(name, node)
