"""Kinds of change, so that a waiting pod can be woken by those alone that could help it."""

from enum import Enum, auto
from typing import Protocol

from extender.model.parsing.documents import Json


class Change(Enum):
    NODE = auto()
    POD_LEFT = auto()
    POD_PLACED = auto()
    CATALOG = auto()


class PendingPods(Protocol):
    """Is told of pods that have no node, whole. The cluster itself keeps only small records."""

    def saw(self, raw: Json) -> None: ...

    def has_tried(self, uid: str) -> bool:
        """Once we have tried a pod, our own word on its nomination is newer than the watch's."""

    def left(self, uid: str) -> None:
        """The pod was bound, finished or deleted."""
