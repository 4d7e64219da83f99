"""Carries out a preemption: nominate first, so that the room is spoken for, then delete the victims."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from extender.actions.reporter import Reporter, Waiting, pod_condition
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Conflict, NotFound
from extender.kube.client import MAX_CONCURRENT_CALLS, KubeClient
from extender.model.pod.record import Pod
from extender.placement.cycle import Placement
from extender.telemetry.metrics import Metrics

_WATCH_SECONDS = 60.0
# The other half of the client's turns is left for binds.
_CALLS_AT_ONCE = MAX_CONCURRENT_CALLS // 2


class Preemptor:
    def __init__(self, client: KubeClient, cluster: Cluster, reporter: Reporter, metrics: Metrics) -> None:
        self._client = client
        self._cluster = cluster
        self._reporter = reporter
        self._metrics = metrics

    async def preempt(self, placements: Sequence[Placement], may_write: Callable[[], bool]) -> None:
        """Returns once the watch shows the victims going. Planning again before that would pick more."""
        write_status = self._reporter.write_status
        await _together(
            partial(write_status, each.pod_info.pod, waiting_for_victims(each.node)) for each in placements
        )
        victims = {v: each.pod_info.pod for each in placements for v in each.victims if not v.terminating}
        await _together(partial(self._delete, victim, pod, may_write) for victim, pod in victims.items())
        await comes_true(lambda: all(map(self._is_going, victims)), _WATCH_SECONDS)

    def _is_going(self, victim: Pod) -> bool:
        shown = self._cluster.pods.get(victim.uid)
        return shown is None or shown.terminating

    async def _delete(self, victim: Pod, preemptor: Pod, may_write: Callable[[], bool]) -> None:
        def check() -> None:
            if not may_write():
                raise ApiError("preemption was called off: not the leader, or the cache is stale")

        # Named by UID alone, since the victim's owner may not be allowed to see the other namespace.
        message = f"Preempted by pod {preemptor.uid} on node {victim.node}"
        condition = pod_condition("DisruptionTarget", True, "PreemptionByScheduler", message)
        with contextlib.suppress(NotFound, Conflict):  # gone already, or recreated under its name
            check()
            # A Job's failure policy reads this, and does not count the pod against its retries.
            changes = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
            await self._client.patch_status(victim.name, victim.namespace, changes)
            await self._client.delete_pod(victim.name, victim.namespace, victim.uid, check)
            self._reporter.event(victim, "Preempted", message)
            self._metrics.preemption_victims.inc()


async def _together(calls: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """The first failure stops the rest: a plan that cannot finish should cost no further victim."""
    remaining = iter(calls)

    async def work() -> None:
        for call in remaining:
            await call()

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_CALLS_AT_ONCE):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def waiting_for_victims(node: str) -> Waiting:
    return Waiting(f"waiting for preempted pods to leave {node}", nominated_node=node)
