"""Room that is being freed for one pod is kept from the others."""

from dataclasses import replace
from itertools import chain

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.record import Pod
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, rule, rules_reading


@rule(Scope.OURS | Scope.TOP)
def reservations(state: CycleState) -> Refusals:
    if promised := state.cluster.holds.reserved_against(state.pod_info.pod):
        reason = "room on the node is reserved for another pod"
        yield Refusal(reason, Status.RESOLVABLE), crowded_out(state, promised)


@rule(Scope.TOP)
def nominations(state: CycleState) -> Refusals:
    """Only for `top`. A scheduler instead filters again with the nominees added, to get each reason."""
    if promised := state.cluster.holds.nominated_against(state.pod_info.pod):
        reason = "room on the node is kept for a nominated pod"
        yield Refusal(reason, Status.RESOLVABLE), crowded_out(state, promised)


def crowded_out(state: CycleState, promised: list[Pod]) -> Mask:
    """Where the pod could not run beside the promised ones. They repel it, but never attract it."""
    cluster = state.cluster
    rows = np.flatnonzero(np.isin(state.slots, cluster.nodes.slots_of([pod.node for pod in promised])))
    # kube-scheduler counts nominees but not reservations, so only we can see that both do not fit.
    nominees = cluster.holds.nominated_against(state.pod_info.pod)
    refused_anyway = _refused(state, Reads.PODS_IN_DOMAIN)
    with cluster.what_if(beside=[*nominees, *promised]):
        crowded = _refused(state, Reads.PODS_IN_DOMAIN) & ~refused_anyway
        crowded[rows] |= _refused(replace(state, slots=state.slots[rows]), Reads.PODS_ON_NODE)
    return crowded


def _refused(state: CycleState, reading: Reads) -> Mask:
    """The candidates that those rules refuse because of other pods."""
    found = ~state.everywhere()
    for refusal, refused in chain.from_iterable(each(state) for each in rules_reading(reading)):
        if refusal.resolvable:
            found |= refused
    return found
