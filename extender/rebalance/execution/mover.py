"""Makes one move: announce it, evict, and see the replacement Ready."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from extender.actions.evictor import Evictor
from extender.actions.reporter import Reporter
from extender.actions.waiting import comes_true
from extender.kube.api import ApiError, Conflict, NoAnswer, TooManyRequests
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.placement.engine import Engine
from extender.rebalance.execution.move_records import MoveRecords, is_shutting_down
from extender.rebalance.execution.replacements import Replacements
from extender.rebalance.execution.revalidate import has_no_place
from extender.rebalance.planning.plan import Batch, Move
from extender.rebalance.state.census import Census

# How often an eviction that a budget refuses is tried, and how far apart.
_BUDGET_ATTEMPTS = 10
_RETRY_SECONDS = 0.5
# For a write, or a controller's answer to it, to come back through the watch.
_ECHO_SECONDS = 10.0
# Between checks on a replacement that is late. Each may cost a call to the API server.
_CHECK_SECONDS = 2.0

Result = Literal["moved", "skipped", "failed", "unready", "unhelpful"]


class MoveResult(NamedTuple):
    move: Move
    result: Result
    detail: str = ""
    landed_on: str | None = None


class Pace(NamedTuple):
    parallel_moves: int
    ready_seconds: float  # for a replacement, beyond the old pod's grace period
    remember_seconds: float
    acknowledge_seconds: float


class _Skipped(Exception):
    """The move no longer holds."""


class _ScaledDown(Exception):
    """The controller wants no replacement."""


@dataclass
class Mover:
    """For one round."""

    engine: Engine
    census: Census
    client: KubeClient
    cache: Cache
    evictor: Evictor
    records: MoveRecords
    reporter: Reporter
    pace: Pace
    grace_seconds: int | None  # the policy's, in place of each pod's own
    evicted: set[str] = field(default_factory=set)  # UIDs, as soon as the API server may have the request
    called_off: set[str] = field(default_factory=set)  # UIDs, even while the move's records are being removed

    def patience(self, move: Move) -> float:
        """How long after the eviction its room must be free, and its replacement bound."""
        grace = move.pod.grace_seconds if self.grace_seconds is None else self.grace_seconds
        return min(grace, 2**31) + self.pace.ready_seconds

    async def make(self, move: Move, batch: Batch, reason_to_skip: Callable[[], str | None]) -> MoveResult:
        def revalidate() -> None:
            self.evictor.check()
            if reason := reason_to_skip():
                raise _Skipped(reason)

        def before_evicting() -> None:
            revalidate()
            if not all(map(self.records.is_reserved, batch.beneficiaries)):
                raise _Skipped("the room is no longer reserved")

        try:
            revalidate()
            return await self._announce_and_make(move, batch, before_evicting)
        except _ScaledDown:
            return MoveResult(move, "moved", "its controller was scaled down, and needs no replacement")
        except (_Skipped, TooManyRequests) as refusal:
            return MoveResult(move, "skipped", str(refusal))
        except ApiError as error:
            return MoveResult(move, "failed", str(error))

    async def _announce_and_make(
        self, move: Move, batch: Batch, before_evicting: Callable[[], None]
    ) -> MoveResult:
        records = self.records

        def is_shut_out() -> bool:
            """Whether the replacement has lost its planned node, and so needs the room that we reserve."""
            is_kept_out = any(map(records.is_reserved, batch.beneficiaries)) and replacements.exist()
            return is_kept_out and has_no_place(self.engine, move)

        try:
            await records.announce(move, batch, self.patience(move))
            replacements = await self._evict(move, before_evicting)
            self.reporter.event(move.pod, "Rebalanced", f"Evicted by {move.plugin}: {move.reason}")
            await records.confirm(move, batch, self.patience(move))
            if not await self._expects_replacement(move, replacements):
                return MoveResult(move, "moved")
            await _wait(replacements, replacements.node, self.patience(move), is_shut_out)
            node = replacements.node()
        finally:
            if move.pod.uid not in self.evicted:
                self.called_off.add(move.pod.uid)
            # After a shutdown, the replacement of an evicted pod still has to be steered.
            if is_shutting_down() and move.pod.uid in self.evicted:
                await records.confirm(move, batch, self.patience(move))
            else:
                await records.withdraw(move)
        return await self._result_of(move, replacements, node)

    async def _evict(self, move: Move, before_evicting: Callable[[], None]) -> Replacements:
        """A budget's status follows the last replacement by a moment, so its refusal is not final at once."""
        attempts_left = _BUDGET_ATTEMPTS
        while True:
            before_evicting()
            replacements = Replacements(self.census, self.client, move.resident)
            self.evicted.add(move.pod.uid)
            try:
                await self._send_eviction(move)
                return replacements
            except (_Skipped, ApiError) as error:
                self.evicted.remove(move.pod.uid)
                attempts_left -= 1
                if not (isinstance(error, TooManyRequests) and attempts_left):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _send_eviction(self, move: Move) -> None:
        try:
            if not await self.evictor.evict(move.pod, grace_seconds=self.grace_seconds):
                raise _Skipped("the pod is already gone")
        except Conflict as error:  # such as another pod under the same name
            raise _Skipped(str(error)) from None
        except NoAnswer:
            if not await comes_true(lambda: self.census.is_going(move.pod.uid), _ECHO_SECONDS):
                raise

    async def _expects_replacement(self, move: Move, replacements: Replacements) -> bool:
        if not is_replaced(move):
            return False
        if move.resident.is_replaced_elsewhere:
            return True
        # A DaemonSet makes another once this one is gone, and only if the node still suits it.
        residents = self.census.residents
        if not await comes_true(lambda: move.pod.uid not in residents, self.patience(move)):
            return True
        return await comes_true(replacements.exist, min(_ECHO_SECONDS, self.pace.ready_seconds))

    async def _result_of(self, move: Move, replacements: Replacements, node: str | None) -> MoveResult:
        if node is None:
            return await self._result_of_unplaced(move, replacements)
        if move.helps_on and not move.helps_on(node):
            await self.records.remember(move)
            return MoveResult(move, "unhelpful", f"the replacement went to {node}", node)
        if await _wait(replacements, replacements.is_ready, self.pace.ready_seconds):
            return MoveResult(move, "moved", "", node)
        return MoveResult(move, "unready", "the replacement was not Ready in time", node)

    async def _result_of_unplaced(self, move: Move, replacements: Replacements) -> MoveResult:
        if self.cache.stale:
            return MoveResult(move, "unready", "the cache went stale before it showed a replacement")
        if not replacements.exist():
            await self.records.remember(move, unreplaced=True)
            return MoveResult(move, "unhelpful", "its controller made no replacement in time")
        if move.helps_on:
            await self.records.remember(move)
        result: Result = "unhelpful" if move.helps_on else "unready"
        return MoveResult(move, result, "the replacement found no node in time")


async def _wait(
    replacements: Replacements,
    condition: Callable[[], object],
    seconds: float,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> bool:
    clock = asyncio.get_running_loop().time
    give_up_at = clock() + seconds
    while not await comes_true(condition, min(_CHECK_SECONDS, give_up_at - clock())):
        if await replacements.are_unwanted():
            raise _ScaledDown
        if clock() >= give_up_at or is_hopeless():
            return bool(condition())
    return True


def is_replaced(move: Move) -> bool:
    """A pod that has finished, or that has no controller, is not replaced."""
    return bool(move.resident.controller) and not move.pod.finished
