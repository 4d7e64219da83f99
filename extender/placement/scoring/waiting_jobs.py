"""A pod that may take room from a waiting job, as by its priority, still goes elsewhere if it can."""

import numpy as np

from extender.cluster.arrays import Ints
from extender.placement.cycle_state import CycleState
from extender.placement.filters.held_room import ends_in_time, would_delay
from extender.placement.queueing.line import owner_of


def spares_waiting_jobs(state: CycleState) -> Ints | None:
    """100 on a held node that it will have left in time, 0 where it would delay a job, 50 elsewhere."""
    cluster, pod = state.cluster, state.pod_info.pod
    if not ((held := cluster.holds.held()) or cluster.holds.planned):
        return None
    nodes, owner, now = cluster.nodes, owner_of(state.pod_info), cluster.wall_clock()
    others = {node: each for node, each in held.items() if each.owner != owner}
    planned = [each.node for each in cluster.holds.planned.values() if each.job != pod.job]
    in_time = [node for node, each in others.items() if ends_in_time(pod, each, now)]
    delays = nodes.mask_of(nodes.slots_of(planned))[state.slots]
    if others:
        delays |= would_delay(state, others)
    return np.where(nodes.mask_of(nodes.slots_of(in_time))[state.slots], 100, 50 * ~delays)
