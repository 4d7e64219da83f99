"""Which of each node's devices are taken.

It is worked out afresh for a node whenever something there has changed, so it cannot drift: first the
allocations that claims show, and then a first fit for each placed pod whose claims show none yet.
The ledgers' totals are then corrected to match, since pods that share a card would count it twice.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.cluster.arrays import Ints, grown, zeros
from extender.cluster.devices.claim_index import ClaimIndex, FoundClaim
from extender.cluster.devices.pools import Pools
from extender.cluster.devices.resolver import Resolver
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.nodes import NodeTable
from extender.model.dra.allocator import Specs, allocate, candidates
from extender.model.dra.capacity import in_order_of
from extender.model.dra.claims import ClaimSpec, ResourceClaim
from extender.model.dra.inventory import Inventory, Use
from extender.model.dra.needs import ClaimKey
from extender.model.dra.pod_claims import EXTENDED_RESOURCES, by_dra, without_dra
from extender.model.dra.selectors import Unevaluated
from extender.model.dra.slices import shared
from extender.model.nodes import Node
from extender.model.pod.demand import Amounts
from extender.model.pod.record import Pod


class NodeUse(NamedTuple):
    use: Use
    in_doubt: bool = False  # a pod there has a claim that we cannot evaluate
    assumed: frozenset[ClaimKey] = frozenset()  # claims that pods may share, and that we have fitted
    is_predicted: bool = False  # in part, so that it depends on templates and classes
    is_short: bool = False  # a pod there has claims that do not fit yet


_UNUSED = NodeUse(())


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
        self.version = 0  # rises whenever a node has been worked out again
        # Each of these is without the expected pods, and with them.
        self._unsettled = set[int](), set[int]()
        self._states = dict[int, NodeUse](), dict[int, NodeUse]()
        self._prints = [zeros(0), zeros(0)]
        self._assumed_on: dict[ClaimKey, int] = {}
        for ledger, unsettled in zip(ledgers, self._unsettled, strict=True):
            ledger.follow_devices(unsettled, self.settle)

    def on(self, slot: int, counts_expected: bool = False) -> NodeUse:
        self.settle()
        return self._states[counts_expected].get(slot, _UNUSED)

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
        return [slot for slot, state in self._states[1].items() if state.is_predicted]

    def unsettle(self, nodes: Iterable[str]) -> None:
        self._unsettled[0].update(map(self._nodes.slot_of, nodes))

    def unsettle_for(self, uid: str) -> None:
        """A claim can outlast its pod for a moment, so hiding even a pod that is gone matters."""
        for key in self._index.used_by.get(uid, ()):
            if claim := self._index.get(key):
                self.unsettle(self._pools.nodes_with(each[:3] for each in claim.devices))

    def settle(self) -> None:
        assumed, expected = self._unsettled
        while assumed:
            self._settle_assumed(slot := assumed.pop())
            expected.add(slot)
        while expected:
            self._settle_expected(expected.pop())

    def _settle_assumed(self, slot: int) -> None:
        for key in self._states[0].get(slot, _UNUSED).assumed:
            if self._assumed_on.get(key) == slot:
                del self._assumed_on[key]
        node = self._nodes.records[slot]
        start = NodeUse(self._allocated(node.devices)) if node and node.devices else _UNUSED
        state = self._add_pods(False, slot, start, {})
        self._assumed_on.update(dict.fromkeys(state.assumed, slot))

    def _settle_expected(self, slot: int) -> None:
        node, start = self._nodes.records[slot], self._states[0].get(slot, _UNUSED)
        self._add_pods(True, slot, start, node.devices.cards_in(start.use) if node and node.devices else {})

    def _add_pods(self, are_expected: bool, slot: int, state: NodeUse, counted: Amounts) -> NodeUse:
        """Those of one ledger. `counted` are the cards that the other ledger shows already."""
        node, ledger = self._nodes.records[slot], self._ledgers[are_expected]
        correction: Amounts = {}
        if node and (inventory := node.devices):
            pods, served = ledger.pods_on(slot), self._index.served.keys() | inventory.resources
            for pod in pods:
                if pod.resource_claims or not served.isdisjoint(pod.demand):
                    state = self._with_pod(state, node, inventory, pod)
            cards = inventory.cards_in(state.use)
            for resource in inventory.resources:
                in_use = cards.get(resource, 0) - counted.get(resource, 0)
                # Where no device plugin lists the resource, plain requests are for DRA's cards too.
                replaced = by_dra(resource) if without_dra(node.allocatable, resource) else resource
                correction[resource] = in_use - sum(pod.demand.get(replaced, 0) for pod in pods)
                correction[by_dra(resource)] = in_use - sum(
                    pod.demand.get(by_dra(resource), 0) for pod in pods
                )
        ledger.correct(slot, correction)
        self._states[are_expected][slot] = shared(state)
        self._grown_prints()[are_expected][slot] = hash(state[:2])
        self.version += 1
        return state

    def _grown_prints(self) -> list[Ints]:
        if len(self._prints[0]) != self._nodes.capacity:
            self._prints = [grown(each, self._nodes.capacity) for each in self._prints]
        return self._prints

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
        for entry, key, claim in self._index.entries_of(pod):
            has_extended |= entry.name == EXTENDED_RESOURCES
            if self._holds_devices(claim) or key in state.assumed:
                continue
            found = self._index.with_spec(FoundClaim(entry, key, claim))
            if not found.spec or self._resolver.is_too_costly(found.spec):
                state = state._replace(in_doubt=True, is_predicted=True)
                continue
            specs.append(found.spec)
            if found.entry.is_named:
                state = state._replace(assumed=state.assumed | {found.key})
        if not has_extended and (self._index.serves_any(pod.demand) or not pod.resource_claims):
            served = [
                r for r in self._index.extended_requests(pod) if not without_dra(node.allocatable, r.name)
            ]
            specs += [ClaimSpec(tuple((each,) for each in served))] if served else []
            if not (specs or pod.resource_claims):
                return state._replace(use=_with_any_cards(state.use, node, inventory, pod), is_predicted=True)
        if not specs:
            return state
        try:
            return self._with_claims(state._replace(is_predicted=True), node, tuple(specs))
        except Unevaluated:
            return state._replace(in_doubt=True, is_predicted=True)

    def _with_claims(self, state: NodeUse, node: Node, specs: Specs) -> NodeUse:
        """A pod that does not fit yet, as while its victims leave, takes all that it could use meanwhile."""
        if not (view := self._resolver.view_for(specs, node.name)):
            return state
        if unknown := (allocation := allocate(view, state.use, specs)).unknown:
            raise Unevaluated(unknown)
        if allocation.use is not None:
            return state._replace(use=allocation.use)
        requests = (each for spec in specs for each in spec.alternatives if not each.admin_access)
        usable = {each.position for request in requests for each in candidates(view, request)}
        return state._replace(use=view.inventory.filled(state.use, usable), is_short=True)


def _with_any_cards(use: Use, node: Node, inventory: Inventory, pod: Pod) -> Use:
    """For room that is kept by amount alone, as for the replacement of a pod that has gone."""
    for resource, count in pod.demand.items():
        if by_dra(resource) in node.allocatable and not without_dra(node.allocatable, resource):
            idle = [card for card in inventory.idle_cards(use) if card.resource == resource]
            use = inventory.filled(use, {position for card in idle[:count] for position in card.devices})
    return use
