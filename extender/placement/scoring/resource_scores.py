"""kube-scheduler's scores of resource use, 0 to 100, with its integer arithmetic."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from extender.cluster.arrays import Ints, zeros
from extender.model.pod.demand import SCORED
from extender.model.policy import ShapePoint
from extender.placement.cycle_state import CycleState

_ALWAYS_SCORED = (*SCORED, "ephemeral-storage")


def resource_fit(state: CycleState) -> Ints:
    """The weighted mean over resources. LeastAllocated, leaving 5 of 8 CPUs and 22 of 32Gi: (62 + 68) / 2."""
    scoring = state.policy.scoring
    by_shape = scoring.strategy == "RequestedToCapacityRatio"
    total, weights = zeros(len(state.slots)), zeros(len(state.slots))
    for weight, used, allocatable in _usage(state):
        divisor = np.maximum(allocatable, 1)
        if scoring.strategy == "LeastAllocated":
            points = (allocatable - used) * 100 // divisor
        else:
            points = used * 100 // divisor
        if by_shape:
            points = _on_shape(scoring.shape, points)
        counted = (allocatable > 0) & (points > 0) if by_shape else allocatable > 0
        total += points * weight * counted
        weights += weight * counted
    weights = np.maximum(weights, 1)
    return (2 * total + weights) // (2 * weights) if by_shape else total // weights


def balanced_allocation(state: CycleState) -> Ints | None:
    """100 when the node would have the same share of its CPU and of its memory in use."""
    demand = state.pod_info.pod.demand
    if not any(demand.get(resource) for resource in SCORED):
        return None
    shares, both_listed = [], state.everywhere()
    for resource in SCORED:
        allocatable = state.allocatable(resource)
        used = state.requested(resource) + demand.get(resource, 0)
        shares.append(np.minimum(used / np.maximum(allocatable, 1), 1))
        both_listed &= allocatable > 0
    points: Ints = ((1 - np.abs((shares[0] - shares[1]) / 2) * both_listed) * 100).astype(np.int64)
    return points


def _usage(state: CycleState) -> Iterator[tuple[int, Ints, Ints]]:
    demand = state.pod_info.scored_demand
    for resource in state.policy.scoring.resources:
        if resource.name in _ALWAYS_SCORED or demand.get(resource.name):
            counted_as = SCORED.get(resource.name, resource.name)
            allocatable = state.allocatable(resource.name)
            used = state.requested(counted_as) + demand.get(counted_as, 0)
            yield resource.weight, np.minimum(used, allocatable), allocatable


def _on_shape(shape: tuple[ShapePoint, ...], utilization: Ints) -> Ints:
    points = zeros(len(utilization)) + 10 * shape[0].score
    for left, right in pairwise(shape):
        span = right.utilization - left.utilization
        climbed = 10 * (right.score - left.score) * (utilization - left.utilization).clip(0, span)
        points += np.sign(climbed) * (np.abs(climbed) // span)  # Go's division rounds towards zero
    return points
