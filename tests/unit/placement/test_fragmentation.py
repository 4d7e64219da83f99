"""What the packing score learns, and what it then protects."""

import pytest

from tests.harness.builders import annotations, gpu_node, pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import share_pod, shared_node, tenant


def running(count, node, **options):
    return [pod(f"{node}-{i}", node=node, **options) for i in range(count)]


def test_an_idle_node_is_kept_whole_before_any_large_pod_has_come():
    placer = InProcessEngine(gpu_node("idle"), gpu_node("used"), pod("old", gpus=1, node="used"))
    assert placer.best(pod("p", gpus=1)) == {"used"}


@pytest.mark.parametrize(("common", "expected"), [(2, "three-free"), (3, "four-free")])
def test_the_gpus_left_over_suit_the_pods_that_the_cluster_runs(common, expected):
    placer = InProcessEngine(gpu_node("three-free"), gpu_node("four-free"), gpu_node("full", gpus=24))
    placer.add(pod("x", gpus=5, node="three-free"), pod("y", gpus=4, node="four-free"))
    placer.add(*running(24 // common, "full", gpus=common))
    assert placer.best(pod("p", gpus=1)) == {expected}


def test_the_memory_left_on_a_card_suits_the_shares_that_the_cluster_runs():
    def choice(common):
        placer = InProcessEngine(
            shared_node("a"), shared_node("b"), shared_node("full", 8, unschedulable=True)
        )
        placer.add(tenant("x", "a-0", 16384 - 7000), tenant("y", "b-0", 16384 - 9000))
        placer.add(*(tenant(f"t{i}", f"full-{i % 8}", common) for i in range(16)))
        return placer.best(share_pod("p", 2000))

    assert (choice(5000), choice(7000)) == ({"a"}, {"b"})


@pytest.mark.parametrize(("wanted", "expected"), [("A100", "h100"), ("H100", "a100")])
def test_a_model_that_other_pods_insist_on_is_left_to_them(wanted, expected):
    placer = InProcessEngine(
        gpu_node("a100", card="A100"), gpu_node("h100", card="H100"), gpu_node("full", card=wanted)
    )
    placer.add(*running(8, "full", gpus=1, **annotations(gpu_models=wanted)))
    assert placer.best(pod("p", gpus=1)) == {expected}


def groups(names):
    return {name.partition("-")[0] for name in names}


@pytest.mark.parametrize(("insisting", "expected"), [(8, "small"), (48, "large")])
def test_a_small_card_is_passed_over_only_when_those_who_insist_on_it_are_short_of_room(insisting, expected):
    placer = InProcessEngine(
        *(gpu_node(f"small-{i}", gpus=4, card="A10") for i in range(16)),
        *(gpu_node(f"large-{i}", card="A100") for i in range(12)),
    )
    for i in range(insisting // 4):
        placer.add(*running(4, f"small-{i}", gpus=1, **annotations(gpu_models="A10")))
    assert groups(placer.best(pod("p", gpus=1))) == {expected}


@pytest.mark.parametrize(("trainers", "expected"), [(1, "small"), (6, "large")])
def test_a_small_card_is_passed_over_when_large_pods_are_short_of_nodes_like_its_own(trainers, expected):
    placer = InProcessEngine(
        *(gpu_node(f"small-{i}", gpus=8, card="A10") for i in range(8)),
        *(gpu_node(f"large-{i}", gpus=2, card="A100") for i in range(8)),
    )
    placer.add(*(pod(f"trainer-{i}", gpus=8, node=f"small-{i}") for i in range(trainers)))
    assert groups(placer.best(pod("p", gpus=1))) == {expected}


def test_a_nearly_free_node_is_left_to_drain_for_large_pods():
    placer = InProcessEngine(gpu_node("seven-free"), gpu_node("four-free"), gpu_node("a"), gpu_node("b"))
    placer.add(pod("x", gpus=1, node="seven-free"), pod("y", gpus=4, node="four-free"))
    placer.add(pod("trainer", gpus=8, node="a"), pod("other-trainer", gpus=8, node="b"))
    assert placer.best(pod("p", gpus=1)) == {"four-free"}


def test_pods_that_have_no_node_yet_teach_nothing():
    placer = InProcessEngine(gpu_node("a100", card="A100"), gpu_node("h100", card="H100"))
    placer.add(*(pod(f"waiting-{i}", gpus=1, **annotations(gpu_models="H100")) for i in range(8)))
    assert placer.best(pod("p", gpus=1)) == {"a100", "h100"}


def test_what_was_learned_is_forgotten_when_the_pods_leave():
    placer = InProcessEngine(gpu_node("a100", card="A100"), gpu_node("h100", card="H100"))
    placer.add(gpu_node("full", card="H100", unschedulable=True))
    placer.add(*running(8, "full", gpus=1, **annotations(gpu_models="H100")))
    assert placer.best(pod("p", gpus=1)) == {"a100"}
    for i in range(8):
        placer.cluster.remove_pod(f"full-{i}")
    assert placer.best(pod("p", gpus=1)) == {"a100", "h100"}


@pytest.mark.parametrize(("resource", "unit"), [("cpu", ""), ("memory", "Gi")])
@pytest.mark.parametrize("gpus", [0, 1])
def test_a_hungry_pod_goes_where_it_strands_no_gpus(resource, unit, gpus):
    def amount(count):
        return {resource: f"{count}{unit}"}

    placer = InProcessEngine(gpu_node("tight", **amount(32)), gpu_node("roomy", **amount(96)))
    placer.add(*running(4, "tight", gpus=1, **amount(4)), *running(3, "roomy", gpus=1, **amount(4)))
    assert placer.best(pod("modest", gpus=1, **amount(4))) == {"tight"}
    assert placer.best(pod("hungry", gpus=gpus, **amount(15))) == {"roomy"}
