"""Records what kube-scheduler and the extender say to each other, with mutual TLS on both sides."""

import json
import ssl
from typing import Any, NamedTuple

from aiohttp import web

from tests.harness.extender import tls_context
from tests.harness.relay import Relay


class Call(NamedTuple):
    verb: str
    request: Any
    reply: Any


class Wiretap(Relay):
    """Point the scheduler's `urlPrefix` at `url`."""

    def __init__(self, extender):
        server_tls = tls_context(extender.certs / "server", ssl.Purpose.CLIENT_AUTH)
        super().__init__(server_tls, extender.url, tls_context(extender.certs / "client"))
        self._calls = []

    def calls(self, verb):
        return [call for call in self._calls if call.verb == verb]

    async def handle(self, request):
        asked = await request.read()
        headers = {"Content-Type": request.content_type}
        async with self.upstream.post(request.rel_url, data=asked, headers=headers) as reply:
            answered = await reply.read()
        self._calls.append(Call(request.path.strip("/"), json.loads(asked), json.loads(answered)))
        return web.Response(status=reply.status, body=answered, content_type=reply.content_type)
