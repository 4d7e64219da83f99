"""Departures on nodes: the rebalancer writes one, and the serving leader acknowledges it."""

import contextlib
from functools import partial

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.node_annotations.departures import DEPARTURES, UNHELPFUL_MOVES, Departure

_Departures = tuple[Departure, ...]


class Steerer:
    def __init__(self, writer: AnnotationWriter, cluster: Cluster) -> None:
        self._writer = writer
        self._cluster = cluster

    async def begin(self, node: str, departure: Departure, seconds: float) -> bool:
        """Whether the leader acknowledged it in time. It has then seen the node's reservations too."""
        await self._writer.rewrite(node, DEPARTURES, partial(_with, departure))
        departures, wanted = self._cluster.nodes.departures, _acknowledged(departure)
        return await comes_true(lambda: wanted in departures.get(node, ()), seconds)

    async def end(self, node: str, uid: str) -> None:
        with contextlib.suppress(ApiError):  # it expires by itself
            await self._writer.rewrite(node, DEPARTURES, lambda kept: (d for d in kept if d.uid != uid))

    async def remember_unhelpful(self, node: str, move: Departure) -> None:
        now = self._cluster.wall_clock()
        await self._writer.rewrite(node, UNHELPFUL_MOVES, lambda kept: (*_tended((), now, kept), move))

    async def forget_expired(self, node: str) -> None:
        await self._writer.rewrite(node, UNHELPFUL_MOVES, partial(_tended, (), self._cluster.wall_clock()))

    async def tend(self, steers: bool) -> None:
        """Remove what has expired, and acknowledge the rest if we are the one who steers."""
        now = self._cluster.wall_clock()
        for node, seen in list(self._cluster.nodes.departures.items()):
            tended = partial(_tended, seen if steers else (), now)
            if tended(seen) != seen and not self._cluster.nodes.is_outside_pool(node):
                await self._writer.tidy(node, DEPARTURES, tended)


def _acknowledged(departure: Departure) -> Departure:
    return departure.model_copy(update={"acknowledged": True})


def _with(departure: Departure, kept: _Departures) -> _Departures:
    """It replaces any earlier departure of the same controller."""
    whose = departure.namespace, departure.controller
    return (*(each for each in kept if (each.namespace, each.controller) != whose), departure)


def _tended(seen: _Departures, now: float, kept: _Departures) -> _Departures:
    """Drops the expired departures, and acknowledges those that are among `seen`."""
    return tuple(_acknowledged(each) if each in seen else each for each in kept if each.holds_at(now))
