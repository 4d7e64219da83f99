"""Whether what a device plugin lists as a GPU is a whole card, and if not, how many make up one."""

import re

from extender.model.gpu.card_labels import Card, Cut, count_in
from extender.model.gpu.model_names import is_model
from extender.model.gpu.parts import CARD
from extender.model.pod.demand import Amounts
from extender.model.selectors import Labels

_MIG_PROFILE = re.compile(r"(?<![a-z0-9])([1-7])g\.(\d{1,4})gb", re.ASCII)
_STATED_SIZE = re.compile(r"(?<![a-z0-9.])(\d{1,4})gb", re.ASCII)
_VGPU_PROFILE = re.compile(r"[- ]\d{1,3}[abcq]$", re.ASCII)  # as in NVIDIA-A10-4Q
_AMD_PARTITIONS = {"dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}
# The least memory, in GB, of the models that clouds and hypervisors hand out in fractions.
_WHOLE_CARD_GB = {
    **dict.fromkeys(("t4", "a2", "a16", "v100"), 16),
    **dict.fromkeys(("l4", "a10", "a10g", "a30"), 24),
    **dict.fromkeys(("a40", "l40", "l40s"), 48),
    "a100": 40,
    "h100": 80,
    "rtx pro 6000": 96,
    "h200": 141,
}
# A whole card reports a little less than it is sold with, and no fraction is larger than a half.
_MIB_PER_GB_AT_LEAST = 700


def with_cut(card: Card, resource: str, labels: Labels, allocatable: Amounts) -> Card:
    """`card` is what the labels say of the model and its memory."""
    model = " ".join(card.models).lower()
    slices = _slices_per_card(resource, model, labels)
    if (replicas := _replicas(resource, model, labels, allocatable)) > 1:
        return card._replace(cut=Cut.REPLICA, per_card=replicas * (slices or 1))
    if slices or _is_fraction(card, model):
        return card._replace(cut=Cut.SLICE, per_card=slices or 1)
    return card


def part_of_card(card: Card, resource: str, labels: Labels) -> int:
    """What one of the node's count amounts to. `card` has its cut."""
    model = " ".join(card.models).lower()
    if card.cut is Cut.WHOLE:
        return CARD
    if profile := _mig_profile(resource, model, labels):
        replicas = card.per_card // (_slices_per_card(resource, model, labels) or 1)
        return min(CARD * int(profile[1]) // _mig_units(model), CARD) // max(replicas, 1)
    if card.per_card == 1 and card.memory_mib and (whole := _whole_gb(model)):
        return min(CARD * card.memory_mib // (whole * 1024), CARD)
    return CARD // card.per_card


def _replicas(resource: str, model: str, labels: Labels, allocatable: Amounts) -> int:
    """By time-slicing or MPS, or Intel's shared-dev-num."""
    listed, prefix = allocatable.get(resource, 0), resource.removesuffix(".shared")
    if resource.startswith("gpu.intel.com/"):
        return listed // (count_in(labels.get("gpu.intel.com/device.count")) or listed or 1)
    if not resource.startswith("nvidia.com/") or allocatable.get(f"{resource}.shared"):
        return 1  # the labels are about the cards that are listed under that other name
    if stated := count_in(labels.get(f"{prefix}.replicas")):
        return stated
    if model.endswith("-shared") and (cards := count_in(labels.get(f"{prefix}.count"))):
        return listed // cards
    return count_in(labels.get("cloud.google.com/gke-max-shared-clients-per-gpu")) or 1


def _slices_per_card(resource: str, model: str, labels: Labels) -> int | None:
    """By MIG, or AMD's partitions. None for a card that is not split."""
    if resource.startswith("amd.com/"):
        mode = resource.removeprefix("amd.com/")
        mode = labels.get("amd.com/gpu.compute-memory-partition", "") if mode == "gpu" else mode
        return _AMD_PARTITIONS.get(mode[:3])
    if not (profile := _mig_profile(resource, model, labels)):
        return None
    units = _mig_units(model)
    if (taken := int(profile[1])) >= units:
        return None
    # 1g.20gb has a seventh of the compute and a quarter of the memory.
    return max(min(units // taken, round((_whole_gb(model) or 1e6) / max(int(profile[2]), 1))), 1)


def _mig_profile(resource: str, model: str, labels: Labels) -> re.Match[str] | None:
    stated = f"{resource} {model} {labels.get('cloud.google.com/gke-gpu-partition-size', '')}"
    return _MIG_PROFILE.search(stated)


def _mig_units(model: str) -> int:
    return 4 if is_model("a30", model) else 7


def _is_fraction(card: Card, model: str) -> bool:
    """A vGPU, or a cloud instance with a part of a card."""
    if (whole := _whole_gb(model)) and card.memory_mib:
        return card.memory_mib < whole * _MIB_PER_GB_AT_LEAST
    return bool(_VGPU_PROFILE.search(model))


def _whole_gb(model: str) -> int | None:
    """The size in a name is trusted only for these models. That of a GH200 480GB is its CPU's memory."""
    least = next((size for name, size in _WHOLE_CARD_GB.items() if is_model(name, model)), None)
    return int(stated[1]) if least and (stated := _STATED_SIZE.search(model)) else least
