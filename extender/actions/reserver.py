"""Writes reservations on nodes, and removes those that are spent."""

import asyncio
import contextlib
from collections.abc import Callable

from extender.cluster.state import Cluster
from extender.kube.api import Api, ApiError, Conflict
from extender.kube.kinds import NODES
from extender.model.reservations import Reservation, as_annotation, read_reservations
from extender.placement.reserved import is_live

_WRITES = 5
_ACKNOWLEDGE_SECONDS = 10.0
_POLL_SECONDS = 0.02


class Reserver:
    def __init__(self, api: Api, cluster: Cluster) -> None:
        self._api = api
        self._cluster = cluster

    def node_reserved_for(self, uid: str) -> str | None:
        for node, reservations in self._cluster.nodes.reservations.items():
            if any(each.uid == uid and is_live(self._cluster, each) for each in reservations):
                return node
        return None

    async def reserve(self, node: str, reservation: Reservation) -> None:
        """Returns once our own cache has it, which is when filter and bind begin to enforce it."""
        await self._rewrite(
            node, lambda others: (*(r for r in others if r.uid != reservation.uid), reservation)
        )
        for _ in range(int(_ACKNOWLEDGE_SECONDS / _POLL_SECONDS)):
            if reservation in self._cluster.nodes.reservations.get(node, ()):
                return
            await asyncio.sleep(_POLL_SECONDS)
        raise ApiError(f"the watch did not show the reservation on {node}")

    async def cancel(self, node: str, uids: set[str]) -> None:
        with contextlib.suppress(ApiError):  # it expires by itself
            await self._rewrite(node, lambda all_of_them: tuple(r for r in all_of_them if r.uid not in uids))

    async def sweep(self) -> None:
        for node, reservations in list(self._cluster.nodes.reservations.items()):
            if spent := {each.uid for each in reservations if not is_live(self._cluster, each)}:
                await self.cancel(node, spent)

    async def _rewrite(
        self, node: str, change: Callable[[tuple[Reservation, ...]], tuple[Reservation, ...]]
    ) -> None:
        for _ in range(_WRITES):
            metadata = (await self._api.read(NODES, node))["metadata"]
            annotations = as_annotation(change(read_reservations(metadata.get("annotations", {}))))
            with contextlib.suppress(Conflict):
                changes = {
                    "metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
                }
                await self._api.patch(NODES, node, "", changes)
                return
        raise Conflict(f"{node} keeps changing")
