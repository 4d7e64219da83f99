"""What the commands that keep running share."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeAlias

Loop: TypeAlias = Callable[[], Coroutine[Any, Any, None]]


class _Signalled(Exception):
    pass


@contextlib.asynccontextmanager
async def in_background(loops: list[Loop], hang_up: Loop | None = None) -> AsyncIterator[None]:
    """A loop that dies takes the process with it: answers from a cache that nothing feeds are worse.

    `hang_up` aborts the loops' connections, because a graceful close waits for the peer. If the peer is dead
    the sockets would stay open, and if warnings are errors uvloop would never exit.
    """
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop()) for loop in loops]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                if hang_up:
                    await hang_up()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


@contextlib.asynccontextmanager
async def until_signalled() -> AsyncIterator[None]:
    """SIGTERM or SIGINT cancels the block wherever it waits, also in a first call that gets no answer."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def interrupt() -> None:
        await stop.wait()
        raise _Signalled

    with contextlib.suppress(_Signalled):
        async with in_background([interrupt]):
            yield
