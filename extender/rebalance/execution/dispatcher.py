"""Carries out a plan: which moves may run side by side, and which stop when another goes wrong."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from extender.actions.waiting import comes_true
from extender.kube.api import ApiError, Conflict, TooManyRequests
from extender.rebalance.execution.move_records import is_shutting_down
from extender.rebalance.execution.mover import Mover, MoveResult, Result, is_replaced
from extender.rebalance.execution.revalidate import reason_to_skip
from extender.rebalance.planning.plan import Batch, Beneficiary, Move, Plan

_Value = TypeVar("_Value")


class Dispatcher:
    """For one round."""

    def __init__(self, mover: Mover, tell: Callable[[MoveResult], None]) -> None:
        self._mover = mover
        self._cluster = mover.engine.cluster
        self._tell = tell
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._parallel = asyncio.Semaphore(mover.pace.parallel_moves)
        self._halted: dict[object, str] = {}  # workloads and batches, with the reason

    async def carry_out(self, plan: Plan) -> list[MoveResult]:
        batches = await _side_by_side(map(self._carry_out_batch, plan.batches))
        return [outcome for outcomes in batches for outcome in outcomes]

    async def _carry_out_batch(self, batch: Batch) -> list[MoveResult]:
        if refused := await self._rehearse(batch):
            outcomes = [refused._replace(move=move) for move in batch.moves]
            await self._mover.records.release(batch)
        elif batch.beneficiaries:
            outcomes = await self._clear(batch)
        else:
            return await _side_by_side(self._move_and_tell(move, batch) for move in batch.moves)
        for outcome in outcomes:
            self._tell(outcome)
        return outcomes

    async def _rehearse(self, batch: Batch) -> MoveResult | None:
        """Dry-runs the evictions, so that no pod goes for a batch that would stop half way."""
        for move in batch.moves if len(batch.moves) > 1 else ():
            try:
                await self._mover.evictor.evict(move.pod, dry_run=True)
            except ApiError as error:
                is_budget = isinstance(error, TooManyRequests)
                if is_budget and any(self._turns[key].locked() for key in self._budget_keys(move)):
                    continue  # another move has the allowance, and will give it back
                result: Result = "skipped" if is_budget or isinstance(error, Conflict) else "failed"
                return MoveResult(move, result, f"{move.pod.full_name} cannot go: {error}")
        return None

    async def _move_and_tell(self, move: Move, batch: Batch) -> MoveResult:
        self._tell(outcome := await self._move(move, batch))
        return outcome

    async def _move(self, move: Move, batch: Batch) -> MoveResult:
        skip = partial(self._reason_to_skip, move, batch)
        async with self._turn_of(move):
            outcome = await self._mover.make(move, batch, skip)
            if outcome.result != "moved":
                self._halt(batch, move)
            if outcome.result not in ("moved", "skipped") and is_replaced(move):
                self._halted[move.pod.workload] = f"the move of {move.pod.full_name} went wrong"
        if outcome.result != "moved" and self._leaves_gang_short(batch):
            await self._mover.records.release(batch)  # now, since the moves under way may take minutes
        return outcome

    def _leaves_gang_short(self, batch: Batch) -> bool:
        """For a batch that has stopped. A gang that cannot start would keep many nodes idle."""
        return batch.is_for_gang and not all(move.pod.uid in self._mover.evicted for move in batch.moves)

    @contextlib.asynccontextmanager
    async def _turn_of(self, move: Move) -> AsyncIterator[None]:
        """One pod at a time for each workload and each budget. Always taken in that order, so no deadlock."""
        async with contextlib.AsyncExitStack() as turns:
            for key in (move.pod.workload, *self._budget_keys(move)) if is_replaced(move) else ():
                await turns.enter_async_context(self._turns[key])
            async with self._parallel:
                yield

    def _budget_keys(self, move: Move) -> list[object]:
        budgets = self._cluster.budgets.charged_for(move.pod)
        return [("budget", each.namespace, each.name) for each in budgets[:1]]

    def _halt(self, batch: Batch, cause: Move) -> None:
        self._halted.setdefault(id(batch), f"{cause.pod.full_name} did not move, and they only help together")

    def _reason_to_skip(self, move: Move, batch: Batch) -> str | None:
        if stopped := next((each for each in batch.moves if each.pod.uid in self._mover.called_off), None):
            self._halt(batch, stopped)
        halted = self._halted.get(id(batch)) or self._halted.get(move.pod.workload)
        return halted or reason_to_skip(self._mover.engine, self._mover.census, move, batch)

    async def _clear(self, batch: Batch) -> list[MoveResult]:
        """A clearing for one pod that stops half way keeps its room, for a later round to finish the job."""
        keeps_room = False
        try:
            outcomes = await _side_by_side(self._move(move, batch) for move in batch.moves)
            if all(outcome.result == "moved" for outcome in outcomes):
                return await self._see_served(batch, outcomes)
            # Unless a replacement has no other place than the one that it left.
            evicted = [outcome for outcome in outcomes if outcome.move.pod.uid in self._mover.evicted]
            keeps_room = bool(evicted) and all(outcome.landed_on for outcome in evicted)
            return outcomes
        finally:
            if is_shutting_down():
                keeps_room = any(move.pod.uid in self._mover.evicted for move in batch.moves)
            if not keeps_room:
                await self._mover.records.release(batch)

    async def _see_served(self, batch: Batch, outcomes: list[MoveResult]) -> list[MoveResult]:
        pods = self._cluster.pods

        def still_waiting() -> Beneficiary | None:
            return next(
                (each for each in batch.beneficiaries if self._cluster.holds.waits(each.placed.uid)), None
            )

        patience = max(self._mover.patience(outcome.move) for outcome in outcomes)
        await comes_true(lambda: not still_waiting(), patience)
        if not (beneficiary := still_waiting()):
            moved_off = Counter(move.pod.node for move in batch.moves)
            for _, planned in batch.beneficiaries:  # alike members may have swapped nodes
                if (bound := pods.get(planned.uid)) and (count := moved_off[bound.node]):
                    message = f"Moved {count} pod(s) off {bound.node} to make room"
                    self._mover.reporter.event(bound, "Defragmented", message)
            return outcomes
        pod = beneficiary.placed
        if self._mover.cache.stale:
            detail = f"the cache went stale before it showed {pod.full_name} bound"
            return [outcome._replace(result="unready", detail=detail) for outcome in outcomes]
        await self._mover.records.remember(outcomes[0].move, beneficiary)
        detail = f"{pod.full_name} is still Pending"
        return [outcome._replace(result="unhelpful", detail=detail) for outcome in outcomes]


async def _side_by_side(work: Iterable[Coroutine[Any, Any, _Value]]) -> list[_Value]:
    """Unlike `gather`, it leaves nothing running after a fault, and lets each tidy up on a shutdown."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]
