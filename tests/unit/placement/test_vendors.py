"""Each vendor's labels, read through the filter verb."""

import pytest

from tests.harness.builders import GPU, annotations, node, pod
from tests.harness.in_process.extender import InProcessExtender

MIG, AMD, INTEL = "nvidia.com/mig-1g.10gb", "amd.com/gpu", "gpu.intel.com/i915"
L4 = {f"{GPU}.product": "NVIDIA-L4", f"{GPU}.memory": "23034"}
A100 = {f"{GPU}.product": "NVIDIA-A100-SXM4-80GB", f"{GPU}.memory": "81920"}
MIXED = A100 | {f"{MIG}.product": "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", f"{MIG}.memory": "9728"}
SINGLE = {f"{GPU}.product": "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", f"{GPU}.memory": "9728"}
SLICED = {f"{GPU}.sharing-strategy": "time-slicing", f"{GPU}.replicas": "4"}
MPS = SLICED | {f"{GPU}.sharing-strategy": "mps"}
FLEX = {"product": "Flex_170", "memory.max": str(32 * 2**30), "device.count": "2"}


def cloud(prefix):
    return {f"{prefix}/instance-gpu-name": "a10g", f"{prefix}/instance-gpu-memory": "24576"}


# resource, labels, model, MiB per card
CONVENTIONS = {
    "whole cards": (GPU, L4, "L4", 23034),
    "MIG single": (GPU, SINGLE, "A100", 9728),
    "MIG mixed, a slice": (MIG, MIXED, "A100", 9728),
    "MIG mixed, an unsplit card": (GPU, MIXED, "A100", 81920),
    "time-slicing": (GPU, L4 | SLICED | {f"{GPU}.product": "NVIDIA-L4-SHARED"}, "L4", 23034),
    "MPS": (GPU, A100 | MPS, "A100", 20480),
    "renamed time-slicing": (f"{GPU}.shared", L4 | SLICED, "L4", 23034),
    "renamed MPS": (f"{GPU}.shared", A100 | MPS, "A100", 20480),
    "renamed MIG": (f"{MIG}.shared", MIXED, "A100", 9728),
    "AMD": (AMD, {f"{AMD}.product-name": "AMD_Instinct_MI300X_OAM", f"{AMD}.vram": "192G"}, "MI300X", 196608),
    "AMD partitions": (
        "amd.com/cpx_nps4",
        {f"{AMD}.product-name": "MI300X", f"{AMD}.vram": "24G"},
        "MI300X",
        24576,
    ),
    "AMD legacy": (AMD, {f"beta.{AMD}.product-name": "MI210", f"beta.{AMD}.vram": "64G"}, "MI210", 65536),
    "AMD unlike cards": (
        AMD,
        {f"{AMD}.product-name": "MI210", f"{AMD}.vram.64G": "2", f"{AMD}.vram.32G": "1"},
        "MI210",
        32768,
    ),
    "Intel": (INTEL, {f"gpu.intel.com/{key}": value for key, value in FLEX.items()}, "Flex 170", 16384),
    "Karpenter": (GPU, cloud("karpenter.k8s.aws"), "A10G", 24576),
    "EKS": (GPU, cloud("eks.amazonaws.com"), "A10G", 24576),
    "discovery before the cloud": (GPU, cloud("karpenter.k8s.aws") | L4, "L4", 23034),
}


def passes(labels, resource=GPU, count=1, policy=None, **asked):
    extender = InProcessExtender(node("n", labels=labels, resources={resource: 6}), policy=policy)
    containers = [{"resources": {"limits": {resource: str(count)}}}]
    return extender.filter(pod("p", containers=containers, **annotations(**asked))).passed == ["n"]


@pytest.mark.parametrize(("resource", "labels", "model", "mib"), CONVENTIONS.values(), ids=CONVENTIONS)
def test_model_memory_and_count_are_read(resource, labels, model, mib):
    assert passes(labels, resource, 2, gpu_models=model, min_gpu_memory=str(mib))
    assert not passes(labels, resource, min_gpu_memory=str(mib + 1))
    assert not passes(labels, resource, gpu_models="H100")
    assert not passes(labels, resource, 7)


@pytest.mark.parametrize(
    ("asked", "label", "value", "expected"),
    [
        ("H20", f"{GPU}.product", "NVIDIA-H200", False),
        ("H20", f"{GPU}.product", "NVIDIA-H20", True),
        ("H20*", f"{GPU}.product", "NVIDIA-H200", True),
        ("A10", f"{GPU}.product", "NVIDIA-A100-SXM4-80GB", False),
        ("L4", f"{GPU}.product", "NVIDIA-L40S", False),
        ("a100 80gb", f"{GPU}.product", "NVIDIA-A100-SXM4-80GB", True),
        ("A100-40GB", f"{GPU}.product", "NVIDIA-A100-SXM4-80GB", False),
        ("T4", "cloud.google.com/gke-accelerator", "nvidia-tesla-t4", True),
        ("A100", "karpenter.azure.com/sku-gpu-name", "A100", True),
    ],
)
def test_models_match_by_whole_tokens(asked, label, value, expected):
    assert passes({label: value}, gpu_models=asked) is expected


def test_the_count_comes_from_allocatable_and_not_from_the_label():
    assert passes({f"{GPU}.count": "8"}, count=6)
    assert not passes({f"{GPU}.count": "8"}, count=7)


def test_a_slice_is_never_given_the_memory_of_its_whole_card():
    labels = A100 | cloud("karpenter.k8s.aws") | {"training.example.com/gpu-memory-mib": "81920"}
    assert not passes(labels, MIG, min_gpu_memory="10Gi")


def test_every_one_of_unlike_cards_must_be_a_wanted_model():
    labels = {f"{AMD}.product-name.MI210": "1", f"{AMD}.product-name.MI100": "1"}
    assert not passes(labels, AMD, gpu_models="MI210")
    assert passes(labels, AMD, gpu_models="MI210, MI100")


def test_the_policy_adds_resources_and_labels():
    policy = {"gpu": {"resources": ["acme.io/gpu"], "modelLabels": ["model"], "memoryLabels": ["vram"]}}
    labels = {"model": "X1", "vram": "16Gi"}
    assert passes(labels, "acme.io/gpu", 6, policy, gpu_models="x1", min_gpu_memory="16384")
    assert not passes(labels, "acme.io/gpu", 7, policy)
    assert passes(labels, "acme.io/gpu", 7)
