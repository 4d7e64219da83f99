"""Keeps kube-scheduler from evicting anybody for a pod that only our nominations keep from a node."""

from collections.abc import Callable

from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.actions.plan_ahead.nominator import Nominator
from extender.actions.plan_ahead.planner import Planner
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.filters.unevaluated import evaluated
from extender.placement.steps import Steps

_KEPT_SECONDS = 15.0  # kube-scheduler's longest backoff is 10 s


class RightOfWay:
    def __init__(
        self, engine: Engine, planner: Planner, nominator: Nominator, nudge: Callable[[list[Pod]], None]
    ) -> None:
        self._cluster = engine.cluster
        self._cycle = Cycle(engine, tuple(map(evaluated, rules.ALL)))
        self._planner = planner
        self._nominator = nominator
        self._nudge = nudge
        self._kept_until: dict[str, float] = {}

    async def give(self, pod_info: PodInfo) -> bool:
        """For a pod that is about to preempt. Whether it should rather try again, with its room reserved."""
        cluster, pod, holds = self._cluster, pod_info.pod, self._cluster.holds
        if is_second_try := self._kept_until.pop(pod.uid, None) is not None:
            cluster.unplan(pod.uid)

        def repels(other: Pod) -> bool:
            """One that has passed filter, or whose gang has the room reserved, counts in any case."""
            counts_anyway = any(other.uid in each for each in (holds.expected, holds.assumed, holds.planned))
            return other.uid != pod.uid and other.priority >= pod.priority and not counts_anyway

        live = [each for each in self._nominator.sent.values() if each.is_ours and repels(each.pod)]
        blocked = {each.pod.node for each in live}
        lagging = {each.node for each in self._nominator.just_withdrawn() if repels(each)}
        if not (blocked or lagging):
            return False
        search = self._room_for(pod_info, blocked | lagging, set() if is_second_try else blocked)
        if not (seat := await in_slices(cluster, search, VERB_SECONDS / 2)) or not holds.waits(pod.uid):
            return False
        cluster.plan(seat.pod)
        self._kept_until[pod.uid] = cluster.clock() + _KEPT_SECONDS
        in_the_way = [each for each in live if each.pod.node == seat.node]
        for each in in_the_way:
            self._planner.drop(each.pod.uid)
        # While kube-scheduler waits for us, so that none of them is bound first. It then retries the pod.
        await self._nominator.withdraw_now(in_the_way, VERB_SECONDS / 2)
        self._nudge([pod])
        return True

    def expire(self) -> None:
        now = self._cluster.clock()
        for uid in [uid for uid, until in self._kept_until.items() if until < now]:
            del self._kept_until[uid]
            self._cluster.unplan(uid)

    def _room_for(
        self, pod_info: PodInfo, nodes: set[str], worth_victims: set[str]
    ) -> Steps[Placement | None]:
        """On one of these nodes: where it fits now, or else where it would do the least harm."""
        ahead = [
            *self._cycle.ahead_of([pod_info]),
            *(each.pod for each in self._cluster.holds.expected.values()),
        ]
        for node in sorted(nodes):
            if seat := self._cycle.place_on(pod_info, node, ahead):
                return seat
            yield
        if not worth_victims:
            return None
        best = (yield from self._cycle.plan([pod_info], 1, may_preempt=True)).placements
        return next((each for each in best if each.node in worth_victims), None)
