"""The same cycle on a cluster that only exists in memory, where victims leave at once."""

from collections.abc import Iterable
from typing import NamedTuple

from extender.cluster.devices.updates import end_pod
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.queueing.line import line_of
from extender.placement.queueing.preview import hold_as_a_server_would
from extender.placement.steps import complete
from extender.placement.teams.preview import by_reclaiming


class Outcome(NamedTuple):
    pod: Pod
    node: str | None
    victims: list[Pod]
    reason: str | None
    reclaims: bool = False


def schedule_offline(engine: Engine, pods: list[Json], pending: Iterable[PodInfo] = ()) -> list[Outcome]:
    """In queue order. Refused pods are tried again while others succeed, as a live queue would wake them.

    Room is held for those of the cluster's `pending` pods that have waited long enough.
    """
    cycle, cluster, pending = Cycle(engine), engine.cluster, list(pending)
    line = line_of(cluster, (read_pod_info(raw, engine.policy) for raw in pods))
    waiting = [each for job in line for each in job.members]
    outcomes = {each.pod.uid: Outcome(each.pod, None, [], None) for each in waiting}
    while waiting:
        is_stale = True
        for job in line_of(cluster, waiting):
            if is_stale:
                hold_as_a_server_would(engine, pending)
            plan = by_reclaiming(engine, job.members) or complete(cycle.decide(job.members, may_preempt=True))
            is_stale = bool(plan.placements) and job.is_large and cluster.holds.waits(job.first.pod.uid)
            for refused, reason in plan.refused:
                outcomes[refused.pod.uid] = Outcome(refused.pod, None, [], reason)
            for placement in plan.placements:
                placed, node, victims, *_ = placement
                cluster.budgets.spend(victims)
                for victim in victims:
                    end_pod(cluster, victim.uid)
                cluster.set_pod(placement.pod)
                outcomes[placed.pod.uid] = Outcome(
                    placed.pod, node, list(victims), None, plan.reclaims and bool(victims)
                )
        left = [each for each in waiting if outcomes[each.pod.uid].node is None]
        waiting = left if len(left) < len(waiting) else []
    return list(outcomes.values())
