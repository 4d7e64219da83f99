"""The bodies of requests and replies, on any port."""

from typing import Any

import orjson
from fastapi import Request, Response

from extender.model.parsing.documents import MAX_DEPTH


class TooLarge(Exception):
    pass


async def read_body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise TooLarge
        chunks.append(chunk)
    return b"".join(chunks)


class JsonReply(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        try:
            return orjson.dumps(content)
        except orjson.JSONEncodeError:
            # A Node's managedFields can nest deeper than orjson writes. One such node must not fail the call.
            return orjson.dumps(_cut_off(content, MAX_DEPTH))


def _cut_off(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut_off(each, depth - 1) for key, each in value.items()} if depth else None
    if isinstance(value, list):
        return [_cut_off(each, depth - 1) for each in value] if depth else None
    return value
