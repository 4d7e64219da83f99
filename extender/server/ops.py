"""The ops port: probes and metrics. It needs no certificate, so it shows nothing of the cluster."""

from typing import NamedTuple

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from extender.actions.leadership import Leadership
from extender.actions.pacing import at_leisure
from extender.kube.cache import Cache
from extender.server.bodies import JsonReply
from extender.telemetry.metrics import Metrics


def create_ops_app(cache: Cache, leadership: Leadership, metrics: Metrics) -> FastAPI:
    app = FastAPI(openapi_url=None)
    metrics.cache_synced.set_function(lambda: cache.synced)
    metrics.cache_stale.set_function(lambda: cache.stale)
    metrics.leader.set_function(lambda: leadership.active)

    @app.get("/livez")
    async def livez() -> Response:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> Response:
        # A stale cache stays ready: kube-scheduler still makes its own checks, but stops without us.
        return PlainTextResponse("ok\n") if cache.synced else PlainTextResponse("not synced\n", 503)

    @app.get("/healthz")
    async def healthz() -> Response:
        state = {"synced": cache.synced, "stale": cache.stale, "leader": leadership.active}
        healthy = cache.synced and not cache.stale and not cache.stale_kinds
        return JsonReply(state | {"staleKinds": cache.stale_kinds}, 200 if healthy else 503)

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(await _page_of(metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


class _Family(NamedTuple):
    metric: Metric

    def collect(self) -> list[Metric]:
        return [self.metric]


async def _page_of(metrics: Metrics) -> bytes:
    """It is long with hundreds of teams."""
    return b"".join(await at_leisure(generate_latest(_Family(each)) for each in metrics.registry.collect()))
