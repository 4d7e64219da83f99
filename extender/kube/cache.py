"""The informers together: whether the cluster state is complete and fresh, and reading through a miss."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Protocol

from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.kube.catalog_kinds import FOR_VERBS
from extender.kube.client import KubeClient
from extender.kube.informer import Informer
from extender.kube.kinds import NODES, PODS, MirroredKind
from extender.telemetry.metrics import Metrics

NOT_SYNCED = "kube-extender has not finished reading the cluster"
READ_THROUGH_SECONDS = 0.5
MAX_READ_THROUGH = 32
_STALE_AFTER_WATCHES = 3
_CATCH_UP_SECONDS = 2.0


class Cache(Protocol):
    @property
    def synced(self) -> bool: ...

    @property
    def stale(self) -> bool: ...

    async def read_through(self, node_names: Iterable[str]) -> None:
        """Try, within a deadline, to learn about nodes that the watch has not delivered yet."""


class FixedCache:
    """For a cluster state that nothing feeds."""

    synced = True
    stale = False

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
        self._stale_after = _STALE_AFTER_WATCHES * watch_seconds
        self._informers = [Informer(client, kind, cluster, metrics, watch_seconds) for kind in kinds]
        self._pods = next(each for each in self._informers if each.kind.name == PODS.name)
        cluster.on_pool_joined = self._list_pods_on
        for informer in self._informers:
            self._expose(informer, metrics)

    @property
    def synced(self) -> bool:
        return self._cluster.knows_pods

    @property
    def stale(self) -> bool:
        oldest = min(informer.heard_at for informer in self._informers if not informer.kind.optional)
        return self._cluster.clock() - oldest > self._stale_after

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # One after another: nodes say which pods are outside the pool and need not be kept.
            for informer in self._informers:
                first_list = informer.refresh()
                tasks.create_task(informer.run())
                await first_list
            self._cluster.knows_pods = True

    async def catch_up(self, pod_version: str) -> None:
        """Returns once every pod change up to this version is in, from the watch or else a new list."""
        give_up_at = self._cluster.clock() + _CATCH_UP_SECONDS
        while pod_version and not self.stale and self._cluster.clock() < give_up_at:
            if self._pods.has_seen(pod_version):
                return
            await asyncio.sleep(0.01)
        await asyncio.gather(*(informer.refresh() for informer in self._informers))

    async def read_through(self, node_names: Iterable[str]) -> None:
        names = [name for name in dict.fromkeys(node_names) if name][:MAX_READ_THROUGH]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(READ_THROUGH_SECONDS):
                await asyncio.gather(*map(self._read_node, names))

    async def _read_node(self, name: str) -> None:
        with contextlib.suppress(ApiError):
            raw = await self._client.read(NODES, name)
            if not self._cluster.nodes.get(name):  # the watch may have got there first, with a newer copy
                NODES.put(self._cluster, raw)

    def _list_pods_on(self, node: str) -> None:
        def admit() -> None:
            self._cluster.joining.discard(node)
            self._cluster.changes[Change.NODE] += 1

        self._cluster.joining.add(node)
        self._pods.backfill(f"spec.nodeName={node}", admit)

    def _expose(self, informer: Informer, metrics: Metrics) -> None:
        cluster, kind = self._cluster, informer.kind
        if kind.name == "PodGroup":  # two API groups share the name, and most clusters serve neither
            return
        metrics.cache_age.labels(kind.plural).set_function(lambda: cluster.clock() - informer.heard_at)
        metrics.cache_objects.labels(kind.plural).set_function(lambda: len(kind.keys(cluster)))
