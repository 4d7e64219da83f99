"""Calls the server's app directly, since an HTTP client would cost more than the verbs do."""

import asyncio
from typing import Any, NamedTuple

import orjson


class Reply(NamedTuple):
    status: int
    body: Any


async def request(app, method, path, chunks=(), headers=()):
    """Takes the chunks of the body from the iterable only as the app asks for them."""
    remaining, sent = iter(chunks), []

    async def receive():
        chunk = next(remaining, None)
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": headers}
    async with asyncio.timeout(30):
        await app(scope, receive, send)
    return Reply(sent[0]["status"], orjson.loads(sent[1]["body"]))
