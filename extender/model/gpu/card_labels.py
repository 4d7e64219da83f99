"""What a node's labels say about the cards behind one GPU resource."""

import re
from enum import StrEnum
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from extender.model.gpu.vendors import NVIDIA, VENDORS, MemoryLabel, Vendor, vendor_of
from extender.model.parsing.documents import MIB
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.policy import GpuSettings
from extender.model.selectors import Labels

_COUNT = re.compile(r"\d{1,18}", re.ASCII)
_SIZE = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)\s*(?:([KMGT])(I?)B?)?", re.ASCII)


class Cut(StrEnum):
    """What a pod gets when it asks for one GPU."""

    WHOLE = "card"
    REPLICA = "replica"  # a turn on a card that other pods use too
    SLICE = "slice"  # a fixed part of a card


class Card(NamedTuple):
    """With unlike cards the kubelet may pick any, so this has every model and the least memory."""

    models: tuple[str, ...]
    memory_mib: int | None
    capability: tuple[int, int] | None
    any_card: bool = False
    cut: Cut = Cut.WHOLE
    per_card: int = 1  # how many of the node's count stand for one physical card


class CardLabels(NamedTuple):
    """The labels to look for, in order."""

    model: tuple[str, ...]
    memory: tuple[MemoryLabel, ...]
    capability: str
    sharing: str
    counters: bool


@lru_cache(maxsize=256)  # a cluster has few GPU resources, but pods can invent names
def card_labels(resource: str | None, settings: GpuSettings) -> CardLabels:
    """With no resource, as for a pod that claims its GPU through DRA, any vendor's labels will do."""
    vendor = vendor_of(resource, settings.resources) if resource else None
    vendors: list[Vendor] = [vendor] if vendor else [each for each in VENDORS if each.whole_cards]
    prefix = (resource or "nvidia.com/gpu").removesuffix(".shared")
    # The operator's memory labels describe whole cards, which says nothing about a slice of one.
    memory = [MemoryLabel(key) for key in settings.memory_labels if vendors[0].whole_cards]
    memory += [m._replace(key=m.key.format(resource=prefix)) for each in vendors for m in each.memory]
    model = [*settings.model_labels, *(key.format(resource=prefix) for each in vendors for key in each.model)]
    return CardLabels(
        model=tuple(dict.fromkeys(model)),
        memory=tuple(dict.fromkeys(memory)),
        capability=(vendor or NVIDIA).capability,
        sharing=prefix,
        counters=any(each.counter_labels for each in vendors),
    )


def read_card(labels: Labels, keys: CardLabels) -> Card:
    models = next(filter(None, (_values(labels, key, keys.counters) for key in keys.model)), ())
    memory = next(filter(None, (_memory_mib(labels, label, keys.counters) for label in keys.memory)), None)
    if memory and labels.get(f"{keys.sharing}.sharing-strategy") == "mps":
        # MPS splits a card's memory between its clients; time-slicing does not.
        memory //= count_in(labels.get(f"{keys.sharing}.replicas")) or 1
    major = count_in(labels.get(f"{keys.capability}.major"))
    minor = count_in(labels.get(f"{keys.capability}.minor")) or 0
    return Card(models, memory, (major, minor) if major else None)


def size_in_bytes(text: str, bare_unit: int = MIB) -> Fraction | None:
    """`40Gi`, `40 GiB` and `80gb` are what they say; a bare number counts `bare_unit`s."""
    match = _SIZE.fullmatch(" ".join(text.upper().split()))
    if not match:
        return None
    number, prefix, binary = match.groups()
    unit: int = (1024 if binary else 1000) ** ("KMGT".index(prefix) + 1) if prefix else bare_unit
    return Fraction(number) * unit


def _values(labels: Labels, key: str, counters: bool) -> tuple[str, ...]:
    if value := labels.get(key):
        return (value,)
    prefix = key + "."
    return (
        tuple(label.removeprefix(prefix) for label in labels if label.startswith(prefix)) if counters else ()
    )


def _memory_mib(labels: Labels, label: MemoryLabel, counters: bool) -> int | None:
    values = _values(labels, label.key, counters)
    if label.bytes_per_unit == 2**30:
        values = tuple(value.removesuffix("G") for value in values)  # AMD's `64G` is GiB
    sizes = [size_in_bytes(value, label.bytes_per_unit) or 0 for value in values]
    cards = count_in(labels.get(label.divided_by)) if label.divided_by else 1
    return min(min(sizes) // (cards * MIB), MAX_AMOUNT) if sizes and cards else None


def count_in(text: str | None) -> int | None:
    return int(text) if text and _COUNT.fullmatch(text) else None
