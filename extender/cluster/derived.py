"""Answers that are worked out from the cluster state, and kept while what they depend on stays the same."""

from collections.abc import Callable
from typing import TypeVar, cast

_Value = TypeVar("_Value")


class Derived:
    """One value of each type."""

    def __init__(self) -> None:
        self._kept: dict[type, tuple[object, object]] = {}

    def drop(self, kind: type) -> None:
        del self._kept[kind]

    def get(self, kind: type[_Value], version: object, make: Callable[[], _Value]) -> _Value:
        kept = self._kept.get(kind)
        value = cast(_Value, kept[1]) if kept and kept[0] == version else make()
        self._kept[kind] = version, value  # keep the newest version: identical objects compare fastest
        return value
