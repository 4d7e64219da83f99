"""Which replica may answer verbs and write, and the label by which the Service finds it."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator
from typing import Protocol

from extender.kube.api import ApiError, NotFound
from extender.kube.cache import Cache, LiveCache
from extender.kube.client import KubeClient, path_of
from extender.kube.kinds import PODS
from extender.kube.lease import Lease
from extender.model.parsing.documents import Json
from extender.model.pod.annotations import PREFIX, TAKEOVER

log = logging.getLogger(__name__)

LEADER_LABEL = PREFIX + "leader"
_CLAIMS_PER_LEASE = 15  # so that several renewals in a row can fail before the Lease is lost
_POLL_SECONDS = 0.05  # a poll reads only memory, and this adds to every failover
# A healthy API server needs milliseconds. If it is dead, the Lease lapses by itself.
_RESIGN_SECONDS = 3.0


class Leadership(Protocol):
    @property
    def active(self) -> bool:
        """Ask just before each write: the answer can change at any await."""

    @property
    def term(self) -> int:
        """Changes whenever another replica may have led in between."""


class Alone:
    active = True
    term = 0


class LeaseHolder:
    """For a process that no Service has to find."""

    def __init__(self, cache: Cache, lease: Lease) -> None:
        self._cache = cache
        self._lease = lease

    @property
    def active(self) -> bool:
        return self._lease.held

    @property
    def term(self) -> int:
        return self._lease.term

    async def run(self) -> None:
        while True:
            # A replica with a broken watch would only keep the Lease from one that works.
            if not self._cache.synced or (self._cache.stale and not self._lease.held):
                await asyncio.sleep(_POLL_SECONDS)
                continue
            try:
                await self._lease.claim()
            except ApiError as error:
                log.warning("cannot claim the Lease", extra={"error": str(error)})
            await asyncio.sleep(self._lease.seconds / _CLAIMS_PER_LEASE)

    async def resign(self) -> None:
        async with _briefly():
            await self._lease.release()


class Election(LeaseHolder):
    """Also catches up with the last leader's binds before it leads, and keeps the label on its own pod."""

    _cache: LiveCache

    def __init__(self, client: KubeClient, cache: LiveCache, lease: Lease, namespace: str, pod: str) -> None:
        super().__init__(cache, lease)
        self._client = client
        self._namespace = namespace
        self._pod = pod
        self._caught_up_in_term = -1
        self._labelled: bool | None = None  # unknown at first: a label outlives a container restart

    @property
    def active(self) -> bool:
        return self._lease.held and self._caught_up_in_term == self._lease.term

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().run())
            tasks.create_task(self._follow_lease())

    async def resign(self) -> None:
        """After `run` has been stopped and the last bind has finished, so that a standby need not wait."""
        async with _briefly():
            await self._lease.release()
            await self._label(self._pod, leader=False)

    async def _follow_lease(self) -> None:
        loop = asyncio.get_running_loop()
        next_label_check = 0.0
        while True:
            try:
                if self._lease.held and not self.active:
                    await self._take_over()
                    next_label_check = 0.0
                elif self.active and loop.time() >= next_label_check:
                    await self._claim_label()
                    next_label_check = loop.time() + self._lease.seconds
                elif not self._lease.held and self._labelled is not False:
                    log.info("standing by")
                    await self._label(self._pod, leader=False)
                    self._labelled = False
            except ApiError as error:
                log.warning("cannot update the leader label", extra={"error": str(error)})
                await asyncio.sleep(1)  # so that a lasting failure does not flood the log
            await asyncio.sleep(_POLL_SECONDS)

    async def _take_over(self) -> None:
        """Once our own write comes back through the watch, so has every bind of the last leader."""
        term = self._lease.term
        marked = await self._patch(self._pod, {"annotations": {TAKEOVER: uuid.uuid4().hex}})
        if marked is None:
            log.warning(
                "this replica's pod does not exist, so no Service can find it", extra={"pod": self._pod}
            )
        await self._cache.catch_up(marked["metadata"]["resourceVersion"] if marked else "")
        self._caught_up_in_term = term
        if self.active:
            log.info("leading")

    async def _claim_label(self) -> None:
        selector = f"{LEADER_LABEL}={self._lease.name}"
        pages = self._client.pages(PODS, self._namespace, labelSelector=selector, resourceVersion="0")
        labelled = {pod["metadata"]["name"] async for page in pages for pod in page.get("items") or ()}
        self._labelled = True
        for pod in (self._pod, *(labelled - {self._pod})):
            if self.active:
                await self._label(pod, leader=pod == self._pod)

    async def _label(self, pod: str, leader: bool) -> None:
        await self._patch(pod, {"labels": {LEADER_LABEL: self._lease.name if leader else None}})

    async def _patch(self, pod: str, metadata: Json) -> Json | None:
        path = path_of(PODS, self._namespace, pod)
        try:
            return await self._client.call("PATCH", path, {"metadata": metadata}, self._lease.seconds / 3)
        except NotFound:
            return None


@contextlib.asynccontextmanager
async def _briefly() -> AsyncIterator[None]:
    with contextlib.suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_RESIGN_SECONDS):
            yield
