"""Stands between a client and the real API server and misbehaves on request."""

import asyncio
import json
import ssl
import time
from collections import Counter
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from tests.harness.relay import Relay

FORWARDED_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent")
POLL_SECONDS = 0.02


@dataclass
class Faults:
    """Set these at any time; requests and watches already under way obey them."""

    watch_delay: float = 0  # Seconds that each event is kept back. `math.inf` keeps them until lowered.
    list_delay: float = 0
    write_delay: float = 0  # Before the API server sees a write.
    reply_delay: float = 0  # After it has applied one.
    drop_replies: int = 0  # So many writes are applied and then have their connection cut.
    throttle: int = 0  # So many writes are answered 429.
    throttle_reads: int = 0  # So many gets, lists and watches are answered 429.
    retry_after: int = 1
    forbidden: tuple = ()  # Resources for which new requests are answered 403.
    silent: bool = False  # Watches get no byte. One that was silenced stays so, like a dead connection.


class FaultProxy(Relay):
    """Give the client `kubeconfig`. `seen` counts its requests by (verb, resource), as ("list", "pods")."""

    def __init__(self, control_plane):
        server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        server_tls.load_cert_chain(control_plane.ca_file, control_plane.key_file)
        super().__init__(
            server_tls, control_plane.url, ssl.create_default_context(cafile=control_plane.ca_file)
        )
        self.kubeconfig = control_plane.write_kubeconfig(server=self.url)
        self.faults = Faults()
        self.seen = Counter()
        self._watches = {}  # request transport by watch task
        self._expired = {}  # how to deliver the 410, by resource

    def heal(self):
        """End every fault. Silenced watches are cut, so that the client need not wait for its deadline."""
        was_silent = self.faults.silent
        self.faults = Faults()
        self._expired.clear()
        if was_silent:
            self.cut_watches()

    def cut_watches(self):
        """Break the connection of every open watch. Events that were kept back are not delivered."""

        async def cut():
            for task, transport in list(self._watches.items()):
                transport.abort()
                task.cancel()

        self.run(cut())

    def expire_watches(self, how, resources=("nodes", "pods")):
        """Cut the watches and answer 410, as "status" or as "event", until the client has listed again."""
        assert how in ("status", "event")
        self._expired.update(dict.fromkeys(resources, how))
        self.cut_watches()

    async def handle(self, request):
        verb, resource = _classify(request)
        self.seen[verb, resource] += 1
        if resource in self.faults.forbidden:
            return web.json_response(_status(403, "Forbidden"), status=403)
        if self._spend("throttle" if verb == "write" else "throttle_reads"):
            headers = {"Retry-After": str(self.faults.retry_after)}
            return web.json_response(_status(429, "TooManyRequests"), status=429, headers=headers)
        try:
            if verb == "watch":
                return await self._watch(request, resource)
            if verb == "write":
                # A write that has been sent is applied even if its sender gives up.
                return await asyncio.shield(self._write(request, await request.read()))
            if verb == "list":
                await self._wait_out("list_delay", time.monotonic())
                if "labelSelector" not in request.query:  # the leader's look at its label is no relist
                    self._expired.pop(resource, None)
            return await self._forward(request)
        except (aiohttp.ClientError, ConnectionError):
            return _hang_up(request)

    def _spend(self, fault):
        left = getattr(self.faults, fault)
        if left:
            setattr(self.faults, fault, left - 1)
        return bool(left)

    async def _wait_out(self, fault, since):
        # Polled, because another thread may shorten the delay meanwhile.
        while (left := since + getattr(self.faults, fault) - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(min(left, POLL_SECONDS))

    def _send(self, request, body=None):
        headers = {name: request.headers[name] for name in FORWARDED_HEADERS if name in request.headers}
        headers["Accept-Encoding"] = "identity"
        return self.upstream.request(request.method, request.rel_url, headers=headers, data=body)

    async def _forward(self, request, body=None):
        async with self._send(request, body) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    async def _write(self, request, body):
        await self._wait_out("write_delay", time.monotonic())
        response = await self._forward(request, body)
        await self._wait_out("reply_delay", time.monotonic())
        return _hang_up(request) if self._spend("drop_replies") else response

    async def _watch(self, request, resource):
        gone = _status(410, "Expired")
        if self._expired.get(resource) == "status":
            return web.json_response(gone, status=410)
        if self._expired.get(resource) == "event":
            event = json.dumps({"type": "ERROR", "object": gone})
            return web.Response(text=f"{event}\n", content_type="application/json")

        self._watches[asyncio.current_task()] = request.transport
        try:
            await self._hang_if_silent()
            async with self._send(request) as reply:
                return await self._stream(request, reply)
        finally:
            del self._watches[asyncio.current_task()]

    async def _stream(self, request, reply):
        response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
        await response.prepare(request)
        # Chunks are stamped as they arrive, so a delay shifts the stream and does not add up.
        chunks = asyncio.Queue()
        reader = asyncio.create_task(_read_into(chunks, reply))
        try:
            while True:
                arrived, chunk = await chunks.get()
                await self._wait_out("watch_delay", arrived)
                await self._hang_if_silent()
                if chunk is None:
                    return _hang_up(request)
                if not chunk:
                    return response
                await response.write(chunk)
        finally:
            reader.cancel()

    async def _hang_if_silent(self):
        if self.faults.silent:
            await asyncio.Event().wait()


async def _read_into(chunks, reply):
    """Queue the body with arrival times, then b"" for a clean end or None for a broken one."""
    try:
        async for chunk in reply.content.iter_any():
            chunks.put_nowait((time.monotonic(), chunk))
        chunks.put_nowait((time.monotonic(), b""))
    except aiohttp.ClientError:
        chunks.put_nowait((time.monotonic(), None))


def _classify(request):
    parts = request.path.strip("/").split("/")
    parts = parts[2:] if parts[0] == "api" else parts[3:]
    if len(parts) > 2 and parts[0] == "namespaces":
        parts = parts[2:]
    resource = "/".join(parts[::2])  # "pods", or "pods/binding"
    if request.method != "GET":
        return "write", resource
    if request.query.get("watch", "").lower() in ("1", "true"):
        return "watch", resource
    return "list" if len(parts) == 1 else "get", resource


def _status(code, reason):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "code": code}


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response(status=502)
