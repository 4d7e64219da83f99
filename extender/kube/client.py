"""The live API server: the official client's transport, with orjson on raw bodies in place of its models."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import orjson

from extender import __version__
from extender.kube import decoding
from extender.kube.api import (
    ApiError,
    Binding,
    Conflict,
    Expired,
    Forbidden,
    NoAnswer,
    NotFound,
    TooManyRequests,
)
from extender.kube.credentials import Configuration
from extender.kube.kinds import PODS, Decoder, Kind
from extender.kube.session import Reload, Session
from extender.kube.transport import CONNECTION_ERRORS
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod
from extender.telemetry.metrics import Metrics

# Calls made for verbs and nudges. Lists, watches and the Lease never queue behind them.
MAX_CONCURRENT_CALLS = 32
CALL_SECONDS = 30.0  # a write may wait for an admission webhook, which can take this long
MAX_RETRY_AFTER = 60.0  # so that one wrong header cannot stop all calls for hours
_LIST_SECONDS = 90.0  # longer than the 60 s after which the API server gives up itself
# One page is parsed in one go, so its size bounds how long a verb can wait.
_PAGE_SIZE = 250
# As many as kubectl makes after a 429.
_READ_RETRIES = 10
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_ERRORS: dict[int, type[ApiError]] = {
    401: Forbidden,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
}


class _StrategicPatch(Json):
    pass


class KubeClient:
    def __init__(self, configuration: Configuration, reload: Reload, metrics: Metrics) -> None:
        self._session = Session(configuration, reload, metrics)
        self._turns = asyncio.Semaphore(MAX_CONCURRENT_CALLS)
        self._paused_until = 0.0
        self.namespace = configuration.context.namespace or "default"
        self.context_name = configuration.context.name

    async def close(self) -> None:
        await self._session.close()

    async def read(self, kind: Kind, name: str, namespace: str = "") -> Json:
        return await self._queued("GET", path_of(kind, namespace, name))

    async def patch(self, kind: Kind, name: str, namespace: str, changes: Json) -> Json:
        return await self._queued("PATCH", path_of(kind, namespace, name), changes)

    async def patch_status(self, pod: str, namespace: str, changes: Json) -> None:
        """A strategic merge patch, which leaves other writers' conditions in place."""
        await self._queued("PATCH", path_of(PODS, namespace, pod) + "/status", _StrategicPatch(changes))

    async def nominate(self, pod: Pod, node: str, manager: str, before_sending: Callable[[], None]) -> None:
        """With no node, the nomination ends. Raises Conflict unless the pod is still at that version."""
        body = {
            "metadata": {"resourceVersion": pod.resource_version},
            "status": {"nominatedNodeName": node or None},
        }
        path = f"{path_of(PODS, pod.namespace, pod.name)}/status?fieldManager={manager}"
        await self._queued("PATCH", path, body, before_sending)

    async def create(self, kind: Kind, namespace: str, body: Json) -> None:
        await self._queued("POST", path_of(kind, namespace), body)

    async def delete_pod(
        self, name: str, namespace: str, uid: str, before_sending: Callable[[], None]
    ) -> None:
        await self._queued(
            "DELETE", path_of(PODS, namespace, name), {"preconditions": {"uid": uid}}, before_sending
        )

    async def evict(
        self, name: str, namespace: str, uid: str, dry_run: bool, grace_seconds: int | None
    ) -> None:
        """Skips the queue: its 429 is a disruption budget's answer, and no reason for others to wait."""
        options = {
            "preconditions": {"uid": uid},
            "dryRun": ["All"] if dry_run else None,
            "gracePeriodSeconds": grace_seconds,
        }
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": options,
        }
        await self.call("POST", path_of(PODS, namespace, name) + "/eviction", body)

    async def bind(self, binding: Binding, before_sending: Callable[[], None]) -> None:
        metadata: Json = {
            "name": binding.name,
            "uid": binding.uid,
            "resourceVersion": binding.resource_version,
        }
        if binding.annotations:
            metadata["annotations"] = binding.annotations
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": binding.node}}
        path = path_of(PODS, binding.namespace, binding.name) + "/binding"
        await self._queued("POST", path, body, before_sending)

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        seconds: float = CALL_SECONDS,
        decode: Decoder = decoding.decode,
        before_sending: Callable[[], None] = lambda: None,
    ) -> Json:
        """One call that skips the queue and is not retried on 429."""
        limits = aiohttp.ClientTimeout(total=seconds)
        with _transport_faults():
            async with await self._open(method, path, body, limits, before_sending) as response:
                return decode(await response.read())

    async def get(self, path: str, seconds: float = CALL_SECONDS, decode: Decoder = decoding.decode) -> Json:
        """A read that skips the queue, and waits out each Retry-After that ends within `seconds`."""
        give_up_at = time.monotonic() + seconds
        for _ in range(_READ_RETRIES):
            try:
                return await self.call("GET", path, None, seconds, decode)
            except TooManyRequests as error:
                if time.monotonic() + error.retry_after > give_up_at:
                    raise
                await asyncio.sleep(error.retry_after)
        return await self.call("GET", path, None, seconds, decode)

    async def read_text(self, path: str, seconds: float) -> str:
        with _transport_faults():
            async with await self._open("GET", path, None, aiohttp.ClientTimeout(total=seconds)) as response:
                return (await response.read()).decode(errors="replace")

    async def pages(
        self, kind: Kind, namespace: str = "", decode: Decoder = decoding.decode, **filters: str
    ) -> AsyncGenerator[Json]:
        """A consistent list, page by page."""
        query = {"limit": str(_PAGE_SIZE), **filters}
        while True:
            page = await self.get(f"{path_of(kind, namespace)}?{urlencode(query)}", _LIST_SECONDS, decode)
            query["continue"] = page["metadata"].get("continue", "")
            yield page
            if not query["continue"]:
                return

    async def watch(
        self, kind: Kind, version: str, seconds: int, **filters: str
    ) -> AsyncGenerator[list[Json]]:
        """Batches of events. The server ends the stream after `seconds`, so a longer silence is a fault."""
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": version, "timeoutSeconds": seconds}
        patience = seconds * 1.2 + 1  # a busy server ends the stream a little late
        timeout = aiohttp.ClientTimeout(connect=patience, sock_read=patience)
        path = f"{path_of(kind)}?{urlencode(query | filters)}"
        with _transport_faults():
            async with await self._open("GET", path, None, timeout) as response:
                unfinished = bytearray()
                async for chunk in response.content.iter_chunked(2**18):  # bounds what is decoded in one go
                    yield [
                        decoding.decode(line) for line in finished_lines(unfinished, chunk) if line.strip()
                    ]

    async def _queued(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        before_sending: Callable[[], None] = lambda: None,
    ) -> Json:
        """Waits out each Retry-After. Callers with less time to spare set a deadline of their own."""
        give_up_at = time.monotonic() + CALL_SECONDS
        async with self._turns:
            while True:
                if (pause := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                    continue  # another call may have extended the pause
                try:
                    return await self.call(method, path, body, before_sending=before_sending)
                except TooManyRequests as error:
                    self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
                    if self._paused_until > give_up_at:
                        raise

    async def _open(
        self,
        method: str,
        path: str,
        body: Json | None,
        limits: aiohttp.ClientTimeout,
        before_sending: Callable[[], None] = lambda: None,
    ) -> aiohttp.ClientResponse:
        headers = {
            "Accept": "application/json",
            # The API server spends more on compressing a list than the network saves.
            "Accept-Encoding": "identity",
            "Content-Type": _content_type(method, body),
            "User-Agent": f"kube-extender/{__version__}",
        }
        response = await self._session.request(method, path, headers, body, limits, before_sending)
        if response.status >= 300:
            async with response:
                message = await _message(response)
            raise status_error(response.status, message, response.headers.get("Retry-After"))
        return response


def finished_lines(unfinished: bytearray, chunk: bytes) -> list[bytes]:
    """Leaves the rest in `unfinished`. Only `chunk` is searched, so a long event costs linear time."""
    *lines, rest = chunk.split(b"\n")
    if lines:
        lines[0] = bytes(unfinished) + lines[0]
        unfinished.clear()
    unfinished += rest
    return lines


def path_of(kind: Kind, namespace: str = "", name: str = "") -> str:
    # Names come from callers, and none may reach another path.
    if {namespace, name} & {".", ".."} or "/" in namespace + name:
        raise NotFound(f"no {kind.name} can have that name")
    root = "/api/v1" if kind.group_version == "v1" else f"/apis/{kind.group_version}"
    scope = f"/namespaces/{quote(namespace)}" if namespace else ""
    return f"{root}{scope}/{kind.plural}" + (f"/{quote(name)}" if name else "")


def _content_type(method: str, body: Json | None) -> str:
    if method != "PATCH":
        return "application/json"
    return f"application/{'strategic-' if isinstance(body, _StrategicPatch) else ''}merge-patch+json"


def status_error(code: int, message: str, retry_after: Any = None) -> ApiError:
    if code == 429:
        seconds = float(retry_after) if str(retry_after).isdecimal() else 1.0
        return TooManyRequests(message, min(max(seconds, 0.1), MAX_RETRY_AFTER))
    return (NoAnswer if code >= 500 else _ERRORS.get(code, ApiError))(message)


async def _message(response: aiohttp.ClientResponse) -> str:
    try:
        return str(orjson.loads(await response.read())["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return f"the API server answered {response.status}"


@contextmanager
def _transport_faults() -> Iterator[None]:
    try:
        yield
    except (*CONNECTION_ERRORS, orjson.JSONDecodeError) as error:
        # aiohttp quotes a proxy's whole URL when the proxy refuses.
        cause = _URL_PASSWORD.sub("", str(error)) or type(error).__name__
        raise NoAnswer(f"no answer from the API server: {cause}") from None
