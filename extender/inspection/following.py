"""Keeps a cluster state current for a display."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.kube.cache import LiveCache
from extender.kube.client import path_of
from extender.kube.kinds import NODES, PODS
from extender.kube.one_look import connected
from extender.model.errors import InvalidInput
from extender.telemetry.metrics import Metrics

_WATCH_SECONDS = 10
_FRAME_SECONDS = 1.0


async def follow(kubeconfig: Path | None, cluster: Cluster, draw: Callable[[bool], None]) -> None:
    """Calls `draw`, with whether the state is stale, after changes and at most once a second."""
    async with connected(kubeconfig) as client:
        for kind in NODES, PODS:
            try:  # the cache would retry a wrong address or a missing right for ever
                await client.call("GET", f"{path_of(kind)}?limit=1")
            except ApiError as error:
                raise InvalidInput(f"cannot list {kind.plural}: {error}") from None
        cache = LiveCache(client, cluster, Metrics(), _WATCH_SECONDS, (NODES, PODS))
        feeding, drawn = asyncio.create_task(cache.run()), None
        try:
            while not feeding.done():
                if cache.synced and drawn != (now := (cluster.revision, cache.stale)):
                    drawn = now
                    draw(cache.stale)
                await asyncio.wait([feeding], timeout=_FRAME_SECONDS if drawn else 0.05)
            feeding.result()
        finally:
            feeding.cancel()
            await asyncio.wait([feeding])
