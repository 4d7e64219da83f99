"""What the GPU vendors' DRA drivers say about a device, as data."""

import re
from collections.abc import Callable
from typing import NamedTuple

from extender.model.parsing.documents import MIB

_VERSION = re.compile(r"(\d{1,9})\.(\d{1,9})", re.ASCII)
# Attributes that a partition has in common with its card, if the driver lists both.
CARD_IDENTITY = ("parentUUID", "uuid", "pciBusID", "pciAddr")


class Gpu(NamedTuple):
    resource: str  # the name under which the vendor's device plugin would list the card
    model: str
    memory_mib: int | None
    capability: tuple[int, int] | None
    is_partition: bool
    is_alias: bool  # another way to hand out a card that may be listed already, such as to a virtual machine


class _Driver(NamedTuple):
    resource: str
    model: tuple[str, ...]  # attributes, in order
    partitions: tuple[str, ...]  # values of the attribute `type`


_DRIVERS = {
    "gpu.nvidia.com": _Driver("nvidia.com/gpu", ("productName",), ("mig",)),
    "gpu.amd.com": _Driver("amd.com/gpu", ("productName", "family"), ("amdgpu-partition",)),
    "gpu.intel.com": _Driver("gpu.intel.com/i915", ("model", "family"), ("vf",)),
}


def read_gpu(driver: str, attribute: Callable[[str], str], memory_bytes: int) -> Gpu | None:
    """None for any other device, such as a network card or an NVLink channel."""
    if not (known := _DRIVERS.get(driver)):
        return None
    models = (name for name in map(attribute, known.model) if name and name != "Unknown")
    version = _VERSION.match(attribute("cudaComputeCapability"))
    return Gpu(
        resource="gpu.intel.com/xe" if attribute("driver") == "xe" else known.resource,
        model=next(models, ""),
        memory_mib=memory_bytes // MIB or None,
        capability=(int(version[1]), int(version[2])) if version else None,
        is_partition=attribute("type") in known.partitions,
        is_alias=attribute("type") == "vfio",
    )
