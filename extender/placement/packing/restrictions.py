"""Which nodes the GPU pods of a workload accept."""

from dataclasses import replace
from typing import NamedTuple

import orjson

from extender.cluster.arrays import Mask
from extender.model.errors import InvalidInput
from extender.model.gpu import shares
from extender.model.gpu.requests import GpuRequest
from extender.model.pod.info import read_pod_info
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import eligible_cards
from extender.placement.filters import gpu_rules, stock_rules


class Restriction(NamedTuple):
    resource: str
    is_share: bool
    insists: bytes = b""  # as JSON, the parts of a pod that limit it to some nodes or cards


def restriction_of(state: CycleState, gpu_request: GpuRequest) -> Restriction:
    is_share = gpu_request.size.is_share and state.cluster.shared_gpus
    return Restriction(gpu_request.resource, is_share, gpu_request.insists)


def nodes_admitting(state: CycleState, restriction: Restriction) -> Mask:
    shared = state.cluster.nodes.cards.shared[state.slots]
    admitted = (state.allocatable(restriction.resource) > 0) & (shared | (not restriction.is_share))
    if not restriction.insists:
        return admitted
    raw = orjson.loads(restriction.insists)
    raw["spec"]["containers"] = [{"resources": {"limits": {restriction.resource: "1"}}}]
    try:
        typical = replace(state, pod_info=read_pod_info(raw, state.policy))
    except InvalidInput:
        return admitted
    for _, refused in (*stock_rules.node_affinity(typical), *gpu_rules.card_requirements(typical)):
        admitted &= ~refused
    if restriction.resource == shares.CARDS:
        admitted &= ~shared | eligible_cards(typical).any(axis=1)
    return admitted
