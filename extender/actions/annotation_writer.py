"""Changes the lists that we keep in a node's annotations, without losing another writer's entries."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from cachetools import TTLCache

from extender.kube.api import Api, ApiError, Conflict
from extender.kube.kinds import NODES
from extender.model.node_annotations.record_list import AnyRecord, RecordList

log = logging.getLogger(__name__)

_WRITES = 10
_RETRY_SECONDS = 2.0
_MAX_FAILING_NODES = 10_000


class AnnotationWriter:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._turn = asyncio.Lock()  # our own writes would only make each other start again
        self._failing = TTLCache[str, bool](_MAX_FAILING_NODES, _RETRY_SECONDS)

    async def tidy(
        self,
        node: str,
        records: RecordList[AnyRecord],
        change: Callable[[tuple[AnyRecord, ...]], tuple[AnyRecord, ...]],
    ) -> None:
        """For a sweep over many nodes, which one that cannot be written must not hold up."""
        try:
            if node not in self._failing:
                await self.rewrite(node, records, change)
        except ApiError as error:
            log.warning("cannot update a node's annotations", extra={"node": node, "error": str(error)})
            self._failing[node] = True

    async def rewrite(
        self,
        node: str,
        records: RecordList[AnyRecord],
        change: Callable[[tuple[AnyRecord, ...]], tuple[AnyRecord, ...]],
    ) -> None:
        async with self._turn:
            for _ in range(_WRITES):
                metadata = (await self._api.read(NODES, node))["metadata"]
                kept = records.read(stored := metadata.get("annotations", {}))
                if (wanted := change(kept)) == kept:
                    return
                annotations = records.as_annotation(wanted, over=stored)
                changes = {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
                with contextlib.suppress(Conflict):
                    await self._api.patch(NODES, node, "", {"metadata": changes})
                    return
        raise Conflict(f"{node} keeps changing")
