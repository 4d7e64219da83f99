"""All the devices of one node, the physical cards that they stand for, and what is in use of them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from extender.model.dra.drivers import Gpu
from extender.model.dra.slices import Device, Slice, shared
from extender.model.pod.demand import Amounts
from extender.model.taints import HARD_EFFECTS

# An entry for each device: None while it is idle, and otherwise how much is taken of each of its capacities.
Use: TypeAlias = tuple[tuple[int, ...] | None, ...]


class PhysicalCard(NamedTuple):
    resource: str
    devices: tuple[int, ...]  # positions in the inventory


class Inventory:
    """It never changes. A device is known by its position, so that like nodes look alike."""

    def __init__(self, slices: Sequence[Slice], complete: bool = True) -> None:
        """`slices` are those of each pool's newest generation. `complete` says that none is missing."""
        self.complete = complete
        self.devices = tuple(device for each in slices for device in each.devices)
        self.gpus: tuple[Gpu, ...] = shared(
            tuple(dict.fromkeys(d.gpu for d in self.devices if d.gpu))
        )  # distinct
        self.positions = {(d.driver, d.pool, d.name): position for position, d in enumerate(self.devices)}
        limits = {(*each.pool, *names): n for each in slices for *names, n in each.counters}
        index = {key: position for position, key in enumerate(limits)}
        # The last counter stands for any that no slice defines, and has nothing to give.
        self.counters: tuple[int, ...] = shared((*limits.values(), 0))
        self.consumes: tuple[tuple[tuple[int, int], ...], ...] = shared(
            tuple(
                tuple((index.get((d.driver, d.pool, *names), len(index)), n) for *names, n in d.consumes)
                for d in self.devices
            )
        )
        self.cards: tuple[PhysicalCard, ...] = shared(_physical_cards(self.devices))
        self.resources: frozenset[str] = shared(frozenset(card.resource for card in self.cards))
        self.idle: Use = shared((None,) * len(self.devices))
        traits = tuple((d.driver, d.capacities, d.taints, d.shareable, d.gpu) for d in self.devices)
        # Equal for inventories that differ only in names and attributes.
        self.layout = hash((complete, traits, self.counters, self.consumes, self.cards))

    def cards_with(self, positions: Iterable[int]) -> Amounts:
        """How many cards of each resource these devices belong to."""
        wanted = set(positions)
        return Counter(card.resource for card in self.cards if not wanted.isdisjoint(card.devices))

    def cards_in(self, use: Use) -> Amounts:
        """Those that are wholly or partly in use."""
        return _cards_in(self.cards, use)

    def idle_cards(self, use: Use) -> list[PhysicalCard]:
        return [card for card in self.cards if all(use[position] is None for position in card.devices)]

    def filled(self, use: Use, positions: Collection[int]) -> Use:
        """With all of these devices taken."""
        return tuple(
            tuple(each.value for each in device.capacities) if position in positions else use[position]
            for position, device in enumerate(self.devices)
        )

    def counters_left(self, use: Sequence[object]) -> list[int]:
        left = list(self.counters)
        for consumed, taken in zip(self.consumes, use, strict=True):
            for counter, amount in consumed if taken is not None else ():
                left[counter] -= amount
        return left

    def open_cards(self, use: Use) -> list[PhysicalCard]:
        """Those of which a claim with no toleration could still get something."""
        left = self.counters_left(use)

        def is_open(position: int) -> bool:
            device, taken = self.devices[position], use[position]
            if any(taint.effect in HARD_EFFECTS for taint in device.taints):
                return False
            if taken is None:
                return all(amount <= left[counter] for counter, amount in self.consumes[position])
            sizes = (each.value for each in device.capacities)
            return device.shareable and all(
                n < size or not size for n, size in zip(taken, sizes, strict=True)
            )

        return [card for card in self.cards if any(map(is_open, card.devices))]


class View:
    """An inventory as a claim sees it that reads only some attributes. Equal views give equal answers."""

    __slots__ = ("inventory", "print")

    def __init__(self, inventory: Inventory, names: tuple[str, ...]) -> None:
        self.inventory = inventory
        self.print = hash(
            (inventory.layout, *(tuple(map(d.attributes.get, names)) for d in inventory.devices))
        )

    def __hash__(self) -> int:
        return self.print

    def __eq__(self, other: object) -> bool:
        """Short of a collision of 64-bit hashes."""
        return isinstance(other, View) and self.print == other.print


@lru_cache(maxsize=4096)  # like nodes have few states between them
def _cards_in(cards: tuple[PhysicalCard, ...], use: Use) -> Amounts:
    return Counter(card.resource for card in cards if any(use[each] is not None for each in card.devices))


def _physical_cards(devices: Sequence[Device]) -> tuple[PhysicalCard, ...]:
    gpus = [(position, device, device.gpu) for position, device in enumerate(devices) if device.gpu]
    cards: list[tuple[str, list[int]]] = []
    by_name: dict[tuple[str, str, str], list[int]] = {}
    # Whole cards come first, and each is a card of its own. The others join one, or each other.
    for position, device, gpu in sorted(gpus, key=lambda each: each[2].is_partition or each[2].is_alias):
        names = [(device.driver, device.pool, name) for name in device.card_names()]
        known = next(filter(None, map(by_name.get, names)), None)
        if not (known and (gpu.is_partition or gpu.is_alias)):
            cards.append((gpu.resource, known := []))
        known.append(position)
        for name in names:
            by_name.setdefault(name, known)
    return tuple(sorted((PhysicalCard(r, tuple(found)) for r, found in cards), key=lambda card: card.devices))
