"""The built-in scheduler preempts as kube-scheduler does, so it writes nothing on nodes."""

from collections.abc import Callable

from extender.actions.evictor import CalledOff
from extender.actions.preemption.preemptor import waiting_for_victims
from extender.actions.reporter import Reporter, pod_condition
from extender.kube.api import Conflict, NotFound
from extender.kube.client import MAX_CONCURRENT_CALLS, KubeClient
from extender.model.pod.record import Pod
from extender.placement.decision import Placement


class NominateAndDelete:
    calls_at_once = MAX_CONCURRENT_CALLS // 2  # the other half of the client's turns is left for binds

    def __init__(self, client: KubeClient, reporter: Reporter) -> None:
        self._client = client
        self._reporter = reporter

    async def rehearse(self, victim: Pod) -> None:
        """No budget can refuse a deletion."""

    async def hold(self, placement: Placement) -> None:
        await self._reporter.write_status(placement.pod_info.pod, waiting_for_victims(placement.node))

    async def remove(self, victim: Pod, message: str, may_write: Callable[[], bool]) -> bool:
        def check() -> None:
            if not may_write():
                raise CalledOff("preemption was called off: not the leader, or the cache is stale")

        check()
        # A Job's failure policy reads this, and does not count the pod against its retries.
        condition = pod_condition("DisruptionTarget", True, "PreemptionByScheduler", message)
        changes = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        try:
            await self._client.patch_status(victim.name, victim.namespace, changes)
            await self._client.delete_pod(victim.name, victim.namespace, victim.uid, check)
        except (NotFound, Conflict):  # gone already, or recreated under its name
            return False
        return True

    async def release(self, placed: Pod) -> None:
        """The nomination stays, since the scheduler tries the pod again, and some victims may have gone."""
