"""Which of each node's devices are taken.

It is worked out afresh for a node whenever something there has changed, so it cannot drift: first the
allocations that claims show, and then a first fit for each placed pod whose claims show none yet.
The ledgers' totals are then corrected to match, since pods that share a card would count it twice.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.cluster.arrays import Ints, grown, zeros
from extender.cluster.devices.claim_index import ClaimIndex
from extender.cluster.devices.pools import Pools
from extender.cluster.devices.resolver import Resolver
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.nodes import NodeTable
from extender.model.dra.allocator import Specs, allocate, attributes_of, candidates
from extender.model.dra.capacity import in_order_of
from extender.model.dra.claims import ClaimSpec, ResourceClaim
from extender.model.dra.inventory import Inventory, Use, View
from extender.model.dra.needs import ClaimKey
from extender.model.dra.pod_claims import EXTENDED_RESOURCES, by_dra, without_dra
from extender.model.dra.selectors import Unevaluated
from extender.model.dra.slices import shared
from extender.model.nodes import Node
from extender.model.pod.record import Pod


class NodeUse(NamedTuple):
    use: Use
    in_doubt: bool = False  # a pod there has a claim that we cannot evaluate
    assumed: frozenset[ClaimKey] = frozenset()  # claims that pods may share, and that we have fitted
    is_predicted: bool = False  # in part, so that it depends on templates and classes


class DeviceUse:
    def __init__(
        self,
        nodes: NodeTable,
        pools: Pools,
        index: ClaimIndex,
        resolver: Resolver,
        ledgers: tuple[Ledger, Ledger],
        has_left: Callable[[str], bool],
    ) -> None:
        """`ledgers` are the assumed and the expected one. `has_left` is true of a pod that is hidden."""
        self._nodes = nodes
        self._pools = pools
        self._index = index
        self._resolver = resolver
        self._ledgers = ledgers
        self._has_left = has_left
        self._unsettled: set[int] = set()
        # Each of these is without the expected pods, and with them.
        self._by_slot: dict[int, tuple[NodeUse, ...]] = {}
        self._prints = [zeros(0), zeros(0)]
        self._assumed_on: dict[ClaimKey, int] = {}
        for ledger in ledgers:
            ledger.follow_devices(self._unsettled, self.settle)

    def on(self, slot: int, counts_expected: bool = False) -> NodeUse:
        self.settle()
        return self._by_slot[slot][counts_expected] if slot in self._by_slot else NodeUse(())

    def prints(self, counts_expected: bool) -> Ints:
        """Per slot, a hash of what `on` returns."""
        self.settle()
        return self._grown_prints()[counts_expected]

    def slot_assumed_for(self, key: ClaimKey) -> int | None:
        """Where a pod has been placed that names this claim, which is not allocated yet."""
        self.settle()
        return self._assumed_on.get(key)

    def predicted_slots(self) -> list[int]:
        self.settle()
        return [slot for slot, states in self._by_slot.items() if states[-1].is_predicted]

    def unsettle(self, nodes: Iterable[str]) -> None:
        self._unsettled.update(map(self._nodes.slot_of, nodes))

    def unsettle_for(self, uid: str) -> None:
        """A claim can outlast its pod for a moment, so hiding even a pod that is gone matters."""
        for key in self._index.used_by.get(uid, ()):
            if claim := self._index.get(key):
                self.unsettle(self._pools.nodes_with(each[:3] for each in claim.devices))

    def settle(self) -> None:
        while self._unsettled:
            self._settle(self._unsettled.pop())

    def _grown_prints(self) -> list[Ints]:
        if len(self._prints[0]) != self._nodes.capacity:
            self._prints = [grown(each, self._nodes.capacity) for each in self._prints]
        return self._prints

    def _settle(self, slot: int) -> None:
        node, prints = self._nodes.records[slot], self._grown_prints()
        for key in self._by_slot.pop(slot)[0].assumed if slot in self._by_slot else ():
            if self._assumed_on.get(key) == slot:
                del self._assumed_on[key]
        if not (node and (inventory := node.devices)):
            for ledger, column in zip(self._ledgers, prints, strict=True):
                ledger.correct(slot, {})
                column[slot] = 0
            return
        states, state, counted = [], NodeUse(self._allocated(inventory)), Counter[str]()
        resources = {card.resource for card in inventory.cards}
        served = resources | self._index.served.keys()
        for ledger, column in zip(self._ledgers, prints, strict=True):
            correction = Counter[str]()
            for pod in ledger.pods_on(slot):
                if pod.resource_claims or not served.isdisjoint(pod.demand):
                    state = self._with_pod(state, node, inventory, pod)
                    correction.subtract(_counted_as_dra(node, pod, resources))
            cards = inventory.cards_in(state.use)
            for resource in resources:
                more = cards.get(resource, 0) - counted[resource]
                correction.update({resource: more, by_dra(resource): more})
                counted[resource] += more
            ledger.correct(slot, correction)
            states.append(shared(state))
            column[slot] = hash(state[:2])
        self._by_slot[slot] = tuple(states)
        self._assumed_on.update(dict.fromkeys(states[0].assumed, slot))

    def _holds_devices(self, claim: ResourceClaim | None) -> bool:
        return bool(
            claim and claim.is_allocated and not (claim.users and all(map(self._has_left, claim.users)))
        )

    def _allocated(self, inventory: Inventory) -> Use:
        use = list(inventory.idle)
        for key, position in inventory.positions.items():
            device = inventory.devices[position]
            for claim in map(self._index.get, self._index.on_device.get(key, ())):
                for each in claim.devices if claim and self._holds_devices(claim) else ():
                    if each[:3] != key:
                        continue
                    charge: Iterable[int | None] = (capacity.value for capacity in device.capacities)
                    if each.share is not None:
                        charge = in_order_of(device.capacities, each.share)
                    before = use[position] or (0,) * len(device.capacities)
                    use[position] = tuple(n + (more or 0) for n, more in zip(before, charge, strict=True))
        return tuple(use)

    def _with_pod(self, state: NodeUse, node: Node, inventory: Inventory, pod: Pod) -> NodeUse:
        specs, has_extended = [], False
        for found in self._index.claims_of(pod):
            has_extended |= found.entry.name == EXTENDED_RESOURCES
            if self._holds_devices(found.claim) or found.key in state.assumed:
                continue
            if not found.spec or self._resolver.is_too_costly(found.spec):
                state = state._replace(in_doubt=True, is_predicted=True)
                continue
            specs.append(found.spec)
            if found.entry.is_named:
                state = state._replace(assumed=state.assumed | {found.key})
        if not has_extended:
            served = [
                r for r in self._index.extended_requests(pod) if not without_dra(node.allocatable, r.name)
            ]
            specs += [ClaimSpec(tuple((each,) for each in served))] if served else []
            if not (specs or pod.resource_claims):
                return state._replace(use=_with_any_cards(state.use, node, inventory, pod), is_predicted=True)
        if not specs:
            return state
        try:
            return state._replace(
                use=self._with_claims(state.use, inventory, tuple(specs)), is_predicted=True
            )
        except Unevaluated:
            return state._replace(in_doubt=True, is_predicted=True)

    def _with_claims(self, use: Use, inventory: Inventory, specs: Specs) -> Use:
        """A pod that does not fit yet, as while its victims leave, takes all that it could use meanwhile."""
        view = View(inventory, attributes_of(specs, self._pools.attribute_names))
        if unknown := (allocation := allocate(view, use, specs)).unknown:
            raise Unevaluated(unknown)
        if allocation.use is not None:
            return allocation.use
        requests = (each for spec in specs for each in spec.alternatives if not each.admin_access)
        return inventory.filled(use, {each.position for r in requests for each in candidates(view, r)})


def _with_any_cards(use: Use, node: Node, inventory: Inventory, pod: Pod) -> Use:
    """For room that is kept by amount alone, as for the replacement of a pod that has gone."""
    for resource, count in pod.demand.items():
        if by_dra(resource) in node.allocatable and not without_dra(node.allocatable, resource):
            idle = [card for card in inventory.idle_cards(use) if card.resource == resource]
            use = inventory.filled(use, {position for card in idle[:count] for position in card.devices})
    return use


def _counted_as_dra(node: Node, pod: Pod, resources: set[str]) -> dict[str, int]:
    """The part of the pod's demand that the node's own count of its cards replaces."""
    counted = {}
    for resource in resources:
        counted[by_dra(resource)] = claimed = pod.demand.get(by_dra(resource), 0)
        counted[resource] = (
            claimed if without_dra(node.allocatable, resource) else pod.demand.get(resource, 0)
        )
    return counted
