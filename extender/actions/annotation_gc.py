"""The serving leader acknowledges departures and removes spent records, whoever wrote them."""

import asyncio

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.leadership import Leadership
from extender.actions.reserver import Reserver
from extender.actions.steerer import Steerer
from extender.kube.api import Api
from extender.kube.cache import Cache
from extender.model.node_annotations.reservations import ARRIVALS, RESERVATIONS
from extender.placement.engine import Engine

_ROUND_SECONDS = 0.25


async def collect_garbage(engine: Engine, api: Api, cache: Cache, leadership: Leadership) -> None:
    writer = AnnotationWriter(api)
    steerer = Steerer(writer, engine.cluster)
    reservers = [Reserver(writer, engine.cluster, records) for records in (RESERVATIONS, ARRIVALS)]
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        if not leadership.active or not cache.synced or cache.stale:
            continue
        await steerer.tend(steers=engine.policy.enforcement == "active")
        for reserver in reservers:
            await reserver.sweep()
