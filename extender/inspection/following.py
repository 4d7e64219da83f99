"""Keeps a cluster state current for a display."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from extender.cluster.state import Cluster
from extender.kube.cache import LiveCache
from extender.kube.catalog_kinds import FOR_TOOLS
from extender.kube.client import KubeClient
from extender.kube.kinds import NODES, PODS
from extender.kube.read_once import check_access
from extender.telemetry.metrics import Metrics

_WATCH_SECONDS = 5  # a lost connection shows soon after
_FRAME_SECONDS = 1.0


async def display_cache(client: KubeClient, cluster: Cluster) -> LiveCache:
    """It has yet to be run. An account that may list only nodes and pods is enough."""
    await check_access(client, (NODES, PODS))
    kinds = tuple(replace(kind, optional=kind not in (NODES, PODS)) for kind in FOR_TOOLS)
    return LiveCache(client, cluster, Metrics(), _WATCH_SECONDS, kinds)


async def follow(client: KubeClient, cluster: Cluster, draw: Callable[[bool], None]) -> None:
    """Calls `draw`, with whether the state is stale, after changes and at most once a second."""
    cache = await display_cache(client, cluster)
    feeding, drawn = asyncio.create_task(cache.run()), None
    try:
        while not feeding.done():
            if cache.synced and drawn != (now := (cluster.revision, len(cluster.pods), cache.stale)):
                drawn = now
                draw(cache.stale)
            await asyncio.wait([feeding], timeout=_FRAME_SECONDS if drawn else 0.05)
        feeding.result()
    finally:
        feeding.cancel()
        await asyncio.wait([feeding])
