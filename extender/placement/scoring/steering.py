"""The replacement of a pod that the rebalancer evicted goes where the plan said, and not back."""

from extender.cluster.arrays import Ints
from extender.model.pod.record import CONTROLLER
from extender.placement.cycle_state import CycleState


def steering(state: CycleState) -> Ints | None:
    """100 on the planned node, 0 on the one that is being left, 50 elsewhere.

    A score and not a rule, so that a replacement which has lost its place still runs.
    """
    cluster, pod = state.cluster, state.pod_info.pod
    ours = [
        (each.expires, node, each.to)
        for node, departures in cluster.nodes.departures.items()
        for each in departures
        if (each.namespace, each.controller) == (pod.namespace, pod.labels.get(CONTROLLER))
        and each.holds_at(cluster.wall_clock())
    ]
    if not ours:
        return None
    _, source, to = max(ours)  # the latest: an earlier move's record stays if its removal failed
    planned, left = (state.slots == cluster.nodes.slot_of(name) for name in (to, source))
    points: Ints = 50 + 50 * planned - 50 * left
    return points
