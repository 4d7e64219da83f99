"""The parts of a Node that placement depends on."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from extender.model.dra.inventory import Inventory
from extender.model.dra.pod_claims import with_dra_cards, without_dra
from extender.model.errors import InvalidInput
from extender.model.gpu.shared_cards import SharedCard, read_pair_scores, read_shared_cards
from extender.model.gpu.shares import CARDS
from extender.model.node_annotations.departures import DEPARTURES, Departure
from extender.model.node_annotations.held_room import HELD_ROOM, HeldRoom
from extender.model.node_annotations.reservations import ARRIVALS, RESERVATIONS, Reservation
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import MAX_AMOUNT, amount_of
from extender.model.parsing.stand_ins import cause_of
from extender.model.pod.demand import Amounts
from extender.model.selectors import Labels
from extender.model.taints import Taint, read_taints


@dataclass(frozen=True, slots=True)
class Node:
    """Holds nothing that a heartbeat changes, so equal records mean that there is nothing to do."""

    name: str
    labels: Labels
    allocatable: Amounts
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = field(default_factory=dict)  # size in bytes, under each name
    cards: tuple[SharedCard, ...] = ()
    pair_scores: Mapping[frozenset[str], int] = field(default_factory=dict)
    reservations: tuple[Reservation, ...] = ()
    departures: tuple[Departure, ...] = ()
    held_room: HeldRoom | None = None
    declared_features: frozenset[str] = frozenset()
    set_aside: bool = False  # we could not take the real node in, so it gets no pod
    devices: Inventory | None = None  # what DRA drivers publish for it

    def with_devices(self, devices: Inventory | None) -> "Node":
        """Their cards count among its resources, under the names that a device plugin would give them."""
        if devices is self.devices:
            return self
        cards = devices.cards_with(range(len(devices.devices))) if devices else {}
        allocatable = with_dra_cards(self.allocatable, cards)
        # A node that has moved from HAMi to DRA may still carry its old annotation.
        has_moved = cards and not without_dra(allocatable, CARDS)
        return replace(self, devices=devices, allocatable=allocatable, cards=() if has_moved else self.cards)


def read_node(raw: Json) -> Node:
    metadata, spec, status = raw.get("metadata", {}), raw.get("spec", {}), raw.get("status", {})
    if not metadata.get("name"):
        raise InvalidInput("a Node has no metadata.name")
    allocatable = {}
    for resource, quantity in (status.get("allocatable") or status.get("capacity", {})).items():
        # One unreadable resource must not hide the node's others.
        with contextlib.suppress(InvalidInput):
            allocatable[resource] = amount_of(resource, quantity)
    annotations = metadata.get("annotations", {})
    node = Node(
        cards=read_shared_cards(annotations),
        pair_scores=read_pair_scores(annotations),
        reservations=RESERVATIONS.read(annotations) + ARRIVALS.read(annotations),
        departures=DEPARTURES.read(annotations),
        held_room=next(iter(HELD_ROOM.read(annotations)), None),
        name=sys.intern(metadata["name"]),
        labels={sys.intern(key): sys.intern(value) for key, value in metadata.get("labels", {}).items()},
        allocatable=allocatable,
        taints=read_taints(spec),
        declared_features=frozenset(map(sys.intern, status.get("declaredFeatures", ()))),
        unschedulable=spec.get("unschedulable", False),
        set_aside=cause_of(metadata) is not None,
        images={
            sys.intern(name): min(max(image.get("sizeBytes", 0), 0), MAX_AMOUNT)
            for image in status.get("images", ())
            for name in image.get("names") or ()
        },
    )
    limits.NODE_LABELS.check(len(node.labels))
    limits.NODE_RESOURCES.check(len(node.allocatable))
    limits.NODE_TAINTS.check(len(node.taints))
    limits.NODE_IMAGES.check(len(node.images))
    return node
