"""Carries out a plan: reserve, steer, evict, and see the replacement Ready before the next of its kind."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from extender.actions.evictor import CalledOff, Evictor
from extender.actions.note_writer import NoteWriter
from extender.actions.reporter import Reporter
from extender.actions.reserver import Reserver
from extender.actions.steerer import Steerer
from extender.actions.waiting import comes_true
from extender.kube.api import ApiError, TooManyRequests
from extender.model.departures import Departure
from extender.model.node_notes import expiry
from extender.model.reservations import reserve
from extender.placement.engine import Engine
from extender.rebalance.allowance import budgets_of
from extender.rebalance.census import Census
from extender.rebalance.plan import Batch, Beneficiary, Move, Plan
from extender.rebalance.second_look import reason_to_skip
from extender.rebalance.successors import Successors

_BUDGET_LAG_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_NO_ACKNOWLEDGEMENT = (
    "no kube-extender acknowledged the move: it must be serving, with enforcement active "
    "and the right to patch nodes"
)

Result = Literal["moved", "skipped", "failed", "unready", "unhelpful"]


class Outcome(NamedTuple):
    move: Move
    result: Result
    detail: str = ""
    landed_on: str | None = None


class Pace(NamedTuple):
    parallel_moves: int
    ready_seconds: float  # for a replacement, beyond the old pod's grace period
    remember_seconds: float
    acknowledge_seconds: float


@dataclass
class Tools:
    engine: Engine
    census: Census
    evictor: Evictor
    writer: NoteWriter
    reporter: Reporter


class Mover:
    """For one round."""

    def __init__(
        self, tools: Tools, pace: Pace, grace_seconds: int | None, tell: Callable[[Outcome], None]
    ) -> None:
        self._tools = tools
        self._cluster = tools.engine.cluster
        self._pace = pace
        self._grace_seconds = grace_seconds
        self._tell = tell
        self._reserver = Reserver(tools.writer, self._cluster)
        self._steerer = Steerer(tools.writer, self._cluster)
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._parallel = asyncio.Semaphore(pace.parallel_moves)
        self._halted: dict[object, str] = {}  # workloads and batches, with the reason
        self._is_acknowledged = True

    async def carry_out(self, plan: Plan) -> list[Outcome]:
        batches = await asyncio.gather(*map(self._carry_out_batch, plan.batches))
        return [outcome for outcomes in batches for outcome in outcomes]

    async def _carry_out_batch(self, batch: Batch) -> list[Outcome]:
        if len(batch.moves) > 1:
            await self._rehearse(batch)
        outcomes = await asyncio.gather(*(self._in_turn(move, batch) for move in batch.moves))
        if batch.beneficiary:
            outcomes = await self._see_served(batch.beneficiary, outcomes)
            for outcome in outcomes:
                self._tell(outcome)
        return outcomes

    async def _rehearse(self, batch: Batch) -> None:
        """Nobody goes for a clearing that the API server would stop half way."""
        for move in batch.moves:
            try:
                await self._tools.evictor.evict(move.pod, dry_run=True)
            except TooManyRequests as refusal:
                if not any(self._turns[key].locked() for key in self._budget_keys(move)):
                    self._halted[id(batch)] = f"{move.pod.full_name} cannot go: {refusal}"
            except ApiError as error:
                self._halted[id(batch)] = f"{move.pod.full_name} cannot go: {error}"

    def _budget_keys(self, move: Move) -> list[tuple[str, str, str]]:
        return [("budget", each.namespace, each.name) for each in budgets_of(self._cluster, move.pod)][:1]

    async def _in_turn(self, move: Move, batch: Batch) -> Outcome:
        async with self._turn_of(move):
            try:
                outcome = await self._move(move, batch)
            except TooManyRequests as refusal:
                outcome = Outcome(move, "skipped", str(refusal))
            except ApiError as error:
                outcome = Outcome(move, "failed", str(error))
            if outcome.result != "moved":
                self._halted[id(batch)] = f"{move.pod.full_name} did not move, and they only help together"
            if outcome.result not in ("moved", "skipped") and _takes_turns(move):
                self._halted[move.resident.workload] = f"the move of {move.pod.full_name} went wrong"
        if not batch.beneficiary:
            self._tell(outcome)
        return outcome

    @contextlib.asynccontextmanager
    async def _turn_of(self, move: Move) -> AsyncIterator[None]:
        """One pod at a time for each workload and each disruption budget, in the plan's order."""
        async with contextlib.AsyncExitStack() as turns:
            for key in (move.resident.workload, *self._budget_keys(move)) if _takes_turns(move) else ():
                await turns.enter_async_context(self._turns[key])
            async with self._parallel:
                yield

    async def _move(self, move: Move, batch: Batch) -> Outcome:
        evictor, node = self._tools.evictor, move.pod.node
        evictor.check()
        if reason := self._reason_to_skip(move, batch):
            return Outcome(move, "skipped", reason)
        departure = self._departure(
            move, batch.beneficiary, self._patience(move) + self._pace.acknowledge_seconds
        )
        try:
            await self._prepare(move, batch.beneficiary, departure)
            if reason := self._reason_to_skip(move, batch, is_reserved=True):
                return Outcome(move, "skipped", reason)
            successors = Successors(self._tools.census, move.resident)
            await self._evict(move)
            self._tools.reporter.event(move.pod, "Rebalanced", f"Evicted by {move.plugin}: {move.reason}")
            if not _takes_turns(move) or not move.resident.is_replaced_elsewhere:
                return Outcome(move, "moved")
            landed_on = await successors.node(self._patience(move))
        finally:
            if move.steered and not _is_cancelled():  # after a shutdown, the replacement is still steered
                await self._steerer.end(node, departure)
        return await self._judge(move, successors, landed_on)

    async def _prepare(self, move: Move, beneficiary: Beneficiary | None, departure: Departure) -> None:
        if not move.steered:
            return
        if not self._is_acknowledged:
            raise CalledOff(_NO_ACKNOWLEDGEMENT)
        if beneficiary:
            # Twice as long: its own move, and the wait for the turn of the next.
            until = departure.expires.timestamp() + self._patience(move)
            await self._reserver.reserve(move.pod.node, reserve(beneficiary.placed, until))
        if not await self._steerer.begin(move.pod.node, departure, self._pace.acknowledge_seconds):
            self._is_acknowledged = False
            raise CalledOff(_NO_ACKNOWLEDGEMENT)

    async def _evict(self, move: Move) -> None:
        """A budget's status follows the last replacement by a moment."""
        for attempts_left in reversed(range(int(_BUDGET_LAG_SECONDS / _RETRY_SECONDS))):
            try:
                await self._tools.evictor.evict(move.pod, grace_seconds=self._grace_seconds)
                return
            except TooManyRequests:
                if not attempts_left:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _judge(self, move: Move, successors: Successors, node: str | None) -> Outcome:
        if node is None:
            outcome = Outcome(
                move, "unhelpful" if move.helps_on else "unready", "no replacement found a node in time"
            )
        elif move.helps_on and not move.helps_on(node):
            outcome = Outcome(move, "unhelpful", f"the replacement went to {node}", node)
        elif await successors.is_ready(self._pace.ready_seconds):
            outcome = Outcome(move, "moved", "", node)
        else:
            outcome = Outcome(move, "unready", "the replacement was not Ready in time", node)
        if outcome.result == "unhelpful":
            await self._remember(move, None)
        return outcome

    async def _see_served(self, beneficiary: Beneficiary, outcomes: list[Outcome]) -> list[Outcome]:
        pod, pods = beneficiary.placed, self._cluster.pods
        if all(outcome.result == "moved" for outcome in outcomes):
            patience = max(self._patience(outcome.move) for outcome in outcomes)
            if await comes_true(lambda: pod.uid not in pods or pods[pod.uid].node, patience):
                message = f"Moved {len(outcomes)} pod(s) off {pod.node} to make room"
                self._tools.reporter.event(pod, "Defragmented", message)
            else:
                detail = f"{pod.full_name} is still Pending"
                outcomes = [outcome._replace(result="unhelpful", detail=detail) for outcome in outcomes]
                await self._remember(outcomes[0].move, beneficiary)
        elif any(outcome.landed_on for outcome in outcomes):
            return outcomes  # the room stays reserved, for a later round to finish the job
        if self._reserver.node_reserved_for(pod.uid):
            await self._reserver.cancel(pod.node, {pod.uid})
        return outcomes

    async def _remember(self, move: Move, beneficiary: Beneficiary | None) -> None:
        note = self._departure(move, beneficiary, self._pace.remember_seconds)
        await self._steerer.remember_unhelpful(move.pod.node, note)

    def _reason_to_skip(self, move: Move, batch: Batch, is_reserved: bool = False) -> str | None:
        if reason := self._halted.get(id(batch)) or self._halted.get(move.resident.workload):
            return reason
        if (
            is_reserved
            and batch.beneficiary
            and not self._reserver.node_reserved_for(batch.beneficiary.placed.uid)
        ):
            return "the room is no longer reserved"
        return reason_to_skip(self._tools.engine, self._tools.census, move, batch)

    def _departure(self, move: Move, beneficiary: Beneficiary | None, seconds: float) -> Departure:
        return Departure(
            expires=expiry(self._cluster.wall_clock() + seconds),
            namespace=move.pod.namespace,
            controller=move.resident.controller,
            to=move.to or "",
            beneficiary=beneficiary.placed.uid if beneficiary else "",
        )

    def _patience(self, move: Move) -> float:
        grace = move.pod.grace_seconds if self._grace_seconds is None else self._grace_seconds
        return min(grace, 2**31) + self._pace.ready_seconds


def _takes_turns(move: Move) -> bool:
    return bool(move.resident.controller) and not move.pod.finished


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())
