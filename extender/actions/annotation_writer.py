"""Changes the lists that we keep in a node's annotations, without losing another writer's entries."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from typing import TypeAlias

from cachetools import TTLCache

from extender.kube.api import Api, ApiError, Conflict
from extender.kube.kinds import NODES
from extender.model.node_annotations.record_list import AnyRecord, RecordList

log = logging.getLogger(__name__)

_MAX_WRITES = 10  # any other write to the node, such as the kubelet's, makes ours conflict
_RETRY_SECONDS = 2.0  # sweeps skip a node for this long after a failed write
_MAX_FAILING_NODES = 10_000

# From the records that a node has to those that it should have. It is called again after a conflict.
_Edit: TypeAlias = Callable[[tuple[AnyRecord, ...]], Iterable[AnyRecord]]


class AnnotationWriter:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._turn = asyncio.Lock()  # our own writes would only make each other start again
        self._failing = TTLCache[str, bool](_MAX_FAILING_NODES, _RETRY_SECONDS)

    async def tidy(self, node: str, records: RecordList[AnyRecord], change: _Edit[AnyRecord]) -> None:
        """As `rewrite`, but a failure is only logged, so that one node cannot hold up a sweep."""
        try:
            if node not in self._failing:
                await self.rewrite(node, records, change)
        except ApiError as error:
            log.warning("cannot update a node's annotations", extra={"node": node, "error": str(error)})
            self._failing[node] = True

    async def rewrite(self, node: str, records: RecordList[AnyRecord], change: _Edit[AnyRecord]) -> None:
        async with self._turn:
            for _ in range(_MAX_WRITES):
                metadata = (await self._api.read(NODES, node))["metadata"]
                kept = records.read(stored := metadata.get("annotations", {}))
                if (wanted := tuple(change(kept))) == kept:
                    return
                annotations = records.as_annotation(wanted, over=stored)
                changes = {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
                with contextlib.suppress(Conflict):
                    await self._api.patch(NODES, node, "", {"metadata": changes})
                    return
        raise Conflict(f"{node} keeps changing")
