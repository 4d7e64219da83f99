"""The devices that a driver publishes in a ResourceSlice."""

import sys
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from extender.model.dra.capacity import Capacity, qualified, read_capacity
from extender.model.dra.drivers import CARD_IDENTITY, Gpu, read_gpu
from extender.model.errors import InvalidInput
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import thousandths_of
from extender.model.taints import Taint, read_taints

PoolKey: TypeAlias = tuple[str, str]  # driver and pool
Counters: TypeAlias = tuple[tuple[str, str, int], ...]  # counter set, counter, thousandths
_KINDS = ("string", "int", "bool", "version")


class Attribute(NamedTuple):
    domain: str
    kind: str  # empty for a type that we do not know
    value: str | int | bool


class Device(NamedTuple):
    driver: str
    pool: str
    name: str
    attributes: dict[str, tuple[Attribute, ...]]  # by name, which several domains may use
    capacities: tuple[Capacity, ...]
    consumes: Counters
    taints: tuple[Taint, ...]
    shareable: bool
    gpu: Gpu | None

    def attribute(self, key: str) -> Attribute | None:
        domain, name = qualified(key, self.driver)
        return next((each for each in self.attributes.get(name, ()) if each.domain == domain), None)

    def card_names(self) -> list[str]:
        """Whatever could tell which physical card it belongs to, the surest first."""
        names = [_text_of(self.attributes, name) for name in CARD_IDENTITY]
        # A static MIG device has a UUID of its own, which its parent's comes before.
        return [*filter(None, names), *(counter_set for counter_set, _, _ in self.consumes[:1]), self.name]


class Slice(NamedTuple):
    pool: PoolKey
    generation: int
    slices_in_pool: int
    node: str  # empty if its devices are not tied to one node
    devices: tuple[Device, ...]
    counters: Counters


def read_slice(raw: Json) -> Slice:
    spec = raw.get("spec", {})
    driver, pool = sys.intern(spec.get("driver", "")), spec.get("pool", {})
    name = sys.intern(pool.get("name", ""))
    limits.SLICE_DEVICES.check(len(spec.get("devices", ())))
    devices = tuple(_device(driver, name, each | each.get("basic", {})) for each in spec.get("devices", ()))
    if len({each.name for each in devices}) < len(devices):
        raise InvalidInput("two of its devices have the same name")
    return Slice(
        pool=(driver, name),
        generation=pool.get("generation", 0),
        slices_in_pool=pool.get("resourceSliceCount", 1),
        node=sys.intern(spec.get("nodeName", "")),
        devices=devices,
        counters=_counters(spec.get("sharedCounters", ()), "name"),
    )


def _device(driver: str, pool: str, raw: Json) -> Device:
    attributes: dict[str, tuple[Attribute, ...]] = {}
    for key, typed in raw.get("attributes", {}).items():
        kind = next(filter(typed.__contains__, _KINDS), "")
        name, entry = _attribute(driver, key, kind, typed.get(kind, ""))
        attributes[name] = attributes[name] + entry if name in attributes else entry
    capacities = tuple(read_capacity(key, each, driver) for key, each in raw.get("capacity", {}).items())
    memory = next((each.value // 1000 for each in capacities if each.name == "memory"), 0)
    return Device(
        driver=driver,
        pool=pool,
        name=sys.intern(raw.get("name", "")),
        attributes=attributes,
        capacities=shared(capacities),
        consumes=_counters(raw.get("consumesCounters", ()), "counterSet"),
        taints=read_taints(raw),
        shareable=raw.get("allowMultipleAllocations", False),
        gpu=shared(read_gpu(driver, partial(_text_of, attributes), memory)),
    )


@lru_cache(maxsize=4096)  # devices keep one copy between them
def _attribute(driver: str, key: str, kind: str, value: str | int) -> tuple[str, tuple[Attribute]]:
    domain, name = map(sys.intern, qualified(key, driver))
    return name, (Attribute(domain, kind, value),)


def _text_of(attributes: dict[str, tuple[Attribute, ...]], name: str) -> str:
    return str(attributes[name][0].value) if name in attributes else ""


def _counters(sets: list[Json], name_field: str) -> Counters:
    counters: Counters = shared(
        tuple(
            (each.get(name_field, ""), name, thousandths_of(name, counter.get("value", "0")))
            for each in sets
            for name, counter in each.get("counters", {}).items()
        )
    )
    return counters


@lru_cache(maxsize=4096)
def shared(value: Any) -> Any:
    """The first equal value that was seen, so that like devices keep one copy between them."""
    return value
