"""GPU vendor conventions, as data: which resources are GPUs, and which labels describe their cards."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple


class MemoryLabel(NamedTuple):
    key: str
    bytes_per_unit: int = 2**20
    divided_by: str = ""  # the label with the number of cards, where the value is a node's total


@dataclass(frozen=True)
class Vendor:
    """Labels are tried in order. `{resource}` in a key stands for the resource's name, less `.shared`."""

    resources: str
    model: tuple[str, ...]
    memory: tuple[MemoryLabel, ...]
    capability: str = "nvidia.com/gpu.compute"
    whole_cards: bool = True
    # Nodes with unlike cards carry `<key>.<value>=<count>` in place of `<key>=<value>`.
    counter_labels: bool = False


_CLOUD_MODEL = (
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
)
_CLOUD_MEMORY = (
    MemoryLabel("karpenter.k8s.aws/instance-gpu-memory"),
    MemoryLabel("eks.amazonaws.com/instance-gpu-memory"),
)

NVIDIA = Vendor(
    resources=r"nvidia\.com/gpu(\.shared)?",
    model=("nvidia.com/gpu.product", *_CLOUD_MODEL),
    memory=(MemoryLabel("nvidia.com/gpu.memory"), *_CLOUD_MEMORY),
)
VENDORS = (
    NVIDIA,
    Vendor(
        resources=r"nvidia\.com/mig-.+",
        model=("{resource}.product", *NVIDIA.model),
        memory=(MemoryLabel("{resource}.memory"),),
        whole_cards=False,
    ),
    Vendor(
        resources=r"amd\.com/(gpu|[a-z]px_nps\d+)",
        model=("amd.com/gpu.product-name", "beta.amd.com/gpu.product-name", *_CLOUD_MODEL),
        memory=(
            MemoryLabel("amd.com/gpu.vram", 2**30),
            MemoryLabel("beta.amd.com/gpu.vram", 2**30),
            *_CLOUD_MEMORY,
        ),
        counter_labels=True,
    ),
    Vendor(
        resources=r"gpu\.intel\.com/(i915|xe)",
        model=("gpu.intel.com/product",),
        memory=(MemoryLabel("gpu.intel.com/memory.max", 1, "gpu.intel.com/device.count"),),
    ),
)
VENDOR_DOMAINS = frozenset(each.resources.partition("/")[0].replace("\\", "") for each in VENDORS)


@lru_cache(maxsize=1024)  # a cluster has few resources, but pods can invent names
def vendor_of(resource: str, extra_resources: tuple[str, ...] = ()) -> Vendor | None:
    """None when the resource is not a GPU. Resources that the policy adds are read with NVIDIA's labels."""
    known = next((vendor for vendor in VENDORS if re.fullmatch(vendor.resources, resource)), None)
    return known or (NVIDIA if resource in extra_resources else None)


def gpus_in(demand: Mapping[str, int], extra_resources: tuple[str, ...]) -> dict[str, int]:
    return {name: count for name, count in demand.items() if count and vendor_of(name, extra_resources)}


def count_gpus(demand: Mapping[str, int], extra_resources: tuple[str, ...]) -> int:
    return sum(gpus_in(demand, extra_resources).values())
