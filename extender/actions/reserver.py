"""Writes reservations on nodes, and removes those that are spent."""

import contextlib
from functools import partial

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.node_annotations.reservations import RESERVATIONS, Reservation

_WATCH_SECONDS = 10.0


class Reserver:
    def __init__(self, writer: AnnotationWriter, cluster: Cluster) -> None:
        self._writer = writer
        self._cluster = cluster

    def node_reserved_for(self, uid: str) -> str | None:
        return next(iter(self._cluster.holds.nodes_reserved_for(uid)), None)

    async def reserve(self, node: str, reservation: Reservation) -> None:
        """Returns once our own cache has it, which is when filter and bind begin to enforce it."""
        await self._writer.rewrite(node, RESERVATIONS, partial(_with, reservation))
        if not await comes_true(lambda: self._shows(node, reservation), _WATCH_SECONDS):
            raise ApiError(f"the watch did not show the reservation on {node}")

    async def cancel(self, node: str, uids: set[str]) -> None:
        with contextlib.suppress(ApiError):  # it expires by itself
            await self._writer.rewrite(
                node, RESERVATIONS, lambda kept: tuple(each for each in kept if each.uid not in uids)
            )

    async def sweep(self) -> None:
        """Removes only the very entries that were seen to be spent, and so no renewal."""
        for node, reservations in list(self._cluster.nodes.reservations.items()):
            spent = [each for each in reservations if not self._cluster.holds.is_live(each)]
            if spent and not self._cluster.nodes.is_outside_pool(node):
                await self._writer.tidy(node, RESERVATIONS, partial(_without, spent))

    def _shows(self, node: str, reservation: Reservation) -> bool:
        """That one, or a renewal of it."""
        kept = self._cluster.nodes.reservations.get(node, ())
        return any(each.uid == reservation.uid and each.expires >= reservation.expires for each in kept)


def _with(reservation: Reservation, kept: tuple[Reservation, ...]) -> tuple[Reservation, ...]:
    """A renewal never shortens it: another victim's grace period may be longer."""
    expires = max(each.expires for each in (reservation, *kept) if each.uid == reservation.uid)
    others = (each for each in kept if each.uid != reservation.uid)
    return (*others, reservation.model_copy(update={"expires": expires}))


def _without(spent: list[Reservation], kept: tuple[Reservation, ...]) -> tuple[Reservation, ...]:
    return tuple(each for each in kept if each not in spent)
