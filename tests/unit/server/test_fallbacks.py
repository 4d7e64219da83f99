"""Answers when the cache is cold, behind or absent."""

from tests.harness.builders import gpu_node, pod
from tests.unit.bench import OBJECTS, Bench, annotations

NEEDS_H100 = pod("p", gpus=1, **annotations(gpu_models="H100"))


def test_sent_nodes_are_judged_as_sent_and_leave_the_cache_alone():
    bench = Bench(gpu_node("n", card="T4"), form=OBJECTS)
    bench.add(gpu_node("n", card="H100"), gpu_node("new", card="H100"), watched=False)

    assert bench.filter(NEEDS_H100).passed == ["n", "new"]
    bench.form = "names"
    refused = bench.filter(NEEDS_H100).unresolvable
    assert "GPU model" in refused["n"]
    assert "not yet known" in refused["new"]


def test_before_the_first_sync_names_get_an_error_and_objects_an_answer():
    bench = Bench(gpu_node("n", card="H100"))
    bench.service.cache.synced = False

    assert "not finished reading" in bench.filter(NEEDS_H100).error
    bench.form = OBJECTS
    assert bench.filter(NEEDS_H100).passed == ["n"]


def test_without_a_cluster_whole_objects_are_filtered_and_scored():
    cards = [gpu_node(card, card=card) for card in ("T4", "H100", "A10")]
    bench = Bench(*cards, form=OBJECTS, no_cluster=True)
    pod_info = pod("p", gpus=1, **annotations(min_gpu_memory="16Gi"))

    assert bench.filter(pod_info).passed == ["H100", "A10"]
    assert bench.winner(pod_info, ["H100", "A10"]) == "A10"


def test_without_a_cluster_equal_nodes_are_left_to_the_scheduler():
    bench = Bench(gpu_node("a"), gpu_node("b"), form=OBJECTS, no_cluster=True)
    assert len(set(bench.scores(pod("p", gpus=1)).values())) == 1


def test_without_a_cluster_nobody_is_preempted_for_a_rule_that_cannot_be_checked():
    bench = Bench(pod("victim", node="n"), form=OBJECTS, no_cluster=True)

    assert bench.preempt(pod("plain", gpus=1), {"n": ["victim"]}) == {"n": (["victim"], 0)}
    assert bench.preempt(NEEDS_H100, {"n": ["victim"]}) == {}


def test_without_a_cluster_names_and_binds_are_told_the_setting_to_change():
    bench = Bench(no_cluster=True)
    victims = {"Pod": pod("p"), "NodeNameToMetaVictims": {"n": {"Pods": [{"UID": "x"}]}}}

    assert "nodeCacheCapable" in bench.filter(pod("p"), ["n"]).error
    assert "nodeCacheCapable" in bench.post("prioritize", bench.offer(pod("p"), ["n"])).body["Error"]
    assert "nodeCacheCapable" in bench.post("preempt", victims).body["Error"]
    assert "bindVerb" in bench.bind("p", "n")
