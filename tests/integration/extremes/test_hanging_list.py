"""A list of an optional kind that is never answered."""

import asyncio

from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube import cache
from extender.kube.catalog_kinds import FOR_VERBS
from extender.kube.kinds import NODES, PODS
from extender.telemetry.metrics import Metrics


class Unanswering:
    """Has no objects and no events, and never answers a list of namespaces."""

    async def pages(self, kind, **_):
        if kind.plural == "namespaces":
            await asyncio.Event().wait()
        yield {"metadata": {"resourceVersion": "1"}, "items": []}

    async def watch(self, *_, **__):
        yield await asyncio.Event().wait()


def test_the_cache_syncs_without_it_and_calls_it_stale(monkeypatch):
    monkeypatch.setattr(cache, "OPTIONAL_LIST_SECONDS", 0.01)
    kinds = (NODES, PODS, *(kind for kind in FOR_VERBS if kind.plural == "namespaces"))

    async def start():
        live = cache.LiveCache(Unanswering(), Cluster(), Metrics(), 30, kinds)
        running = asyncio.create_task(live.run())
        await comes_true(lambda: live.synced, 10)
        running.cancel()
        return live.synced, live.stale_kinds

    assert asyncio.run(start()) == (True, ["namespaces"])
