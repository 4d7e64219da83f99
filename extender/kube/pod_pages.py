"""Decodes a page of pods without building what we never read, which is most of each pod."""

from types import GenericAlias
from typing import Any, TypedDict

import msgspec
import orjson

from extender.model import shapes
from extender.model.documents import Json

_FIELDS = {"metadata": Any, "items": GenericAlias(list, shapes.outline_of(shapes.POD))}
_DECODER = msgspec.json.Decoder(TypedDict("Page", _FIELDS, total=False))  # type: ignore[operator]


def decode_pod_page(body: bytes) -> Json:
    try:
        page: Json = _DECODER.decode(body)
    except msgspec.DecodeError:  # such as a null: one odd pod must not hide the others
        page = orjson.loads(body)
    return page
