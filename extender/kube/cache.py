"""The informers together: whether the cluster state is complete and fresh, and reading through a miss."""

import asyncio
import contextlib
import logging
from collections.abc import Collection, Iterable
from typing import Protocol

from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.kube.catalog_kinds import FOR_VERBS
from extender.kube.client import KubeClient
from extender.kube.informer import Informer
from extender.kube.kinds import NODES, PODS, MirroredKind
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

NOT_SYNCED = "kube-extender has not finished reading the cluster"
READ_THROUGH_SECONDS = 0.5  # a tenth of the 5 s that kube-scheduler waits for a verb
MAX_READ_THROUGH = 32  # as many calls as the client makes at once
_CATCH_UP_SECONDS = 2.0  # a healthy watch needs milliseconds; after this, we list again
# How long we wait for the list of a kind that only some pods need. After that, those pods wait for it.
OPTIONAL_LIST_SECONDS = 5.0
_FRESHNESS_SECONDS = 0.25  # the check reads only memory, so it can be frequent


class Cache(Protocol):
    @property
    def synced(self) -> bool: ...

    @property
    def stale(self) -> bool: ...

    @property
    def stale_kinds(self) -> Collection[str]:
        """The optional kinds whose watch is failing. Only the pods that need one of them wait."""

    @property
    def forbidden_kinds(self) -> Collection[str]:
        """The optional kinds that we have never had the right to read."""

    async def read_through(self, node_names: Iterable[str]) -> None:
        """Try, within a deadline, to learn about nodes that the watch has not delivered yet."""


class FixedCache:
    """For a cluster state that nothing feeds."""

    synced = True
    stale = False
    stale_kinds = ()
    forbidden_kinds = ()

    async def read_through(self, node_names: Iterable[str]) -> None:
        """There is nowhere to read from."""


class LiveCache:
    def __init__(
        self,
        client: KubeClient,
        cluster: Cluster,
        metrics: Metrics,
        watch_seconds: int,
        kinds: tuple[MirroredKind, ...] = FOR_VERBS,
    ) -> None:
        self._client = client
        self._cluster = cluster
        self._informers = [Informer(client, kind, cluster, metrics, watch_seconds) for kind in kinds]
        self._pods = next(each for each in self._informers if each.kind.name == PODS.name)
        self._nodes = next(each for each in self._informers if each.kind.name == NODES.name)
        self._stale: set[Informer] = set()
        cluster.on_pool_joined = self._list_pods_on
        for plural in {kind.plural for kind in kinds}:
            self._expose(plural, metrics)

    @property
    def synced(self) -> bool:
        return self._cluster.knows_pods

    @property
    def stale(self) -> bool:
        return any(informer.silent for informer in self._informers if not informer.kind.optional)

    @property
    def stale_kinds(self) -> Collection[str]:
        return sorted({informer.kind.plural for informer in self._stale})

    @property
    def forbidden_kinds(self) -> Collection[str]:
        return sorted({informer.kind.plural for informer in self._informers if informer.forbidden})

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            lists = {}
            for informer in self._informers:
                lists[informer] = informer.refresh()
                tasks.create_task(informer.run())
                # One after another: nodes say which pods are outside the pool and need not be kept.
                if not informer.kind.optional:
                    await lists[informer]
            await self._wait_briefly(lists)
            self._cluster.knows_pods = True
            while True:
                await asyncio.sleep(_FRESHNESS_SECONDS)
                self._check_freshness()

    async def _wait_briefly(self, lists: dict[Informer, asyncio.Future[None]]) -> None:
        await asyncio.wait(lists.values(), timeout=OPTIONAL_LIST_SECONDS)
        for informer, listed in lists.items():
            informer.failing |= not listed.done()
        self._check_freshness()

    def _check_freshness(self) -> None:
        for informer in self._informers:
            stale = informer.failing or informer.silent
            if informer.kind.optional and stale != (informer in self._stale):
                self._stale ^= {informer}
                informer.kind.mark_stale(self._cluster, stale)
                fields = {"kind": informer.kind.plural}
                if stale:
                    log.warning("a kind is stale, so the pods that need it wait", extra=fields)
                else:
                    log.info("a kind is fresh again", extra=fields)

    async def catch_up(self, pod_version: str) -> None:
        """Returns once every pod change up to this version is in, from the watch or else a new list."""
        give_up_at = self._cluster.clock() + _CATCH_UP_SECONDS
        while pod_version and not self.stale and self._cluster.clock() < give_up_at:
            if self._pods.has_seen(pod_version):
                return
            await asyncio.sleep(0.01)  # no replica answers until this ends
        lists = {informer: informer.refresh() for informer in self._informers}
        await asyncio.gather(*(listed for informer, listed in lists.items() if not informer.kind.optional))
        await self._wait_briefly(lists)

    async def read_through(self, node_names: Iterable[str]) -> None:
        names = [name for name in dict.fromkeys(node_names) if name][:MAX_READ_THROUGH]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(READ_THROUGH_SECONDS):
                await asyncio.gather(*map(self._read_node, names))

    async def _read_node(self, name: str) -> None:
        with contextlib.suppress(ApiError):
            raw = await self._client.read(NODES, name)
            if not self._cluster.nodes.get(name):  # the watch may have got there first, with a newer copy
                self._nodes.put(raw)

    def _list_pods_on(self, node: str) -> None:
        def admit() -> None:
            self._cluster.joining.discard(node)
            self._cluster.changed(Change.NODE, node)

        self._cluster.joining.add(node)
        self._pods.backfill(f"spec.nodeName={node}", admit)

    def _expose(self, plural: str, metrics: Metrics) -> None:
        cluster, informers = self._cluster, [each for each in self._informers if each.kind.plural == plural]
        metrics.cache_set_aside.labels(plural).set_function(lambda: sum(len(i.set_aside) for i in informers))
        informer, kind = informers[0], informers[0].kind
        if kind.optional:
            metrics.cache_kind_stale.labels(plural).set_function(lambda: plural in self.stale_kinds)
        if len(informers) > 1:  # several groups or versions share the name, and most clusters serve none
            return
        metrics.cache_age.labels(plural).set_function(lambda: cluster.clock() - informer.heard_at)
        metrics.cache_objects.labels(plural).set_function(lambda: len(kind.keys(cluster)))
