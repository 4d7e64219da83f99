"""Kinds of change, so that a waiting pod can be woken by those alone that could help it."""

from enum import Enum, auto
from typing import Protocol

from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod


class Change(Enum):
    NODE = auto()
    POD_LEFT = auto()
    POD_PLACED = auto()
    CATALOG = auto()


class PendingPods(Protocol):
    """Gets the whole object of each pod that has no node. The cluster state keeps only small records."""

    def saw(self, raw: Json) -> None: ...

    def knows_nomination(self, pod: Pod) -> bool:
        """If so, the one that the watch shows holds no room: it is out of date, or only a hint of ours."""

    def left(self, uid: str) -> None:
        """The pod was bound, finished or deleted."""
