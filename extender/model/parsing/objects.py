"""Kubernetes objects in a file, before any schema has been applied to them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.conforming import Schema, conform
from extender.model.parsing.documents import Json


def objects_in(documents: list[Any]) -> Iterator[tuple[str, Json]]:
    """Each object with its kind in lower case, out of any lists."""
    for document in documents:
        items, implied_kind = document if isinstance(document, list) else [document], ""
        if (kind := _kind_of(document)).endswith("list"):
            # The API server's own lists, such as PodList, name the kind only once.
            items, implied_kind = field_of(document, "items") or [], kind.removesuffix("list")
        for item in items if isinstance(items, list) else [items]:
            name = _kind_of(item) or implied_kind
            if not name or not isinstance(item, dict):
                raise InvalidInput("expected Kubernetes objects, each with a kind, as `-o yaml` prints them")
            yield name, item


def may_be_of_group(sent: Json, *api_groups: str) -> bool:
    """Custom resources reuse names such as Job and Service, so a stated API group has to match."""
    stated = str(field_of(sent, "apiVersion") or "").strip().rpartition("/")[0].lower()
    return stated in ("", "core", *api_groups)


def field_of(document: Any, name: str) -> Any:
    """In any letter case, as Go reads it."""
    if not isinstance(document, dict):
        return None
    return next((value for key, value in document.items() if str(key).lower() == name.lower()), None)


class Part(NamedTuple):
    """A part of an object, which knows its path for error messages. Paths are keys joined by dots."""

    value: Any
    path: str = ""
    key: str = ""  # by which a `*` last stepped into a map

    def at(self, path: str) -> "Part":
        """Its value is None if there is no such part."""
        return next(self.each(path), Part(None, f"{self.path}.{path}"))

    def each(self, path: str) -> Iterator["Part"]:
        """The parts that exist. `*` stands for every item of a list or a map."""
        step, _, rest = path.partition(".")
        for part in self._children(step):
            if part.value is not None:
                yield from part.each(rest) if rest else [part]

    def read(self, path: str, schema: Schema, default: Any) -> Any:
        part = self.at(path)
        return default if part.value is None else conform(part.value, schema, part.path)

    def _children(self, step: str) -> list["Part"]:
        if step != "*":
            return [Part(field_of(self.value, step), f"{self.path}.{step}", self.key)]
        if isinstance(self.value, dict):
            return [Part(item, f"{self.path}[{excerpt(key)}]", str(key)) for key, item in self.value.items()]
        items = self.value if isinstance(self.value, list) else []
        return [Part(item, f"{self.path}[{index}]") for index, item in enumerate(items)]


def _kind_of(document: Any) -> str:
    """In lower case. Other kinds are skipped, so a garbled one must not pass for one of those."""
    kind = str(field_of(document, "kind") or "").strip()
    if kind and not (kind.isascii() and kind.isalnum()):
        raise InvalidInput(f"{excerpt(kind)} is not a kind such as Node or Pod")
    return kind.lower()
