"""Running totals per node for a set of placed pods: what they request, and how many a query finds."""

from collections import OrderedDict
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from extender.cluster.arrays import Ints, grown, zeros
from extender.cluster.index import Anchor, LabelIndex, PodQuery, anchors_of
from extender.cluster.nodes import NodeTable
from extender.cluster.terms import TermIndex
from extender.model.pod_shapes import PodShape
from extender.model.pods import Pod
from extender.model.shared_cards import MAX_CARDS

MAX_TALLIES = 512
_PRINT_WEIGHTS = np.random.default_rng(0).integers(2**62, size=(3, MAX_CARDS))


class _Tally(NamedTuple):
    counts: Ints
    anchors: list[Anchor]


class Ledger:
    def __init__(self, nodes: NodeTable) -> None:
        self.size = 0
        self.index = LabelIndex()
        self.terms = TermIndex()
        self.namespaces: dict[str, int] = {}  # how many pods each has
        self.priorities: dict[int, int] = {}
        self.shapes: dict[PodShape, int] = {}
        self.card_use: Ints = np.zeros_like(nodes.cards.limits)
        self.card_prints = zeros(nodes.capacity)  # per slot, a hash of `card_use` that adds up across ledgers
        self._nodes = nodes
        self._on_slot: dict[int, dict[str, Pod]] = {}
        self._requested: dict[str, Ints] = {}
        self._tallies: OrderedDict[PodQuery, _Tally] = OrderedDict()
        self._tallies_at: dict[Anchor, dict[PodQuery, Ints]] = {}
        self._nothing = zeros(nodes.capacity)

    def pods_on(self, slot: int) -> Collection[Pod]:
        return self._on_slot[slot].values() if slot in self._on_slot else ()

    def has(self, pod: Pod) -> bool:
        return pod.uid in self._on_slot.get(self._nodes.slot_of(pod.node), ())

    def requested(self, resource: str) -> Ints:
        return self._requested.get(resource, self._nothing)

    def count(self, query: PodQuery) -> Ints:
        """Per slot. Counted on first use and kept current from then on."""
        tally = self._tallies.get(query)
        if tally is None:
            return self._start_tally(query)
        self._tallies.move_to_end(query)
        return tally.counts

    def add(self, pod: Pod) -> None:
        slot, anchors = self._nodes.slot_of(pod.node), anchors_of(pod)
        self._on_slot.setdefault(slot, {})[pod.uid] = pod
        self.index.add(pod, anchors)
        self._charge(pod, slot, anchors, 1)

    def remove(self, pod: Pod) -> None:
        slot, anchors = self._nodes.slot_of(pod.node), anchors_of(pod)
        del self._on_slot[slot][pod.uid]
        if not self._on_slot[slot]:
            del self._on_slot[slot]
        self.index.remove(pod, anchors)
        self._charge(pod, slot, anchors, -1)

    def follow_growth(self) -> None:
        size = self._nodes.capacity
        if self.card_use.shape != (shape := self._nodes.cards.limits.shape):
            self.card_use = np.pad(
                self.card_use, [(0, new - old) for old, new in zip(self.card_use.shape, shape, strict=True)]
            )
            self.card_prints = grown(self.card_prints, size)
        if size != len(self._nothing):
            self._nothing = zeros(size)
            self._requested = {resource: grown(column, size) for resource, column in self._requested.items()}
            self._tallies.clear()
            self._tallies_at.clear()

    def recount_cards(self, slot: int) -> None:
        """After the node has registered other cards, or the same in another order."""
        self.follow_growth()
        self.card_use[:, slot], self.card_prints[slot] = 0, 0
        for pod in self.pods_on(slot):
            self._charge_cards(pod, slot, 1)

    def _charge_cards(self, pod: Pod, slot: int, sign: int) -> None:
        if pod.shares and (positions := self._nodes.cards.positions.get(slot)):
            row = self.card_use[:, slot]
            for card, *use in pod.shares.uses:
                if card in positions:
                    row[:, positions[card]] += [sign * amount for amount in use]
            self.card_prints[slot] = (row * _PRINT_WEIGHTS[:, : row.shape[1]]).sum()

    def _charge(self, pod: Pod, slot: int, anchors: list[Anchor], sign: int) -> None:
        self.size += sign
        _count(self.namespaces, pod.namespace, sign)
        _count(self.priorities, pod.priority, sign)
        if pod.shape:
            _count(self.shapes, pod.shape, sign)
        self._charge_cards(pod, slot, sign)
        for term in pod.footprint.terms:
            self.terms.charge(term, slot, sign)
        for resource, amount in pod.demand.items():
            if not amount:
                continue
            column = self._requested.get(resource)
            if column is None:
                # Callers can invent resource names, so columns that have emptied must not pile up.
                self._requested = {name: used for name, used in self._requested.items() if used.any()}
                column = self._requested[resource] = zeros(len(self._nothing))
            column[slot] += sign * amount
        for anchor in filter(self._tallies_at.__contains__, anchors):
            for query, counts in self._tallies_at[anchor].items():
                if query.finds(pod):
                    counts[slot] += sign

    def _start_tally(self, query: PodQuery) -> Ints:
        slots = self._nodes.slots_of([pod.node for pod in self.index.find(query)])
        counts = np.bincount(slots, minlength=len(self._nothing)).astype(np.int64)
        self._tallies[query] = tally = _Tally(counts, self.index.narrowest_anchors(query))
        for anchor in tally.anchors:
            self._tallies_at.setdefault(anchor, {})[query] = counts
        if len(self._tallies) > MAX_TALLIES:
            oldest, dropped = self._tallies.popitem(last=False)
            for anchor in dropped.anchors:
                del self._tallies_at[anchor][oldest]
                if not self._tallies_at[anchor]:
                    del self._tallies_at[anchor]
        return counts


def _count(counts: dict[Any, int], key: Any, sign: int) -> None:
    counts[key] = counts.get(key, 0) + sign
    if not counts[key]:
        del counts[key]


class Absence:
    """Takes pods out of a ledger for the length of a `with` block. Blocks may nest and overlap."""

    def __init__(self, ledger: Ledger, pods: list[Pod]) -> None:
        self._ledger = ledger
        self._pods = pods
        self._absent: set[Pod] = set()

    def __enter__(self) -> Self:
        for pod in self._pods:
            self.take_out(pod)
        return self

    def __exit__(self, *_: object) -> None:
        for pod in self._pods:
            self.put_back(pod)

    def take_out(self, pod: Pod) -> None:
        if self._ledger.has(pod):
            self._ledger.remove(pod)
            self._absent.add(pod)

    def put_back(self, pod: Pod) -> None:
        if pod in self._absent:
            self._absent.remove(pod)
            self._ledger.add(pod)
