"""Running totals per node for a set of placed pods: what they request, and how many a query finds."""

from collections.abc import Callable, Collection

import numpy as np

from extender.cluster.arrays import Ints, grown, zeros
from extender.cluster.indexes.pod_index import PodIndex
from extender.cluster.indexes.terms import TermIndex
from extender.cluster.indexes.totals import Totals
from extender.cluster.nodes import NodeTable
from extender.cluster.pods import PodQuery, PodTable
from extender.model.gpu.shared_cards import MAX_CARDS
from extender.model.pod.demand import Amounts
from extender.model.pod.record import Pod

# A node's fingerprint is the sum of its card use times these, so two ledgers' fingerprints can be added.
_PRINT_WEIGHTS = np.random.default_rng(0).integers(2**62, size=(3, MAX_CARDS))


class BrokenInvariant(BaseException):
    """The totals can no longer be trusted. Not an Exception, so that no guard around one pod hides it."""


class Ledger:
    def __init__(self, nodes: NodeTable) -> None:
        self.size = 0
        self.pods = PodTable()
        self.index = PodIndex()
        self.terms = TermIndex()
        self.card_use: Ints = np.zeros_like(nodes.cards.limits)
        self.card_prints = zeros(nodes.capacity)  # per slot, a fingerprint of `card_use`
        self._nodes = nodes
        self._on_slot: dict[int, dict[str, Pod]] = {}
        self._requested = Totals(nodes.capacity)
        self._by_priority: dict[int, Totals] = {}
        self._corrections: dict[int, Amounts] = {}
        self._changed: set[int] = set()
        self._unsettled: set[int] = set()
        self._settle: Callable[[], None] = lambda: None

    def follow_devices(self, unsettled: set[int], settle: Callable[[], None]) -> None:
        """Slots with DRA devices are put in that set when a pod comes or goes, and settled before a read."""
        self._unsettled, self._settle = unsettled, settle

    def changed_slots(self) -> set[int]:
        """Where the GPUs in use may have changed. Its one reader takes out those that it has looked at."""
        if self._unsettled:
            self._settle()
        return self._changed

    def touch(self, slot: int) -> None:
        self._changed.add(slot)

    def touch_all(self) -> None:
        self._changed.update(self._on_slot)

    def correct(self, slot: int, amounts: Amounts) -> None:
        """Adds these to the slot's totals, in place of the last correction."""
        self._changed.add(slot)
        self._requested.charge(slot, self._corrections.pop(slot, {}), -1)
        if any(amounts.values()):
            self._requested.charge(slot, amounts, 1)
            self._corrections[slot] = amounts

    def pods_on(self, slot: int) -> Collection[Pod]:
        return self._on_slot[slot].values() if slot in self._on_slot else ()

    def requested(self, resource: str) -> Ints:
        if self._unsettled:
            self._settle()
        return self._requested.of(resource)

    def has_any(self, resource: str) -> bool:
        return resource in self._requested

    def requested_below(self, priority: int, resource: str) -> Ints:
        """By the pods of lower priority: the most that preemption could free."""
        lower = (totals.of(resource) for other, totals in self._by_priority.items() if other < priority)
        return sum(lower, start=zeros(self._nodes.capacity))

    def count(self, query: PodQuery) -> Ints:
        return self.pods.count(query, self._nodes.capacity)

    def add(self, pod: Pod) -> None:
        if self.pods.get(pod.uid):
            raise BrokenInvariant(f"{pod.full_name} would count twice")
        slot = self._nodes.slot_of(pod.node)
        self._on_slot.setdefault(slot, {})[pod.uid] = pod
        self.pods.add(pod, slot)
        self.index.add(pod)
        self._charge(pod, slot, 1)

    def remove(self, pod: Pod) -> None:
        if self.pods.get(pod.uid) is not pod:
            raise BrokenInvariant(f"{pod.full_name} does not count, and so cannot be removed")
        slot = self._nodes.slot_of(pod.node)
        del self._on_slot[slot][pod.uid]
        if not self._on_slot[slot]:
            del self._on_slot[slot]
        self.pods.remove(pod, slot)
        self.index.remove(pod)
        self._charge(pod, slot, -1)

    def follow_growth(self) -> None:
        if self.card_use.shape != (shape := self._nodes.cards.limits.shape):
            padding = [(0, new - old) for old, new in zip(self.card_use.shape, shape, strict=True)]
            self.card_use = np.pad(self.card_use, padding)
        if (size := self._nodes.capacity) != len(self.card_prints):
            self.card_prints = grown(self.card_prints, size)
            for totals in (self._requested, *self._by_priority.values()):
                totals.grow(size)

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

    def _charge(self, pod: Pod, slot: int, sign: int) -> None:
        self.size += sign
        self._charge_cards(pod, slot, sign)
        if pod.gpu_request or pod.resource_claims:
            self._changed.add(slot)
        if (node := self._nodes.records[slot]) and node.devices:
            self._unsettled.add(slot)
        for term in pod.footprint.terms:
            self.terms.charge(term, slot, sign)
        self._requested.charge(slot, pod.demand, sign)
        if (peers := self._by_priority.get(pod.priority)) is None:
            peers = self._by_priority[pod.priority] = Totals(self._nodes.capacity)
        peers.charge(slot, pod.demand, sign)
        if not peers:
            del self._by_priority[pod.priority]
