"""Keeps one kind of object mirrored: list, then watch from that version, then list again if it expires."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing

from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Expired, Forbidden, NotFound, TooManyRequests, is_at_least
from extender.kube.client import KubeClient, status_error
from extender.kube.kinds import MirroredKind
from extender.model.documents import Json
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

FIRST_BACKOFF = 0.2
# Short for a Kubernetes client, because scheduling is blind until we are back.
MAX_BACKOFF = 8.0
_ABSENT_KIND_SECONDS = 15.0
_SLICE = 50


class Informer:
    def __init__(
        self,
        client: KubeClient,
        kind: MirroredKind,
        cluster: Cluster,
        metrics: Metrics,
        watch_seconds: int,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.kind = kind
        self.synced = False
        self.heard_at = cluster.clock()
        self._client = client
        self._cluster = cluster
        self._watch_seconds = watch_seconds
        self._sleep = sleep
        self._filters = {"fieldSelector": kind.field_selector} if kind.field_selector else {}
        self._version: str | None = None
        self._backoff = FIRST_BACKOFF
        self._relists = metrics.cache_relists.labels(kind.plural)
        self._drift = metrics.cache_drift.labels(kind.plural)
        self._awaiting_list: list[asyncio.Future[None]] = []
        self._backfills: dict[str, Callable[[], None]] = {}
        self._step_task: asyncio.Task[None] | None = None

    async def run(self) -> None:
        while True:
            self._step_task = asyncio.create_task(self.step())
            try:
                await self._step_task
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if task and task.cancelling():
                    raise

    def refresh(self) -> asyncio.Future[None]:
        """Start a new list now. The future completes once it has been applied."""
        self._version = None
        self._interrupt()
        self._awaiting_list.append(done := asyncio.get_running_loop().create_future())
        return done

    def backfill(self, field_selector: str, when_done: Callable[[], None]) -> None:
        """List a few objects again. The watch waits meanwhile, so that no deletion is overtaken."""
        self._backfills[field_selector] = when_done
        if self._version is not None:
            self._interrupt()

    def has_seen(self, version: str) -> bool:
        return self._version is not None and is_at_least(self._version, version)

    def _interrupt(self) -> None:
        if self._step_task:
            self._step_task.cancel()

    async def step(self) -> None:
        """One list or one watch, and the pause that its outcome calls for."""
        try:
            if self._version is None:
                await self.list_all()
            elif self._backfills:
                await self._backfill(next(iter(self._backfills)))
            else:
                await self._watch(self._version)
        except ApiError as error:
            await self._recover(error)

    async def _recover(self, error: ApiError) -> None:
        if self.kind.optional and isinstance(error, NotFound | Forbidden):
            if not self.synced:
                log.info("not watching", extra={"kind": self.kind.plural, "error": str(error)})
            self._version = None
            self._mark_listed()
            await self._sleep(_ABSENT_KIND_SECONDS)
            return
        if isinstance(error, Expired):
            self._version = None
        else:
            log.warning("list or watch failed", extra={"kind": self.kind.plural, "error": str(error)})
        await self._pause(error.retry_after if isinstance(error, TooManyRequests) else 0)

    async def _pause(self, at_least: float = 0) -> None:
        backoff, self._backoff = self._backoff, min(self._backoff * 2, MAX_BACKOFF)
        await self._sleep(max(at_least, backoff * random.uniform(0.5, 1)))

    async def list_all(self) -> None:
        """Applied in place and in slices, so that verbs go on being answered throughout."""
        unseen = set(self.kind.keys(self._cluster))
        corrected, version = 0, ""
        async with aclosing(self._pages(**self._filters)) as pages:
            async for page in pages:
                version, items = page["metadata"]["resourceVersion"], page.pop("items", None) or []
                while items:
                    await asyncio.sleep(0)
                    unseen.difference_update(self.kind.key(item["metadata"]) for item in items[:_SLICE])
                    corrected += sum(map(self._put, items[:_SLICE]))
                    del items[:_SLICE]
        await self._drop_all(unseen)
        if self.synced:
            self._relists.inc()
            self._drift.inc(corrected + len(unseen))
        self._version = version
        self.kind.mark_listed(self._cluster)
        self._mark_listed()

    async def _backfill(self, field_selector: str) -> None:
        async with aclosing(self._pages(fieldSelector=field_selector)) as pages:
            async for page in pages:
                for item in page.get("items") or ():
                    self._put(item)
        self._backfills.pop(field_selector)()

    def _pages(self, **filters: str) -> AsyncGenerator[Json]:
        return self._client.pages(self.kind, namespace="", decode=self.kind.decode_page, **filters)

    async def _drop_all(self, keys: Iterable[object]) -> None:
        for count, key in enumerate(keys, 1):
            self.kind.drop(self._cluster, key)
            if count % _SLICE == 0:
                await asyncio.sleep(0)

    def _mark_listed(self) -> None:
        self.synced, self.heard_at = True, self._cluster.clock()
        while self._awaiting_list:
            if not (done := self._awaiting_list.pop()).done():
                done.set_result(None)

    async def _watch(self, version: str) -> None:
        started = self._cluster.clock()
        seconds = random.randint((self._watch_seconds + 1) // 2, self._watch_seconds)
        async with aclosing(self._client.watch(self.kind, version, seconds, **self._filters)) as batches:
            async for events in batches:
                for event in events:
                    self._apply(event)
                await asyncio.sleep(0)  # a backlog arrives without ever waiting for the socket
        # A server that is shutting down ends each watch at once, which proves nothing.
        if self._cluster.clock() - started < seconds / 2:
            await self._pause()
        else:
            self.heard_at, self._backoff = self._cluster.clock(), FIRST_BACKOFF

    def _apply(self, event: Json) -> None:
        raw = event["object"]
        if event["type"] == "ERROR":
            retry_after = raw.get("details", {}).get("retryAfterSeconds")
            error = status_error(raw.get("code", 500), raw.get("message", ""), retry_after)
            if not isinstance(error, TooManyRequests):
                self._version = None  # such as a version from the future, after etcd was restored
            raise error
        if event["type"] == "DELETED":
            self.kind.drop(self._cluster, self.kind.key(raw["metadata"]))
        elif event["type"] != "BOOKMARK":
            self._put(raw)
        self._version = raw["metadata"]["resourceVersion"]
        self.heard_at, self._backoff = self._cluster.clock(), FIRST_BACKOFF

    def _put(self, raw: Json) -> bool:
        try:
            return bool(self.kind.put(self._cluster, raw))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            name = raw["metadata"].get("name")
            log.warning("skipped an unreadable object", extra={"object": name, "error": str(error)})
            return False
