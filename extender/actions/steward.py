"""The serving leader's care of reservations and departures, whoever wrote them."""

import asyncio
import logging

from extender.actions.leadership import Leadership
from extender.actions.note_writer import NoteWriter
from extender.actions.reserver import Reserver
from extender.actions.steerer import Steerer
from extender.kube.api import Api, ApiError
from extender.kube.cache import Cache
from extender.placement.engine import Engine

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_RETRY_SECONDS = 2.0


async def tend_notes(engine: Engine, api: Api, cache: Cache, leadership: Leadership) -> None:
    writer = NoteWriter(api)
    reserver, steerer = Reserver(writer, engine.cluster), Steerer(writer, engine.cluster)
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        if not leadership.active or not cache.synced or cache.stale:
            continue
        try:
            await steerer.tend(steers=engine.policy.enforcement == "active")
            await reserver.sweep()
        except ApiError as error:
            log.warning("cannot update a node's annotations", extra={"error": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)
