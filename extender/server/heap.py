"""Keeps Python's garbage collector from stalling verbs: one full pass over 150,000 pods takes too long."""

import asyncio
import gc
import time
from collections.abc import Callable

_EVERY_SECONDS = 1.0  # often, so that each pass has few new objects to scan
_SLOW_PASS_SECONDS = 0.004  # the longest that a verb should wait for a pass
_THAW_SECONDS = 3600.0  # rarely, because the next pass scans every object


async def tend_heap(calls_so_far: Callable[[], int]) -> None:
    """Collects often, and freezes the survivors once there are enough of them to slow a pass.

    Frozen objects are still freed by reference counting, which is all that our records need.
    To free the few in dead cycles, all are unfrozen in a second without calls, at most once an hour.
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
