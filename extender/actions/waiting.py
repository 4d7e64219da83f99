"""Waits for the cache to show something."""

import asyncio
from collections.abc import Callable

_POLL_SECONDS = 0.05


async def comes_true(
    condition: Callable[[], object], seconds: float, poll_seconds: float = _POLL_SECONDS
) -> bool:
    clock = asyncio.get_running_loop().time
    give_up_at = clock() + seconds
    while not condition():
        if clock() >= give_up_at:
            return False
        await asyncio.sleep(poll_seconds)
    return True
