"""Changes the lists that we keep in a node's annotations, without losing another writer's entries."""

import asyncio
import contextlib
from collections.abc import Callable

from extender.kube.api import Api, Conflict
from extender.kube.kinds import NODES
from extender.model.node_notes import AnyNote, NoteList

_WRITES = 10


class NoteWriter:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._turn = asyncio.Lock()  # our own writes would only make each other start again

    async def rewrite(
        self,
        node: str,
        notes: NoteList[AnyNote],
        change: Callable[[tuple[AnyNote, ...]], tuple[AnyNote, ...]],
    ) -> None:
        async with self._turn:
            for _ in range(_WRITES):
                metadata = (await self._api.read(NODES, node))["metadata"]
                kept = notes.read(metadata.get("annotations", {}))
                if (wanted := change(kept)) == kept:
                    return
                annotations = notes.as_annotation(wanted)
                changes = {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
                with contextlib.suppress(Conflict):
                    await self._api.patch(NODES, node, "", {"metadata": changes})
                    return
        raise Conflict(f"{node} keeps changing")
