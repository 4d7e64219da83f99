"""Nodes as columns. A node keeps its slot in every column for as long as anything refers to it."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from extender.cluster.arrays import Ints, Mask, Slots, grown, zeros
from extender.cluster.cards import CardTable
from extender.cluster.indexes.labels import LabelTable
from extender.cluster.indexes.traits import Trait
from extender.model.node_annotations.departures import Departure
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.node_annotations.reservations import Reservation
from extender.model.nodes import Node
from extender.model.parsing.limits import NODE_REQUIREMENTS
from extender.model.selectors import Selector, matches

MAX_TRAITS = 256  # pods can ask for any number, such as one per image, and each is a column
MAX_REMEMBERED = 512  # likewise: one per selector or set of tolerations in use
# Slot 0 never holds a node. Names that we do not know map to it.
UNKNOWN = 0

_Value = TypeVar("_Value", bound=Hashable)
_Answer = TypeVar("_Answer")


class NodeTable:
    def __init__(self, pool: Selector = (), shared_gpus: bool = False) -> None:
        self.shared_gpus = shared_gpus
        self.cards = CardTable()
        self.reservations: dict[str, tuple[Reservation, ...]] = {}  # by node, for those that have any
        self.departures: dict[str, tuple[Departure, ...]] = {}  # likewise
        self.held_room: dict[str, HeldRoom] = {}  # likewise
        self.writes = 0
        self.pool = pool
        self.records: list[Node | None] = [None]
        self.names: list[str] = [""]
        self.present: Mask = np.zeros(1, dtype=np.bool_)
        self.in_pool: Mask = np.zeros(1, dtype=np.bool_)
        self.allocatable: dict[str, Ints] = {}
        self.image_holders: Counter[str] = Counter()  # how many nodes have each image
        self.layout = 0  # changes whenever a name gains or loses its slot
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._listing: dict[str, int] = {}  # resource -> how many nodes list it
        # Enough columns that the largest node affinity does not evict its own.
        self._labels = LabelTable(1, NODE_REQUIREMENTS.most + MAX_TRAITS)
        # With cachetools, `trait` and `write` are 1.5x slower.
        self._traits: OrderedDict[Hashable, tuple[Trait[Any], Callable[[Node], Any]]] = OrderedDict()
        self._remembered: LRUCache[Hashable, Any] = LRUCache(MAX_REMEMBERED)
        self._all_slots: Slots | None = None
        self._domain_sizes: dict[str, tuple[Trait[str], Ints]] = {}
        self._nothing = zeros(1)

    def __iter__(self) -> Iterator[Node]:
        return filter(None, self.records)

    @property
    def capacity(self) -> int:
        return len(self.records)

    def get(self, name: str) -> Node | None:
        return self.records[self.slot_of(name)]

    def is_outside_pool(self, name: str) -> bool:
        return bool(self.pool) and self.get(name) is not None and not self.in_pool[self.slot_of(name)]

    def slot_of(self, name: str) -> int:
        return self._slots.get(name, UNKNOWN)

    def slots_of(self, names: Sequence[str]) -> Slots:
        if len(names) > 1:
            try:
                return np.fromiter(itemgetter(*names)(self._slots), dtype=np.int64, count=len(names))
            except KeyError:
                pass
        return np.array([self.slot_of(name) for name in names], dtype=np.int64)

    def all_slots(self) -> Slots:
        """Every node of the pool."""
        if self._all_slots is None:
            self._all_slots = np.flatnonzero(self.in_pool)
        return self._all_slots

    def allocatable_of(self, resource: str) -> Ints:
        return self.allocatable.get(resource, self._nothing)

    def trait(self, key: Hashable, read: Callable[[Node], _Value | None]) -> Trait[_Value]:
        """The column for `key`, built on first use and kept current from then on."""
        known = self._traits.get(key)
        # Values of departed nodes pile up in a column such as the taints.
        if known is None or len(known[0].values) > 2 * self.capacity:
            by_slot = {slot: read(node) for slot, node in enumerate(self.records) if node}
            known = self._traits[key] = Trait(self.capacity, by_slot), read
            if len(self._traits) > MAX_TRAITS:
                self._traits.popitem(last=False)
        self._traits.move_to_end(key)
        return known[0]

    def label(self, key: str) -> Trait[str]:
        return self._labels.column(key)

    def mask_of(self, slots: Slots) -> Mask:
        """An entry for every slot, True for these."""
        marked = np.zeros(self.capacity, dtype=np.bool_)
        marked[slots] = True
        return marked

    def has_label(self, key: str) -> bool:
        return key in self._labels

    def selected(self, selector: Selector) -> Slots:
        return self._labels.selected(selector, self.present)

    def remembered(self, key: Hashable, compute: Callable[[], _Answer]) -> _Answer:
        """An answer that depends on the nodes alone, and not on their images or on our annotations."""
        answer: _Answer | None = self._remembered.get(key)
        if answer is None:
            answer = self._remembered[key] = compute()
        return answer

    def cordoned(self, slots: Slots) -> Mask:
        return self.trait("cordoned", lambda node: node.unschedulable or None).has_value(slots)

    def domain_sizes(self, key: str) -> Ints:
        """How many nodes of the pool have each of the label's codes."""
        label, known = self.label(key), self._domain_sizes.get(key)
        if known is None or known[0] is not label:
            if len(self._domain_sizes) > MAX_TRAITS:
                self._domain_sizes.clear()
            known = self._domain_sizes[key] = (
                label,
                np.bincount(label.codes[self.all_slots()], None, len(label.values)),
            )
        return known[1]

    def claim(self, name: str) -> int:
        """The slot for a name. Pods can arrive before their node, so the node need not be known."""
        if name not in self._slots:
            if not self._free_slots:
                self._grow()
            self._slots[name] = slot = self._free_slots.pop()
            self.names[slot] = name
            self.layout += 1
        return self._slots[name]

    def release(self, slot: int) -> None:
        del self._slots[self.names[slot]]
        self.names[slot] = ""
        self._free_slots.append(slot)
        self.layout += 1

    def write(self, slot: int, node: Node | None) -> None:
        old, self.records[slot] = self.records[slot], node
        self.present[slot] = node is not None
        self.in_pool[slot] = node is not None and matches(self.pool, node.labels)
        for resource in node.allocatable if node else ():
            if resource not in self.allocatable:
                self.allocatable[resource] = zeros(self.capacity)
            self._listing[resource] = self._listing.get(resource, 0) + 1
        for resource in old.allocatable if old else ():
            self.allocatable[resource][slot] = 0
            self._listing[resource] -= 1
            if not self._listing[resource]:
                del self.allocatable[resource], self._listing[resource]
        for resource, amount in node.allocatable.items() if node else ():
            self.allocatable[resource][slot] = amount
        if not (old and node and _lasting(old) == _lasting(node)):
            self.writes += 1
            self._all_slots = None
            self._domain_sizes.clear()
            self._remembered.clear()
            self._labels.remove(slot, old.labels if old else {})
            self._labels.add(slot, node.labels if node else {})
        if self.shared_gpus and (old.cards if old else ()) != (node.cards if node else ()):
            self.cards.write(slot, node.cards if node else ())
        self._index_records(self.names[slot], node)
        self._count_images(old.images if old else {}, node.images if node else {})
        for trait, read in self._traits.values():
            trait.set(slot, read(node) if node else None)

    @property
    def version(self) -> tuple[int, int]:
        """A slot claimed for a node that we have yet to see grows the columns without a write."""
        return self.writes, self.capacity

    def _index_records(self, name: str, node: Node | None) -> None:
        self.reservations.pop(name, None)
        self.departures.pop(name, None)
        self.held_room.pop(name, None)
        if node and node.held_room:
            self.held_room[name] = node.held_room
        if node and node.reservations:
            self.reservations[name] = node.reservations
        if node and node.departures:
            self.departures[name] = node.departures

    def _count_images(self, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        self.image_holders.update(new.keys() - old.keys())
        for image in old.keys() - new.keys():
            self.image_holders[image] -= 1
            if not self.image_holders[image]:
                del self.image_holders[image]

    def _grow(self) -> None:
        old_size = self.capacity
        size = old_size + max(16, old_size // 4)
        self._free_slots.extend(range(size - 1, old_size - 1, -1))
        self.records += [None] * (size - old_size)
        self.names += [""] * (size - old_size)
        self.present, self.in_pool = grown(self.present, size), grown(self.in_pool, size)
        self._nothing = zeros(size)
        self.cards.grow(size)
        self.allocatable = {resource: grown(column, size) for resource, column in self.allocatable.items()}
        self._labels.grow(size)
        self._remembered.clear()
        for trait, _ in self._traits.values():
            trait.codes = grown(trait.codes, size)


def _lasting(node: Node) -> Node:
    """Without what changes all the time in a large cluster, and on which nothing that is cached depends."""
    return replace(node, images={}, reservations=(), departures=(), held_room=None)
