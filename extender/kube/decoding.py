"""Decodes what the API server sends."""

import re
from types import GenericAlias
from typing import Any, TypedDict

import msgspec
import orjson

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import outline_of
from extender.model.parsing.documents import MAX_DEPTH, Json

_FIELDS = {"metadata": Any, "items": GenericAlias(list, outline_of(object_schema.POD))}
_DECODER = msgspec.json.Decoder(TypedDict("Page", _FIELDS, total=False))  # type: ignore[operator]
_UP_TO_A_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:([\[{])|[\]}])')


def decode(body: bytes) -> Json:
    """Anyone can store a pod whose managedFields nest 10,000 deep, and orjson stops at 1,024."""
    try:
        decoded: Json = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg:
            raise
        decoded = orjson.loads(_shallow(body))
    return decoded


def decode_pod_page(body: bytes) -> Json:
    """Without building what we never read, which is most of each pod."""
    try:
        page: Json = _DECODER.decode(body)
    except (msgspec.DecodeError, RecursionError):  # such as a null: one odd pod must not hide the others
        page = decode(body)
    return page


def _shallow(body: bytes) -> bytes:
    """With null for whatever lies deeper than any field that we read."""
    kept, keep_from, position, depth = [], 0, 0, 0
    while bracket := _UP_TO_A_BRACKET.match(body, position):
        position = bracket.end()
        depth += 1 if bracket[1] else -1
        if bracket[1] and depth == MAX_DEPTH + 1:
            kept += [body[keep_from : position - 1], b"null"]
        elif not bracket[1] and depth == MAX_DEPTH:
            keep_from = position
    return b"".join([*kept, body[keep_from:]])
