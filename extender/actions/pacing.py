"""Runs long work in slices, so that probes, verbs and watches are served in between."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterable
from typing import TypeVar

from extender.cluster.state import Cluster
from extender.placement.steps import Steps

# A request takes a few turns of the event loop, and waits for one slice in each.
SLICE_SECONDS = 0.01
# For work that kube-scheduler is waiting on. It places no other pod meanwhile, and gives up after 5 s.
VERB_SECONDS = 2.0
# A large what-if is slow to undo and redo, so its slices are this many times as long as the undoing.
_REDO_FACTOR = 2
_IDLE_SLICE_SECONDS = 0.003

_Result = TypeVar("_Result")


async def in_slices(cluster: Cluster, steps: Steps[_Result], seconds: float = math.inf) -> _Result:
    """The cluster may change between two steps. After `seconds`, the work is told to settle."""
    began = time.perf_counter()
    deadline, pause_at = began + seconds, began + SLICE_SECONDS
    with contextlib.closing(steps):
        try:
            next(steps)
            while True:
                if (now := time.perf_counter()) > pause_at:
                    with cluster.transactions.suspended():
                        undoing = time.perf_counter() - now
                        await asyncio.sleep(0)
                    pause_at = time.perf_counter() + max(SLICE_SECONDS, _REDO_FACTOR * undoing)
                steps.send(now > deadline)
        except StopIteration as done:
            result: _Result = done.value
            return result


async def at_leisure(steps: Iterable[_Result]) -> list[_Result]:
    """What each step yields, for work that no pod waits on. No what-if may be open between its steps.

    It rests for as long as it has worked, so a request waits for one slice in all, and not one in each turn.
    """
    results, began = [], time.perf_counter()
    for each in steps:
        results.append(each)
        if (worked := time.perf_counter() - began) > _IDLE_SLICE_SECONDS:
            await asyncio.sleep(worked)
            began = time.perf_counter()
    return results


def rest_after(busy_seconds: float) -> float:
    """How long work that nobody is waiting for should rest, so that it takes a fifth of the time at most."""
    return 4 * busy_seconds
