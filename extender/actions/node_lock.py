"""HAMi's node lock. The kubelet does not say which pod it is starting, so the plugin reads it from here.

We take the lock before the bind, and the plugin releases it once the pod has its cards.
"""

import asyncio
import contextlib
import math
import time
import weakref
from collections.abc import Callable

from extender.kube.api import Api, ApiError, Conflict, NotFound
from extender.kube.kinds import NODES, PODS
from extender.model.gpu.shares import LOCK, PHASE
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp, timestamp_text
from extender.model.pod.record import FINISHED_PHASES, Pod

EXPIRY_SECONDS = 300  # HAMi's own default, so that both agree on when a lock is dead
# Whoever takes the lock binds at once. If its pod is still unbound after this long, it crashed in between.
UNBOUND_SECONDS = 10
# Nearly every lock is released sooner than this, so until then its pod is not worth a read on each poll.
_YOUNG_SECONDS = 2
_FIRST_POLL_SECONDS = 0.02  # soon, because a bind is waiting
_LAST_POLL_SECONDS = 0.25  # a stuck lock then costs four polls a second


class NodeLocks:
    def __init__(self, api: Api, wall_clock: Callable[[], float] = time.time) -> None:
        self._api = api
        self._now = wall_clock
        self._queues: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        # By node, our locks whose bind failed. With their times, as another leader may lock for the same pod.
        self._abandoned: dict[str, set[str]] = {}

    async def acquire(
        self, node: str, pod: Pod, check_may_write: Callable[[], None], again: bool = False
    ) -> str:
        """Waits its turn on this node alone, for as long as the caller's deadline allows. Returns the lock.

        A pod that takes it `again` skips the queue, because those in the queue are waiting for it.
        """
        pause = _FIRST_POLL_SECONDS
        async with contextlib.nullcontext() if again else self._queues.setdefault(node, asyncio.Lock()):
            while True:
                raw = await self._api.read(NODES, node)
                if await self._is_free(node, _lock_of(raw), pod):
                    check_may_write()
                    lock = f"{timestamp_text(self._now())},{_holder_text(pod)}"
                    if not again:
                        self.abandon(node, lock)  # until proven otherwise, in case the reply is lost
                    with contextlib.suppress(Conflict):
                        await self._write(raw, lock)
                        self._abandoned.pop(node, None)
                        return lock
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LAST_POLL_SECONDS)

    def abandon(self, node: str, lock: str) -> None:
        """The bind certainly failed. The next pod for this node, or the next sweep, frees the lock."""
        self._abandoned.setdefault(node, set()).add(lock)

    async def sweep(self) -> None:
        await asyncio.gather(*map(self._release, list(self._abandoned)))

    async def _release(self, node: str) -> None:
        queue = self._queues.setdefault(node, asyncio.Lock())
        if queue.locked() or node not in self._abandoned:
            return
        async with queue:
            with contextlib.suppress(ApiError):
                with contextlib.suppress(NotFound):
                    raw = await self._api.read(NODES, node)
                    if _lock_of(raw) in self._abandoned.get(node, ()):
                        await self._write(raw, None)
                self._abandoned.pop(node, None)

    async def _is_free(self, node: str, lock: str, pod: Pod) -> bool:
        stamp, _, holder = lock.partition(",")
        if not lock or holder == _holder_text(pod) or lock in self._abandoned.get(node, ()):
            return True
        age = self._now() - timestamp(stamp)
        if math.isinf(age) or (holder and holder.count(",") != 1):
            return True  # the plugin fails on a malformed lock, and never removes it
        if age > EXPIRY_SECONDS or not holder or 0 <= age < _YOUNG_SECONDS:
            return age > EXPIRY_SECONDS
        namespace, name = holder.split(",")
        try:
            return _is_done_with(await self._api.read(PODS, name, namespace), node, age)
        except NotFound:
            return True

    async def _write(self, node: Json, value: str | None) -> None:
        version = node["metadata"].get("resourceVersion", "")
        changes = {"metadata": {"resourceVersion": version, "annotations": {LOCK: value}}}
        await self._api.patch(NODES, node["metadata"]["name"], "", changes)


def _is_done_with(holder: Json, node: str, lock_age: float) -> bool:
    bound_to = holder.get("spec", {}).get("nodeName")
    if not bound_to:
        return lock_age > UNBOUND_SECONDS
    allocated = holder.get("metadata", {}).get("annotations", {}).get(PHASE) in ("success", "failed")
    return bound_to != node or allocated or holder.get("status", {}).get("phase") in FINISHED_PHASES


def _lock_of(node: Json) -> str:
    lock: str = node["metadata"].get("annotations", {}).get(LOCK, "")
    return lock


def _holder_text(pod: Pod) -> str:
    return f"{pod.namespace},{pod.name}"
