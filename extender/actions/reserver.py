"""Writes reservations on nodes, and removes those that are spent."""

import contextlib
from datetime import datetime
from functools import partial
from itertools import filterfalse
from typing import Any

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.node_annotations.record_list import RecordList, expiry
from extender.model.node_annotations.reservations import RESERVATIONS, Reservation

_WATCH_SECONDS = 10.0


class Reserver:
    def __init__(
        self, writer: AnnotationWriter, cluster: Cluster, records: RecordList[Any] = RESERVATIONS
    ) -> None:
        self._writer = writer
        self._cluster = cluster
        self._records = records

    async def reserve(self, node: str, reservation: Reservation) -> None:
        """Returns once our own cache has it, which is when filter and bind begin to enforce it."""
        await self._writer.rewrite(node, self._records, partial(_with, reservation))
        if not await comes_true(lambda: self._shows(node, reservation), _WATCH_SECONDS):
            raise ApiError(f"the watch did not show the reservation on {node}")

    async def extend(self, node: str, uid: str, until: float) -> None:
        """One that is spent and gone stays gone."""

        def extended(each: Reservation) -> Reservation:
            return _lasting(each, expiry(until)) if each.uid == uid else each

        await self._writer.tidy(node, self._records, partial(map, extended))

    async def cancel(self, node: str, uid: str) -> None:
        with contextlib.suppress(ApiError):  # it expires by itself
            await self._writer.rewrite(node, self._records, lambda kept: (r for r in kept if r.uid != uid))

    async def sweep(self) -> None:
        """Removes only the very entries that were seen to be spent, and so no renewal."""
        for node, reservations in list(self._cluster.nodes.reservations.items()):
            ours = (each for each in reservations if type(each) is self._records.kind)
            spent = [each for each in ours if not self._cluster.holds.is_live(each, node)]
            if spent and not self._cluster.nodes.is_outside_pool(node):
                await self._writer.tidy(node, self._records, partial(filterfalse, spent.__contains__))

    def _shows(self, node: str, reservation: Reservation) -> bool:
        """That one, or a renewal of it."""
        kept = self._cluster.nodes.reservations.get(node, ())
        return any(each.uid == reservation.uid and each.expires >= reservation.expires for each in kept)


def _with(reservation: Reservation, kept: tuple[Reservation, ...]) -> tuple[Reservation, ...]:
    """A renewal never shortens it: another victim's grace period may be longer."""
    expires = max(each.expires for each in (reservation, *kept) if each.uid == reservation.uid)
    others = (each for each in kept if each.uid != reservation.uid)
    return (*others, _lasting(reservation, expires))


def _lasting(reservation: Reservation, until: datetime) -> Reservation:
    return reservation.model_copy(update={"expires": max(reservation.expires, until)})
