"""The check that sent or saved objects pass through, and the parts that a schema is built from.

Objects from the API server are already in this form and skip the check.
It is written by hand because keys match in any letter case and nulls are dropped, as in Go.
msgspec cannot do that, and pydantic then takes 1.6 times as long.
"""

from collections.abc import Callable
from types import GenericAlias
from typing import Any, TypeAlias, TypedDict

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json

Schema: TypeAlias = Callable[[Any], Any]

_OUTLINES: dict[Schema, Any] = {}


class _Mismatch(Exception):
    def __init__(self, expected: str) -> None:
        self.expected = expected
        self.path = ""

    def inside(self, step: str) -> "_Mismatch":
        self.path = step + self.path
        return self


def conform(value: Any, schema: Schema, name: str) -> Json:
    """A copy with only the known fields, spelled as the API server does, without nulls."""
    try:
        conformed: Json = schema(value)
    except _Mismatch as error:
        raise InvalidInput(f"{name}{error.path} must be {error.expected}") from None
    return conformed


def outline_of(schema: Schema) -> Any:
    """A type that names the schema's fields and leaves their values open, so a decoder can skip the rest."""
    return _OUTLINES.get(schema, Any)


def text(value: Any) -> str:
    if type(value) is str:
        return value
    # Unquoted YAML turns label values and quantities into numbers and booleans.
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    raise _Mismatch("a string")


def integer(value: Any) -> int:
    if type(value) is not int or abs(value) > 2**31:
        raise _Mismatch("a 32-bit integer")
    return value


def size(value: Any) -> int:
    if type(value) is not int or abs(value) > 2**63:
        raise _Mismatch("a whole number")
    return value


def flag(value: Any) -> bool:
    if type(value) is not bool:
        raise _Mismatch("true or false")
    return value


def text_map(value: Any) -> dict[str, str]:
    if type(value) is not dict:
        raise _Mismatch("a map of strings")
    for key, item in value.items():
        if type(item) is not str or type(key) is not str:
            return {text(key): "" if item is None else text(item) for key, item in value.items()}
    return value


def list_of(schema: Schema) -> Schema:
    def conform_list(value: Any) -> list[Any]:
        if type(value) is not list:
            raise _Mismatch("a list")
        items: list[Any] = []
        try:
            for item in value:
                if item is not None:
                    items.append(schema(item))
        except _Mismatch as error:
            raise error.inside(f"[{len(items)}]") from None
        return items

    _OUTLINES[conform_list] = GenericAlias(list, outline_of(schema))
    return conform_list


def map_of(schema: Schema) -> Schema:
    def conform_map(value: Any) -> Json:
        if type(value) is not dict:
            raise _Mismatch("a map")
        kept = {}
        try:
            for key, item in value.items():
                if item is not None:
                    kept[text(key)] = schema(item)
        except _Mismatch as error:
            raise error.inside(f"[{excerpt(key)}]") from None
        return kept

    return conform_map


def record(**fields: Schema) -> Schema:
    by_lower_case = {name.lower(): name for name in fields}

    def conform_record(value: Any) -> Json:
        if type(value) is not dict:
            raise _Mismatch("an object")
        kept = {}
        try:
            for key, item in value.items():
                name = key if key in fields else by_lower_case.get(str(key).lower())
                if name is not None and item is not None:
                    kept[name] = fields[name](item)
        except _Mismatch as error:
            raise error.inside(f".{name}") from None
        return kept

    outlines = {name: outline_of(schema) for name, schema in fields.items()}
    _OUTLINES[conform_record] = TypedDict("Record", outlines, total=False)  # type: ignore[operator]
    return conform_record
