"""How many GPUs, of which model, a pod takes on its node."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from extender.cluster.devices.claim_index import ClaimIndex, FoundClaim
from extender.cluster.devices.resolver import Resolver
from extender.cluster.indexes.traits import Trait
from extender.cluster.nodes import MAX_TRAITS, NodeTable
from extender.cluster.teams.membership import Models
from extender.model.dra.allocator import allocate
from extender.model.dra.claims import ClaimSpec
from extender.model.dra.device_parts import parts_allocated, parts_between
from extender.model.dra.inventory import Inventory
from extender.model.dra.needs import ClaimKey
from extender.model.dra.pod_claims import EXTENDED_RESOURCES, without_dra
from extender.model.dra.selectors import Unevaluated
from extender.model.gpu.card_labels import card_labels
from extender.model.gpu.cuts import part_of_card
from extender.model.gpu.parts import CARD, part_of_shares
from extender.model.gpu.shares import CARDS
from extender.model.gpu.sources import card_of
from extender.model.gpu.vendors import vendor_of
from extender.model.nodes import Node
from extender.model.pod.record import Pod
from extender.model.policy import GpuSettings


class Unit(NamedTuple):
    """What a pod gets on one node when it requests one of a resource."""

    models: Models
    part: int


class Meter:
    def __init__(self, nodes: NodeTable, index: ClaimIndex, resolver: Resolver, gpu: GpuSettings) -> None:
        self.gpu = gpu
        self._nodes = nodes
        self._index = index
        self._resolver = resolver
        self._units: dict[str, Trait[Unit]] = {}
        self._units_version: object = None

    def units(self, resource: str) -> Trait[Unit]:
        # Looking up a trait costs more than all the rest of counting a pod.
        if self._units_version != self._nodes.version or len(self._units) > MAX_TRAITS:
            self._units_version, self._units = self._nodes.version, {}
        if resource not in self._units:
            self._units[resource] = self._find_units(resource)
        return self._units[resource]

    def _find_units(self, resource: str) -> Trait[Unit]:
        keys = card_labels(resource, self.gpu)

        def read(node: Node) -> Unit:
            card = card_of(node, resource, keys, self._nodes.shared_gpus)
            is_listed = without_dra(node.allocatable, resource) or not node.devices
            return Unit(card.models, part_of_card(card, resource, node.labels) if is_listed else CARD)

        return self._nodes.trait((Unit, keys, resource), read)

    def taken_by(self, pod: Pod, is_new: Callable[[ClaimKey], bool]) -> list[tuple[Models, int]]:
        """`is_new` is asked about each claim that pods could share, and is true if it has yet to count."""
        slot = self._nodes.slot_of(pod.node)
        if not (self._nodes.in_pool[slot] and (node := self._nodes.records[slot])):
            return []
        parts, served = self._claimed(pod, node, node.devices, is_new) if node.devices else ({}, [])
        taken = [(self._unit(resource, slot).models, part) for resource, part in parts.items()]
        for resource in pod.demand:
            is_gpu = "/" in resource and vendor_of(resource, self.gpu.resources)
            if is_gpu and resource not in served and (count := without_dra(pod.demand, resource)) > 0:
                models, part = self._unit(resource, slot)
                if resource == CARDS and pod.shares and self._nodes.cards.shared[slot]:
                    taken.append((models, part_of_shares(pod.shares, node.cards)))
                else:
                    taken.append((models, count * part))
        return taken

    def _unit(self, resource: str, slot: int) -> Unit:
        return self.units(resource).at(slot) or Unit((), CARD)

    def _claimed(
        self, pod: Pod, node: Node, inventory: Inventory, is_new: Callable[[ClaimKey], bool]
    ) -> tuple[Counter[str], list[str]]:
        """By resource; and those of its plain requests that are among this, because DRA serves them."""
        parts, specs = Counter[str](), []
        served = [r for r in self._index.extended_requests(pod) if not without_dra(node.allocatable, r.name)]
        unallocated = served
        for entry, key, claim in self._index.entries_of(pod):
            if entry.is_named and not is_new(key):
                continue
            if claim and claim.is_allocated:
                parts += parts_allocated(inventory, claim.devices)
                unallocated = [] if entry.name == EXTENDED_RESOURCES else unallocated
            elif entry.name != EXTENDED_RESOURCES:
                specs.append(self._index.with_spec(FoundClaim(entry, key, claim)).spec)
        if unallocated:
            specs.append(ClaimSpec(tuple((each,) for each in unallocated)))
        if known := tuple(each for each in specs if each and not self._resolver.is_too_costly(each)):
            # Until our watch shows which devices it got, those that it would get on the empty node.
            with suppress(Unevaluated):
                view = self._resolver.view_for(known, node.name)
                if view and (after := allocate(view, inventory.idle, known).use):
                    parts += parts_between(inventory, inventory.idle, after)
        return parts, [each.name for each in served]
