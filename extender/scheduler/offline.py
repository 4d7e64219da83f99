"""The same cycle on a cluster that only exists in memory, where victims leave at once."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.placement.admission.gangs import gang_key, queue_order, quorum
from extender.placement.cycle import Cycle, Decision
from extender.placement.engine import Engine
from extender.placement.steps import complete

_GATED = "has scheduling gates"


class Outcome(NamedTuple):
    pod: Pod
    node: str | None
    victims: list[Pod]
    reason: str | None


def schedule_offline(engine: Engine, pods: list[Json]) -> list[Outcome]:
    """In queue order. Refused pods are tried again while others succeed, as a live queue would wake them."""
    cycle, cluster = Cycle(engine), engine.cluster
    pod_info = [
        (read_pod_info(raw, engine.policy), raw.get("spec", {}).get("schedulingGates")) for raw in pods
    ]
    pod_info.sort(key=lambda each: queue_order(cluster, each[0]))
    outcomes = {each.pod.uid: Outcome(each.pod, None, [], _GATED) for each, _ in pod_info}
    waiting = [each for each, gates in pod_info if not gates]
    while waiting:
        for members in _units(waiting):
            needed, obstacle, _ = quorum(cluster, members[0], len(members))
            plan = Decision([], [(each, obstacle) for each in members]) if obstacle else None
            plan = plan or complete(cycle.plan(members, needed, may_preempt=True))
            for refused, reason in plan.refused:
                outcomes[refused.pod.uid] = Outcome(refused.pod, None, [], reason)
            for placement in plan.placements:
                placed, node, victims = placement.pod_info, placement.node, placement.victims
                cluster.budgets.spend(victims)
                for victim in victims:
                    cluster.remove_pod(victim.uid)
                cluster.set_pod(placement.pod)
                outcomes[placed.pod.uid] = Outcome(placed.pod, node, list(victims), None)
        left = [each for each in waiting if outcomes[each.pod.uid].node is None]
        waiting = left if len(left) < len(waiting) else []
    return list(outcomes.values())


def _units(waiting: list[PodInfo]) -> Iterator[list[PodInfo]]:
    units: dict[object, list[PodInfo]] = {}
    for pod_info in waiting:
        units.setdefault(gang_key(pod_info) or pod_info, []).append(pod_info)
    return iter(units.values())
