"""Answers when the cache is cold, behind or absent."""

from tests.harness.builders import annotations, gpu_node, pod
from tests.harness.in_process.extender import OBJECTS, InProcessExtender

NEEDS_H100 = pod("p", gpus=1, **annotations(gpu_models="H100"))


def test_sent_nodes_are_filtered_as_sent_and_leave_the_cache_alone():
    extender = InProcessExtender(gpu_node("n", card="T4"), form=OBJECTS)
    extender.add(gpu_node("n", card="H100"), gpu_node("new", card="H100"), watched=False)

    assert extender.filter(NEEDS_H100).passed == ["n", "new"]
    extender.form = "names"
    refused = extender.filter(NEEDS_H100).unresolvable
    assert "GPU model" in refused["n"]
    assert "not yet known" in refused["new"]


def test_before_the_first_sync_names_get_an_error_and_objects_an_answer():
    extender = InProcessExtender(gpu_node("n", card="H100"))
    extender.service.cache.synced = False

    assert "not finished reading" in extender.filter(NEEDS_H100).error
    extender.form = OBJECTS
    assert extender.filter(NEEDS_H100).passed == ["n"]


def test_without_a_cluster_whole_objects_are_filtered_and_scored():
    cards = [gpu_node(card, card=card) for card in ("T4", "H100", "A10")]
    extender = InProcessExtender(*cards, form=OBJECTS, no_cluster=True)
    new = pod("p", gpus=1, **annotations(min_gpu_memory="16Gi"))

    assert extender.filter(new).passed == ["H100", "A10"]
    assert extender.winner(new, ["H100", "A10"]) == "A10"


def test_without_a_cluster_equal_nodes_are_left_to_the_scheduler():
    extender = InProcessExtender(gpu_node("a"), gpu_node("b"), form=OBJECTS, no_cluster=True)
    assert len(set(extender.scores(pod("p", gpus=1)).values())) == 1


def test_without_a_cluster_nobody_is_preempted_for_a_rule_that_cannot_be_checked():
    extender = InProcessExtender(pod("victim", node="n"), form=OBJECTS, no_cluster=True)

    assert extender.preempt(pod("plain", gpus=1), {"n": ["victim"]}) == {"n": (["victim"], 0)}
    assert extender.preempt(NEEDS_H100, {"n": ["victim"]}) == {}


def test_without_a_cluster_names_and_binds_are_told_the_setting_to_change():
    extender = InProcessExtender(no_cluster=True)
    victims = {"Pod": pod("p"), "NodeNameToMetaVictims": {"n": {"Pods": [{"UID": "x"}]}}}

    assert "nodeCacheCapable" in extender.filter(pod("p"), ["n"]).error
    assert "nodeCacheCapable" in extender.post("prioritize", extender.offer(pod("p"), ["n"])).body["Error"]
    assert "nodeCacheCapable" in extender.post("preempt", victims).body["Error"]
    assert "bindVerb" in extender.bind("p", "n")
