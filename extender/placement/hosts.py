"""The nodes that could ever host a pod: those that would take it if they were empty."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Slots
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Reads, rules_reading


def possible_hosts(state: CycleState) -> Slots:
    """Replicas ask the same, so the answer is kept until a node changes."""
    cluster, pod_info, annotations = state.cluster, state.pod_info, state.pod_info.annotations
    key = (
        (possible_hosts, state.policy.gpu, *cluster.claims.served),
        (*pod_info.pod.demand.items(), pod_info.share_request, pod_info.gpus_at_once, pod_info.need.likeness),
        (pod_info.node_selector, pod_info.required_terms, pod_info.tolerations, pod_info.required_features),
        (annotations.models, annotations.min_memory_mib, annotations.min_capability),
    )
    hosts, doubtful = cluster.nodes.remembered(key, lambda: _certain_and_doubtful(state))
    # A node that we cannot evaluate counts when kube-scheduler, which can, has offered it.
    return np.union1d(hosts, np.intersect1d(doubtful, state.slots)) if len(doubtful) else hosts


def _certain_and_doubtful(state: CycleState) -> tuple[Slots, Slots]:
    everywhere = replace(state, slots=state.cluster.nodes.all_slots())
    possible, in_doubt = everywhere.everywhere(), ~everywhere.everywhere()
    for refusal, refused in (each for rule in rules_reading(Reads.FIXED_FACTS) for each in rule(everywhere)):
        if refusal.unevaluated:
            in_doubt |= refused
        elif not refusal.resolvable:
            possible &= ~refused
    slots, certain = everywhere.slots, possible & ~in_doubt
    return slots if certain.all() else slots[certain], slots[possible & in_doubt]
