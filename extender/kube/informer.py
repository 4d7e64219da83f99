"""Keeps one kind of object mirrored: list, then watch from that version, then list again if it expires."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable
from contextlib import aclosing

from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Expired, Forbidden, NotFound, TooManyRequests, is_at_least
from extender.kube.client import KubeClient, status_error
from extender.kube.kinds import MirroredKind, log_set_aside
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

FIRST_BACKOFF = 0.2  # most failures are one dropped connection
# Short for a Kubernetes client, because scheduling is blind until we are back.
MAX_BACKOFF = 8.0
_ABSENT_KIND_SECONDS = 15.0  # how soon a new CRD or right is noticed, at the cost of one call
_SILENT_WATCHES = 3  # one lost watch is routine; this many mean that we are cut off
# Objects differ a thousandfold in size, so a list is applied in slices of time.
_SLICE_SECONDS = 0.005
# What a reader raises on an object that is not as it expects. Readers change nothing until they are done.
_UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError)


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
        self.failing = False  # an optional kind that may exist, and that we cannot read
        self.set_aside: set[Hashable] = set()
        self.heard_at = cluster.clock()
        self._client = client
        self._cluster = cluster
        self._watch_seconds = watch_seconds
        self._sleep = sleep
        self._filters = {"fieldSelector": kind.field_selector} if kind.field_selector else {}
        self._version: str | None = None
        self._backoff = FIRST_BACKOFF
        self.forbidden = False  # an optional kind that we have never had the right to read
        self._was_listed = False
        self._absent = False
        self._slice_ends = 0.0
        self._relists = metrics.cache_relists.labels(kind.plural)
        self._drift = metrics.cache_drift.labels(kind.plural)
        self._awaiting_list: list[asyncio.Future[None]] = []
        self._backfills: dict[str, Callable[[], None]] = {}
        self._step_task: asyncio.Task[None] | None = None

    @property
    def silent(self) -> bool:
        """Out of touch for too long. A kind that is not served has nothing to tell."""
        return (
            not self._absent and self._cluster.clock() - self.heard_at > _SILENT_WATCHES * self._watch_seconds
        )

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
        """Start a new list now. The future completes once it is applied, or an optional kind fails."""
        self._version = None
        self._interrupt()
        self._awaiting_list.append(done := asyncio.get_running_loop().create_future())
        return done

    def backfill(self, field_selector: str, when_done: Callable[[], None]) -> None:
        """List a few objects again. The watch pauses, or the list could bring back a deleted one."""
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
        fields = {"kind": self.kind.plural, "error": str(error)}
        # Once we have read a kind, losing the right to it does not make its objects go away.
        if self.kind.optional and (
            isinstance(error, NotFound) or (isinstance(error, Forbidden) and not self._was_listed)
        ):
            self.forbidden = isinstance(error, Forbidden)
            if not self.synced and self.forbidden:
                log.warning("may not watch a kind, so the pods that need it wait", extra=fields)
            elif not self.synced:
                log.info("not watching", extra=fields)
            self._version, self._absent = None, True
            await self._drop_all(set(self.kind.keys(self._cluster)))
            self._mark_listed()
            await self._sleep(_ABSENT_KIND_SECONDS)
            return
        if isinstance(error, Expired):
            self._version = None
        else:
            log.warning("list or watch failed", extra=fields)
            if self.kind.optional and (self._version is None or isinstance(error, Forbidden)):
                self.failing, self._version = True, None
                self._end_waits()
        await self._pause(error.retry_after if isinstance(error, TooManyRequests) else 0)

    async def _pause(self, at_least: float = 0) -> None:
        backoff, self._backoff = self._backoff, min(self._backoff * 2, MAX_BACKOFF)
        await self._sleep(max(at_least, backoff * random.uniform(0.5, 1)))

    async def list_all(self) -> None:
        """Applied in place and in slices, so that verbs go on being answered throughout."""
        unseen = {*self.kind.keys(self._cluster), *self.kind.also_kept(self._cluster), *self.set_aside}
        corrected, version = 0, ""
        async with aclosing(self._pages(**self._filters)) as pages:
            async for page in pages:
                version, items = page["metadata"]["resourceVersion"], page.pop("items", None) or []
                items.reverse()
                while items:
                    await self._pace()
                    unseen.discard(self.kind.key(items[-1]["metadata"]))
                    corrected += self.put(items.pop())
        await self._drop_all(unseen)
        if self.synced:
            self._relists.inc()
            self._drift.inc(corrected + len(unseen))
        self._version, self._was_listed, self._absent = version, True, False
        self.forbidden = False
        self.kind.mark_listed(self._cluster)
        self._mark_listed()

    async def _backfill(self, field_selector: str) -> None:
        async with aclosing(self._pages(fieldSelector=field_selector)) as pages:
            async for page in pages:
                for item in page.get("items") or ():
                    await self._pace()
                    self.put(item)
        self._backfills.pop(field_selector)()

    def _pages(self, **filters: str) -> AsyncGenerator[Json]:
        return self._client.pages(self.kind, namespace="", decode=self.kind.decode_page, **filters)

    async def _drop_all(self, keys: set[Hashable]) -> None:
        for key in keys:
            await self._pace()
            self._drop(key)

    def _drop(self, key: Hashable) -> None:
        self.set_aside.discard(key)
        self.kind.drop(self._cluster, key)

    async def _pace(self) -> None:
        if time.perf_counter() > self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = time.perf_counter() + _SLICE_SECONDS

    def _mark_listed(self) -> None:
        self.synced, self.failing, self.heard_at = True, False, self._cluster.clock()
        self._end_waits()

    def _end_waits(self) -> None:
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
                    await self._pace()  # a backlog arrives without ever waiting for the socket
        # A server that is shutting down ends each watch at once, so a short watch is no sign of health.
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
            self._drop(self.kind.key(raw["metadata"]))
        elif event["type"] != "BOOKMARK":
            self.put(raw)
        self._version = raw["metadata"]["resourceVersion"]
        self.heard_at, self._backoff = self._cluster.clock(), FIRST_BACKOFF

    def put(self, raw: Json) -> bool:
        """Whether it changed what placement sees. An object that cannot be taken in is set aside."""
        try:
            changed = bool(self.kind.put(self._cluster, raw))
        except _UNREADABLE as error:
            if (key := self.kind.key(raw["metadata"])) not in self.set_aside:
                log_set_aside(self.kind, raw, error)
            self.set_aside.add(key)
            cause = str(error) if isinstance(error, InvalidInput) else excerpt(repr(error), 200)
            self.kind.set_aside(self._cluster, raw, cause)
            return False
        if self.set_aside:
            self.set_aside.discard(self.kind.key(raw["metadata"]))
        return changed
