"""What the rebalancer writes on nodes: before a move, and after one that did not help."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.evictor import CalledOff
from extender.actions.reserver import Reserver
from extender.actions.steerer import Steerer
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.node_annotations.departures import Departure
from extender.model.node_annotations.record_list import expiry
from extender.model.node_annotations.reservations import ARRIVALS, await_replacement, reserve
from extender.rebalance.planning.plan import Batch, Beneficiary, Move
from extender.rebalance.state.census import Census

log = logging.getLogger(__name__)

_WATCH_SECONDS = 10.0
# Until a pod is evicted, room is kept only for the acknowledgement and this long. So a rebalancer that is
# killed in between keeps others out for seconds, and not for the whole time that a move may take.
_EVICTING_SECONDS = 15.0
# A reservation is not rewritten to gain less than this, or each move would write to every node of its gang.
_RENEWAL_SECONDS = 5.0
_SHUTDOWN_SECONDS = 5.0
_NO_ACKNOWLEDGEMENT = (
    "no kube-extender acknowledged the move: it must be serving, with enforcement active "
    "and the right to patch nodes"
)


@dataclass
class MoveRecords:
    """For one round."""

    writer: AnnotationWriter
    cluster: Cluster
    census: Census
    acknowledge_seconds: float
    remember_seconds: float

    def __post_init__(self) -> None:
        self._reserver = Reserver(self.writer, self.cluster)
        self._arrivals = Reserver(self.writer, self.cluster, ARRIVALS)
        self._steerer = Steerer(self.writer, self.cluster)
        self._announced: set[str] = set()
        self._reserved_until: dict[str, float] = {}  # by the UID of a beneficiary
        self._released: set[int] = set()  # batches, by identity
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # to write a batch's reservations
        self._is_unheard = False  # once one move has waited in vain, the others need not

    async def announce(self, move: Move, batch: Batch, seconds: float) -> None:
        """Returns once the serving extender will steer the replacement, and keep the room at both ends."""
        if not (placed := move.steered_to):
            return
        if self._is_unheard:
            raise CalledOff(_NO_ACKNOWLEDGEMENT)
        cluster = self.cluster
        until = cluster.wall_clock() + self.acknowledge_seconds + _EVICTING_SECONDS
        self._announced.add(move.pod.uid)
        neighbours = cluster.assumed.pods_on(cluster.nodes.slot_of(placed.node))
        await self._arrivals.reserve(placed.node, await_replacement(placed, neighbours, until))
        await self._reserve(batch, until)
        departure = self._departure(move, batch.beneficiary, seconds + self.acknowledge_seconds)
        if not await self._steerer.begin(move.pod.node, departure, self.acknowledge_seconds):
            self._is_unheard = True
            raise CalledOff(_NO_ACKNOWLEDGEMENT)

    async def confirm(self, move: Move, batch: Batch, seconds: float) -> None:
        """The pod has been evicted, so the room is needed until the move is over."""
        until = self.cluster.wall_clock() + seconds + self.acknowledge_seconds
        await _tidy(self._extend(batch, until + seconds))  # also for the wait for the next move's turn
        if move.steered_to:
            await _tidy(self._arrivals.extend(move.steered_to.node, move.pod.uid, until))

    async def withdraw(self, move: Move) -> None:
        if move.steered_to and move.pod.uid in self._announced:
            await _tidy(self._arrivals.cancel(move.steered_to.node, move.pod.uid))
            await _tidy(self._steerer.end(move.pod.node, move.pod.uid))

    def is_reserved(self, beneficiary: Beneficiary) -> bool:
        return beneficiary.placed.node in self.cluster.holds.nodes_reserved_for(beneficiary.placed.uid)

    async def release(self, batch: Batch) -> None:
        """For a gang, also what an earlier round reserved."""
        if id(batch) not in self._released:
            self._released.add(id(batch))
            await _tidy(self._cancel(batch))

    async def remember(
        self, move: Move, beneficiary: Beneficiary | None = None, unreplaced: bool = False
    ) -> None:
        """Returns once the next round is sure to know of it."""
        census, node = self.census, move.pod.node
        record = self._departure(move, beneficiary, self.remember_seconds, unreplaced)
        try:
            await self._steerer.remember_unhelpful(node, record)
            if await comes_true(lambda: record in census.unhelpful_moves.get(node, ()), _WATCH_SECONDS):
                return
        except ApiError as error:
            log.warning("cannot record an unhelpful move", extra={"node": node, "error": str(error)})
        census.keep_in_mind(record)

    async def forget_expired(self) -> None:
        """The extender removes departures too, but there may be none."""
        now = self.cluster.wall_clock()
        with contextlib.suppress(ApiError):  # what has expired has no effect
            await self._steerer.tend(steers=False)
            for node, moves in list(self.census.unhelpful_moves.items()):
                if not all(move.holds_at(now) for move in moves):
                    await self._steerer.forget_expired(node)

    async def _reserve(self, batch: Batch, until: float) -> None:
        """Every move of the batch waits here until all the beneficiaries have their room."""
        async with self._turns[id(batch)]:
            for each in batch.beneficiaries:
                pod = each.placed
                if id(batch) in self._released or (self.is_reserved(each) and self._lasts(each, until)):
                    continue
                self._reserved_until[pod.uid] = until
                await self._reserver.reserve(pod.node, reserve(pod, until))
                for node in set(self.cluster.holds.nodes_reserved_for(pod.uid)) - {pod.node}:
                    await self._reserver.cancel(node, pod.uid)  # an earlier round's choice

    async def _extend(self, batch: Batch, until: float) -> None:
        for each in batch.beneficiaries:
            if not self._lasts(each, until):
                await self._reserver.extend(each.placed.node, each.placed.uid, until)
                self._reserved_until[each.placed.uid] = until

    def _lasts(self, beneficiary: Beneficiary, until: float) -> bool:
        return self._reserved_until.get(beneficiary.placed.uid, 0) > until - _RENEWAL_SECONDS

    async def _cancel(self, batch: Batch) -> None:
        async with self._turns[id(batch)]:
            for _, pod in batch.beneficiaries:
                nodes = set(self.cluster.holds.nodes_reserved_for(pod.uid) if batch.is_for_gang else ())
                if pod.uid in self._reserved_until:
                    nodes.add(pod.node)
                for node in nodes:
                    await self._reserver.cancel(node, pod.uid)

    def _departure(
        self, move: Move, beneficiary: Beneficiary | None, seconds: float, unreplaced: bool = False
    ) -> Departure:
        return Departure(
            expires=expiry(self.cluster.wall_clock() + seconds),
            namespace=move.pod.namespace,
            controller=move.resident.controller,
            uid=move.pod.uid,
            to=move.to or "",
            beneficiary=beneficiary.placed.uid if beneficiary else "",
            unreplaced=unreplaced,
        )


def is_shutting_down() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _tidy(removal: Awaitable[None]) -> None:
    """Records expire by themselves, so they are no reason to hold up a shutdown."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(removal, _SHUTDOWN_SECONDS if is_shutting_down() else None)
