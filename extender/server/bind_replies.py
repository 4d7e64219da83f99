"""Paces the replies to binds, so that kube-scheduler reuses its connections.

After a filter reply it needs two: one to bind that pod, and one to ask about the next. It also keeps no more
than two idle. In a burst binds end in clusters, so it would close most of their connections, and then pay for
a TLS handshake for every other pod. The pod is bound by the time that its reply waits here.
"""

import asyncio
from collections import deque

_MAX_WAIT_SECONDS = 0.4  # with a bind's own 4.5 s at most, still under the 5 s that kube-scheduler waits


class BindReplies:
    def __init__(self) -> None:
        self._has_a_spare = False  # an idle connection for its next bind
        self._waiting: deque[asyncio.Future[None]] = deque()

    def bind_began(self) -> None:
        self._has_a_spare = bool(self._waiting)

    async def before_a_filter_reply(self) -> None:
        if self._waiting:
            self._release(self._waiting[0])
            await asyncio.sleep(0)  # so that it is sent first

    async def before_a_bind_reply(self) -> None:
        if not self._has_a_spare:
            self._has_a_spare = True
            return
        loop = asyncio.get_running_loop()
        self._waiting.append(turn := loop.create_future())
        timer = loop.call_later(_MAX_WAIT_SECONDS, self._release, turn)
        try:
            await turn
        finally:
            timer.cancel()

    def _release(self, turn: asyncio.Future[None]) -> None:
        if turn in self._waiting:
            self._waiting.remove(turn)
        if not turn.done():
            turn.set_result(None)
