"""How much of a card the devices of a claim amount to."""

from collections import Counter
from collections.abc import Iterable

from extender.model.dra.capacity import in_order_of
from extender.model.dra.claims import Allocated
from extender.model.dra.inventory import Inventory, Use
from extender.model.gpu.parts import CARD


def parts_allocated(inventory: Inventory, devices: Iterable[Allocated]) -> Counter[str]:
    """By resource. Devices that are not this node's GPUs count nothing."""
    parts: Counter[str] = Counter()
    for each in devices:
        position = inventory.positions.get(each[:3])
        if position is not None and (gpu := (device := inventory.devices[position]).gpu):
            taken = () if each.share is None else in_order_of(device.capacities, each.share)
            parts[gpu.resource] += _part(inventory, position, taken)
    return parts


def parts_between(inventory: Inventory, before: Use, after: Use) -> Counter[str]:
    """By resource, what was taken on the way from one state to the other."""
    parts: Counter[str] = Counter()
    for position, (device, old, new) in enumerate(zip(inventory.devices, before, after, strict=True)):
        if device.gpu and new is not None and new != old:
            taken = (n - m for n, m in zip(new, old, strict=True)) if old else new
            parts[device.gpu.resource] += _part(inventory, position, taken if device.shareable else ())
    return parts


def _part(inventory: Inventory, position: int, taken: Iterable[int | None]) -> int:
    """`taken` is of each capacity, and empty for a claim that has the device to itself."""
    device = inventory.devices[position]
    whole = _part_of_partition(inventory, position) if device.gpu and device.gpu.is_partition else CARD
    shares = (
        whole * (n or 0) // each.value
        for n, each in zip(taken, device.capacities, strict=False)
        if each.value
    )
    return min(max(shares, default=whole), whole)


def _part_of_partition(inventory: Inventory, position: int) -> int:
    """By its memory."""
    siblings = next(card.devices for card in inventory.cards if position in card.devices)
    gpus = {each: gpu for each in siblings if (gpu := inventory.devices[each].gpu)}
    sizes = [gpu.memory_mib or 0 for gpu in gpus.values()]
    # Partitions that are made on demand overlap, and then the largest device is the whole card.
    overlap = any(inventory.consumes[each] or not gpu.is_partition for each, gpu in gpus.items())
    own, of_card = gpus[position].memory_mib, max(sizes) if overlap else sum(sizes)
    return CARD * own // of_card if own else CARD // len(siblings)
