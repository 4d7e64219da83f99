"""GPU rules, and whether preemption could resolve each refusal."""

import pytest

from tests.harness.builders import GPU, annotations, gpu_node, node, pod, terminating
from tests.harness.in_process.extender import InProcessExtender

FLEET = [gpu_node(card, card=card) for card in ("T4", "A10", "A100", "H100")]
DEVICE_CLASS = {"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}}


@pytest.mark.parametrize(
    ("asked", "passed", "reason"),
    [
        ({"gpu_models": "h100, a10"}, ["A10", "H100"], "model"),
        ({"min_gpu_memory": "80GB"}, ["A100", "H100"], "memory"),
        ({"min_gpu_memory": "80Gi"}, ["A100"], "memory"),
        ({"min_compute_capability": "8.6"}, ["A10", "H100"], "capability"),
        ({"min_compute_capability": "10.0"}, [], "capability"),
        ({"min_compute_capability": "8.6", "min_gpu_memory": "40Gi"}, ["H100"], "GPU"),
    ],
)
def test_a_wrong_card_is_beyond_preemption(given, asked, passed, reason):
    result = given(*FLEET).filter(pod("p", gpus=1, **annotations(**asked)))

    assert (result.passed, result.resolvable) == (passed, {})
    assert len(result.unresolvable) == len(FLEET) - len(passed)
    assert all(reason in text for text in result.unresolvable.values())


@pytest.mark.parametrize(
    ("asked", "label"),
    [
        ({"gpu_models": "A100"}, "nvidia.com/gpu.product"),
        ({"min_gpu_memory": "1Gi"}, "nvidia.com/gpu.memory"),
        ({"min_compute_capability": "7"}, "nvidia.com/gpu.compute.major"),
    ],
)
def test_a_missing_label_is_named_only_to_pods_that_need_it(given, asked, label):
    extender = given(node("bare", resources={GPU: 1}))

    assert label in extender.filter(pod("picky", gpus=1, **annotations(**asked))).unresolvable["bare"]
    assert extender.filter(pod("plain", gpus=1)).passed == ["bare"]


def test_too_few_gpus_in_all_is_beyond_preemption(given):
    result = given(node("none"), gpu_node("two", gpus=2), gpu_node("four", gpus=4)).filter(pod("p", gpus=4))
    assert (result.passed, list(result.unresolvable)) == (["four"], ["none", "two"])


@pytest.mark.parametrize(
    ("setting", "refused"),
    [({}, False), ({"offline": True}, True), ({"policy": {"recheckStockRules": True}}, True)],
)
def test_free_gpus_are_left_to_a_live_scheduler(given, setting, refused):
    result = given(gpu_node("n"), pod("tenant", gpus=7, node="n"), **setting).filter(pod("p", gpus=2))
    assert (result.passed, result.resolvable) == (
        ([], {"n": f"Insufficient {GPU}"}) if refused else (["n"], {})
    )


def test_terminating_pods_hold_their_gpus_and_finished_ones_do_not(given):
    leaving = terminating(pod("leaving", gpus=8, node="a"))
    done = pod("done", gpus=8, node="b") | {"status": {"phase": "Succeeded"}}
    extender = given(gpu_node("a"), gpu_node("b"), leaving, done, offline=True)
    assert extender.filter(pod("p", gpus=1)).passed == ["b"]


def test_a_full_node_with_the_wrong_card_is_beyond_preemption(given):
    extender = given(gpu_node("n", card="T4"), pod("tenant", gpus=8, node="n"), offline=True)
    result = extender.filter(pod("p", gpus=1, **annotations(gpu_models="H100")))
    assert (result.resolvable, list(result.unresolvable)) == ({}, ["n"])


def test_resources_that_a_node_does_not_list_are_not_checked(given):
    extender = given(node("n", cpu=None, memory=None, resources={GPU: 1}), offline=True)
    assert extender.filter(pod("p", gpus=1, cpu=64, overhead={"example.com/fpga": "1"})).passed == ["n"]


def test_a_device_class_excuses_only_nodes_that_list_no_gpus(given):
    nodes = node("dra"), gpu_node("zero", gpus=0), gpu_node("small", gpus=1)
    assert given(*nodes, DEVICE_CLASS, offline=True).filter(pod("p", gpus=2)).passed == ["dra", "zero"]


def test_pods_with_unknown_claims_pass_through_with_equal_scores(given):
    extender = given(node("cpu"), gpu_node("gpu"), offline=True)
    claimant = pod("p", resourceClaims=[{"name": "gpu"}])

    assert extender.filter(claimant).passed == ["cpu", "gpu"]
    assert len(set(extender.scores(claimant).values())) == 1


def test_a_node_with_more_gpus_in_use_than_it_has_still_takes_cpu_pods(given):
    extender = given(gpu_node("n", gpus=6), pod("tenant", gpus=8, node="n"), offline=True)
    assert extender.filter(pod("cpu")).passed == ["n"]


def test_five_thousand_unlike_nodes_are_refused_with_a_few_fixed_reasons(given):
    nodes = [gpu_node(f"n{n}", gpus=n % 9, labels={f"{GPU}.memory": str(20000 + n * 9)}) for n in range(5000)]
    tenants = [pod(f"p{n}", gpus=1 + n % 7, node=f"n{n}") for n in range(5000)]
    result = given(*nodes, *tenants, offline=True).filter(
        pod("p", gpus=8, **annotations(min_gpu_memory="40Gi"))
    )

    reasons = result.resolvable | result.unresolvable
    assert (len(reasons), len(set(reasons.values()))) == (5000, 3)


def test_decide_mode_returns_only_the_winner_unless_it_cannot_filter():
    extender = InProcessExtender(gpu_node("idle"), gpu_node("used"), pod("tenant", gpus=1, node="used"))
    extender.service.decides = True

    assert extender.filter(pod("p", gpus=1)).passed == ["used"]
    assert extender.filter(pod("q", gpus=1, resourceClaims=[{"name": "nic"}])).passed == ["used"]
    assert extender.filter(pod("q", resourceClaims=[{"name": "gpu"}])).passed == ["idle", "used"]
    extender.form = "objects"
    assert extender.filter(pod("r", gpus=1)).passed == ["idle", "used"]
