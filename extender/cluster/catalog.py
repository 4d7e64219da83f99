"""The objects that rules look up by name. Unlike nodes and pods, they need no totals."""

import copy
from collections.abc import Mapping
from typing import Generic, TypeVar

from extender.model.dra.claims import ClaimSpec, DeviceClass, ResourceClaim
from extender.model.dra.slices import Slice
from extender.model.dra.taint_rules import TAINT_RULE_VERSIONS, TaintRule
from extender.model.jobs import COSCHEDULING, VOLCANO
from extender.model.parsing.documents import Json
from extender.model.selectors import Labels
from extender.model.storage import Claim, StorageClass, Volume

_Record = TypeVar("_Record")


class Store(Generic[_Record]):
    """The objects of one kind. Those without a namespace are under the empty one.

    While its watch is failing it shows no objects, so that no rule can rely on old ones.
    """

    def __init__(self) -> None:
        self.stale = False
        self.version = 0  # rises with every change
        self._was_listed = False
        self._by_namespace: dict[str, dict[str, _Record]] = {}

    @property
    def listed(self) -> bool:
        """Unless it is, a missing object proves nothing."""
        return self._was_listed and not self.stale

    def why_unlisted(self, plural: str) -> str:
        return f"the watch of {plural} is failing" if self.stale else f"no {plural} were read"

    def absence(self, plural: str) -> str:
        """What to say of an object that is not here."""
        return "not found" if self.listed else f"was not evaluated: {self.why_unlisted(plural)}"

    def mark_listed(self) -> None:
        self._was_listed = True
        self.version += 1

    def mark_stale(self, stale: bool) -> None:
        self.stale = stale
        self.version += 1

    def get(self, name: str, namespace: str = "") -> _Record | None:
        return self.within(namespace).get(name)

    def last_known(self, name: str, namespace: str = "") -> _Record | None:
        """Even while the watch is failing, for a count that is better old than empty."""
        records = self._by_namespace.get(namespace)
        return records.get(name) if records else None

    def within(self, namespace: str = "") -> Mapping[str, _Record]:
        return {} if self.stale else self._by_namespace.get(namespace, {})

    def names(self) -> list[tuple[str, str]]:
        return [(namespace, name) for namespace, records in self._by_namespace.items() for name in records]

    def put(self, namespace: str, name: str, record: _Record) -> bool:
        records = self._by_namespace.setdefault(namespace, {})
        changed, records[name] = records.get(name) != record, record
        self.version += changed
        return changed

    def drop(self, namespace: str, name: str) -> None:
        records = self._by_namespace.get(namespace, {})
        records.pop(name, None)
        self.version += 1
        if not records:
            self._by_namespace.pop(namespace, None)

    def copy(self) -> "Store[_Record]":
        twin = copy.copy(self)
        twin._by_namespace = {namespace: dict(records) for namespace, records in self._by_namespace.items()}
        return twin


class Catalog:
    def __init__(self) -> None:
        self.namespace_labels = Store[Labels]()
        self.service_selectors = Store[Labels]()
        self.claims = Store[Claim]()
        self.volumes = Store[Volume]()
        self.storage_classes = Store[StorageClass]()
        self.attach_limits = Store[dict[str, int]]()  # by node, then driver
        self.tracks_capacity = Store[bool]()  # by driver
        self.gang_sizes = {COSCHEDULING: Store[int](), VOLCANO: Store[int]()}
        self.priority_classes = Store[Json]()
        self.runtime_classes = Store[Json]()
        self.limit_ranges = Store[Json]()
        self.device_classes = Store[DeviceClass]()
        self.resource_slices = Store[Slice]()
        self.resource_claims = Store[ResourceClaim]()
        self.claim_templates = Store[ClaimSpec]()
        self.taint_rules = {version: Store[TaintRule]() for version in TAINT_RULE_VERSIONS}

    def copy(self) -> "Catalog":
        twin = Catalog()
        stores = {name: store for name, store in vars(self).items() if isinstance(store, Store)}
        vars(twin).update({name: store.copy() for name, store in stores.items()})
        twin.gang_sizes = {group: store.copy() for group, store in self.gang_sizes.items()}
        twin.taint_rules = {version: store.copy() for version, store in self.taint_rules.items()}
        return twin
