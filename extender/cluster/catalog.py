"""The objects that rules look up by name. Unlike nodes and pods, they need no totals."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from extender.model.documents import Json
from extender.model.gangs import COSCHEDULING, VOLCANO
from extender.model.selectors import Labels
from extender.model.storage import Claim, StorageClass, Volume

_Record = TypeVar("_Record")


class Shelf(Generic[_Record]):
    """The objects of one kind. Those without a namespace are under the empty one."""

    def __init__(self) -> None:
        self.listed = False  # until then, a missing object proves nothing
        self._by_namespace: dict[str, dict[str, _Record]] = {}

    def get(self, name: str, namespace: str = "") -> _Record | None:
        return self.within(namespace).get(name)

    def within(self, namespace: str = "") -> Mapping[str, _Record]:
        return self._by_namespace.get(namespace, {})

    def names(self) -> list[tuple[str, str]]:
        return [(namespace, name) for namespace, records in self._by_namespace.items() for name in records]

    def put(self, namespace: str, name: str, record: _Record) -> bool:
        changed = self.get(name, namespace) != record
        self._by_namespace.setdefault(namespace, {})[name] = record
        return changed

    def drop(self, namespace: str, name: str) -> None:
        records = self._by_namespace.get(namespace, {})
        records.pop(name, None)
        if not records:
            self._by_namespace.pop(namespace, None)

    def copy(self) -> "Shelf[_Record]":
        twin = Shelf[_Record]()
        twin.listed = self.listed
        twin._by_namespace = {namespace: dict(records) for namespace, records in self._by_namespace.items()}
        return twin


class Catalog:
    def __init__(self) -> None:
        self.namespace_labels = Shelf[Labels]()
        self.service_selectors = Shelf[Labels]()
        self.claims = Shelf[Claim]()
        self.volumes = Shelf[Volume]()
        self.storage_classes = Shelf[StorageClass]()
        self.attach_limits = Shelf[dict[str, int]]()  # by node, then driver
        self.tracks_capacity = Shelf[bool]()  # by driver
        self.gang_sizes = {COSCHEDULING: Shelf[int](), VOLCANO: Shelf[int]()}
        self.priority_classes = Shelf[Json]()

    def copy(self) -> "Catalog":
        twin = Catalog()
        vars(twin).update(
            {name: shelf.copy() for name, shelf in vars(self).items() if isinstance(shelf, Shelf)}
        )
        twin.gang_sizes = {group: shelf.copy() for group, shelf in self.gang_sizes.items()}
        return twin
