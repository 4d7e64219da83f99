"""The one path that preempts: rehearse, hold the room, evict, wait, and release the room on a failure."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from extender.actions.reporter import Reporter, Waiting
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError
from extender.model.pod.record import Pod
from extender.placement.decision import Placement
from extender.telemetry.metrics import Metrics

_WATCH_SECONDS = 60.0
_HOLDS_AT_ONCE = 16


class Means(Protocol):
    """How room is held and a victim removed. Each step raises ApiError to call the preemption off."""

    calls_at_once: int

    async def rehearse(self, victim: Pod) -> None: ...

    async def hold(self, placement: Placement) -> None: ...

    async def remove(self, victim: Pod, message: str, may_write: Callable[[], bool]) -> bool:
        """False if the victim was gone already."""

    async def release(self, placed: Pod) -> None: ...


class Cause(NamedTuple):
    label: str | None  # in the metrics
    # For the Event on a victim.
    reason: str
    message: Callable[[Pod, Pod], str]  # from the victim and the pod that it makes room for


# Named by UID alone, since the victim's owner may not be allowed to see the other namespace.
# With no label, since the watch shows a scheduler's own victims, and those are counted there.
BY_PRIORITY = Cause(
    None, "Preempted", lambda victim, pod: f"Preempted by pod {pod.uid} on node {victim.node}"
)
FOR_A_GANG, FOR_CLAIMS, FOR_A_SHARE = (
    BY_PRIORITY._replace(label=each) for each in ("gangs", "claims", "shares")
)


class Preemptor:
    def __init__(self, means: Means, cluster: Cluster, reporter: Reporter, metrics: Metrics) -> None:
        self._means = means
        self._cluster = cluster
        self._reporter = reporter
        self._metrics = metrics

    async def preempt(
        self, placements: Sequence[Placement], may_write: Callable[[], bool], cause: Cause = BY_PRIORITY
    ) -> None:
        """Returns once the watch shows the victims going. Planning again before that would pick more."""
        means, together = self._means, partial(_together, self._means.calls_at_once)
        victims = {
            victim: cause.message(victim, each.pod)
            for each in placements
            for victim in each.victims
            if not victim.terminating
        }
        try:
            await together(partial(means.rehearse, victim) for victim in victims)
        except ApiError:
            self._cluster.chosen_victims.cancel(placements[0].pod)
            raise
        try:
            # A hold mostly waits for the watch, and one that fails has harmed nobody.
            await _together(_HOLDS_AT_ONCE, (partial(means.hold, each) for each in placements))
            await together(partial(self._remove, v, cause, text, may_write) for v, text in victims.items())
        except ApiError:
            self._cluster.chosen_victims.cancel(placements[0].pod)
            await together(partial(means.release, each.pod) for each in placements)
            raise
        await comes_true(lambda: all(map(self._is_going, victims)), _WATCH_SECONDS)

    async def evict(
        self, pods: Sequence[Pod], reason: str, message: str, may_write: Callable[[], bool]
    ) -> None:
        """The same with no room to hold, for pods that are of no use to anybody."""
        for pod in pods:
            await self._means.rehearse(pod)
        for pod in pods:
            if await self._means.remove(pod, message, may_write):
                self._reporter.event(pod, reason, message, "Warning")
                self._count(pod, "incomplete-gang")
        await comes_true(lambda: all(map(self._is_going, pods)), _WATCH_SECONDS)

    def _is_going(self, victim: Pod) -> bool:
        shown = self._cluster.pods.get(victim.uid)
        return shown is None or shown.terminating

    async def _remove(self, victim: Pod, cause: Cause, message: str, may_write: Callable[[], bool]) -> None:
        if await self._means.remove(victim, message, may_write):
            self._reporter.event(victim, cause.reason, message)
            self._metrics.preemption_victims.inc()
            self._count(victim, cause.label)

    def _count(self, victim: Pod, label: str | None) -> None:
        if label and victim.gpu_request:
            self._metrics.evictions.labels(label).inc()


async def _together(at_once: int, calls: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """The first failure stops the rest: a plan that cannot finish should cost no further victim."""
    remaining = iter(calls)

    async def work() -> None:
        for call in remaining:
            await call()

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(at_once):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def waiting_for_victims(node: str) -> Waiting:
    return Waiting(f"waiting for preempted pods to leave {node}", nominated_node=node)
