"""Keeps Python's garbage collector from stalling verbs: one full pass over 150,000 pods takes too long."""

import asyncio
import gc
import time
from collections.abc import Callable

_EVERY_SECONDS = 1.0
_SLOW_PASS_SECONDS = 0.004
_THAW_SECONDS = 3600.0


async def tend_heap(calls_so_far: Callable[[], int]) -> None:
    """Collects often, and exempts the survivors once there are enough of them to slow a pass.

    Exempt objects are still freed by reference counting, which is all that our records need.
    The few that end up in a dead cycle wait for a quiet second, at most once an hour.
    """
    thawed_at = time.monotonic()
    gc.disable()
    try:
        while True:
            calls = calls_so_far()
            await asyncio.sleep(_EVERY_SECONDS)
            if calls == calls_so_far() and time.monotonic() - thawed_at > _THAW_SECONDS:
                thawed_at = time.monotonic()
                gc.unfreeze()
            started = time.thread_time()
            gc.collect()
            if time.thread_time() - started > _SLOW_PASS_SECONDS:
                gc.freeze()
    finally:
        gc.enable()
