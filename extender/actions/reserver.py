"""Writes reservations on nodes, and removes those that are spent."""

import contextlib

from extender.actions.note_writer import NoteWriter
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.reservations import RESERVATIONS, Reservation
from extender.placement.reserved import is_live

_WATCH_SECONDS = 10.0


class Reserver:
    def __init__(self, writer: NoteWriter, cluster: Cluster) -> None:
        self._writer = writer
        self._cluster = cluster

    def node_reserved_for(self, uid: str) -> str | None:
        for node, reservations in self._cluster.nodes.reservations.items():
            if any(each.uid == uid and is_live(self._cluster, each) for each in reservations):
                return node
        return None

    async def reserve(self, node: str, reservation: Reservation) -> None:
        """Returns once our own cache has it, which is when filter and bind begin to enforce it."""
        await self._writer.rewrite(
            node, RESERVATIONS, lambda kept: (*(r for r in kept if r.uid != reservation.uid), reservation)
        )
        if not await comes_true(lambda: self._shows(node, reservation), _WATCH_SECONDS):
            raise ApiError(f"the watch did not show the reservation on {node}")

    async def cancel(self, node: str, uids: set[str]) -> None:
        with contextlib.suppress(ApiError):  # it expires by itself
            await self._remove(node, uids)

    async def sweep(self) -> None:
        for node, reservations in list(self._cluster.nodes.reservations.items()):
            spent = {each.uid for each in reservations if not is_live(self._cluster, each)}
            if spent and not self._cluster.nodes.is_outside_pool(node):
                await self._remove(node, spent)

    async def _remove(self, node: str, uids: set[str]) -> None:
        await self._writer.rewrite(
            node, RESERVATIONS, lambda kept: tuple(r for r in kept if r.uid not in uids)
        )

    def _shows(self, node: str, reservation: Reservation) -> bool:
        """That one, or a renewal of it."""
        kept = self._cluster.nodes.reservations.get(node, ())
        return any(each.uid == reservation.uid and each.expires >= reservation.expires for each in kept)
