"""The same cycle on a cluster that only exists in memory, where victims leave at once."""

from functools import partial
from typing import NamedTuple

from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.placement.admission.gangs import gang_key, queue_order
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.steps import complete


class Outcome(NamedTuple):
    pod: Pod
    node: str | None
    victims: list[Pod]
    reason: str | None


def schedule_offline(engine: Engine, pods: list[Json]) -> list[Outcome]:
    """In queue order. Refused pods are tried again while others succeed, as a live queue would wake them."""
    cycle, cluster = Cycle(engine), engine.cluster
    waiting = sorted((read_pod_info(raw, engine.policy) for raw in pods), key=partial(queue_order, cluster))
    outcomes = {each.pod.uid: Outcome(each.pod, None, [], None) for each in waiting}
    while waiting:
        for members in _units(waiting):
            plan = complete(cycle.decide(members, may_preempt=True))
            for refused, reason in plan.refused:
                outcomes[refused.pod.uid] = Outcome(refused.pod, None, [], reason)
            for placement in plan.placements:
                placed, node, victims, _ = placement
                cluster.budgets.spend(victims)
                for victim in victims:
                    cluster.remove_pod(victim.uid)
                cluster.set_pod(placement.pod)
                outcomes[placed.pod.uid] = Outcome(placed.pod, node, list(victims), None)
        left = [each for each in waiting if outcomes[each.pod.uid].node is None]
        waiting = left if len(left) < len(waiting) else []
    return list(outcomes.values())


def _units(waiting: list[PodInfo]) -> list[list[PodInfo]]:
    """The members of each gang together, and every other pod alone."""
    units: dict[object, list[PodInfo]] = {}
    for pod_info in waiting:
        units.setdefault((not pod_info.pod.gates and gang_key(pod_info)) or pod_info, []).append(pod_info)
    return list(units.values())
