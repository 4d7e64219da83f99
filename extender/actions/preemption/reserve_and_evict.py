"""Behind kube-scheduler, room is held by a node annotation and victims go through the Eviction API."""

from collections.abc import Callable

from cachetools import TTLCache

from extender.actions.evictor import CalledOff, Evictor
from extender.actions.reserver import Reserver
from extender.kube.api import ApiError
from extender.model.node_annotations.reservations import reserve
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.preemption.safeguards import budgets_forbid, is_spared

# The room is kept for this long beyond the victims' grace period.
RESERVATION_SECONDS = 120.0
# A grace period can be of any length. After this, the pod may plan again.
_MAX_GRACE_SECONDS = 24 * 3600
# A victim that the API server would not evict, as when a webhook guards it, is passed over for this long.
# That is kube-scheduler's longest wait before it retries a pod, and a little more.
_REFUSED_SECONDS = 360.0
_MAX_REFUSED = 10_000


class ReserveAndEvict:
    calls_at_once = 1  # a refusal then spares every later victim

    def __init__(self, engine: Engine, evictor: Evictor, reserver: Reserver) -> None:
        self.refused = TTLCache[str, bool](_MAX_REFUSED, _REFUSED_SECONDS, engine.cluster.clock)
        self._engine = engine
        self._evictor = evictor
        self._reserver = reserver

    def may_evict(self, pod: Pod) -> bool:
        """Whether the Eviction API might agree."""
        return pod.terminating or not (budgets_forbid(self._engine.cluster, pod) or pod.uid in self.refused)

    def may_evict_safely(self, pod: Pod) -> bool:
        """`may_evict`, with the safeguards of `--evict-for`."""
        return pod.terminating or (not is_spared(self._engine, pod) and self.may_evict(pod))

    async def rehearse(self, victim: Pod) -> None:
        await self._evict(victim, dry_run=True)

    async def hold(self, placement: Placement) -> None:
        cluster = self._engine.cluster
        grace = min(max((each.grace_seconds for each in placement.victims), default=0), _MAX_GRACE_SECONDS)
        until = cluster.wall_clock() + grace + RESERVATION_SECONDS
        await self._reserver.reserve(placement.node, reserve(placement.pod, until))
        # No hold of ours stops a more urgent pod, or one that another scheduler binds.
        gone = [victim.uid for victim in placement.victims]
        member, planned = placement.pod_info, cluster.holds.planned.values()
        fellows = [p for p in planned if p.job == member.pod.job] if member.needs_company else []
        # Its own gang's reservations do not count against it, but they must all still fit.
        own = member.pod.gang_or_self
        fellows += [
            p for p in cluster.holds.reserving.values() if p.gang_or_self == own and p.node == placement.node
        ]
        with cluster.as_if_released(), cluster.what_if(beside=fellows):
            refusal = self._engine.refusal_on(member, placement.node, rules.WITHOUT_VOLUMES, gone)
        if refusal or not cluster.holds.waits(placement.pod.uid):
            raise CalledOff("called off: the pod no longer waits, or another took part of the room")

    async def remove(self, victim: Pod, message: str, may_write: Callable[[], bool]) -> bool:
        if not may_write():
            raise CalledOff("called off: enforcement is no longer active, or the plan no longer holds")
        return await self._evict(victim)

    async def release(self, placed: Pod) -> None:
        await self._reserver.cancel(placed.node, placed.uid)

    async def _evict(self, victim: Pod, dry_run: bool = False) -> bool:
        self._evictor.check()
        try:
            return await self._evictor.evict(victim, dry_run)
        except ApiError:
            self.refused[victim.uid] = True
            raise
