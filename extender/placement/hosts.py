"""The nodes that could ever host a pod: those that would take it if they were empty."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Slots
from extender.placement.cycle_state import Question
from extender.placement.devices.card_fit import shared_cards
from extender.placement.filters import gpu_rules, stock_rules

_RULES = (
    stock_rules.cordons,
    stock_rules.taints,
    stock_rules.node_affinity,
    stock_rules.declared_features,
    stock_rules.resources,
    gpu_rules.card_requirements,
    shared_cards,
)


def possible_hosts(question: Question) -> Slots:
    """Replicas ask the same, so the answer is kept until a node changes."""
    cluster, incoming, wishes = question.cluster, question.incoming, question.incoming.wishes
    key = (
        (possible_hosts, question.policy.gpu, *cluster.device_classes.values()),
        (*incoming.pod.demand.items(), incoming.share_request),
        (incoming.node_selector, incoming.required_terms, incoming.tolerations, incoming.required_features),
        (wishes.models, wishes.min_memory_mib, wishes.min_capability),
    )
    hosts, doubtful = cluster.nodes.remembered(key, lambda: _certain_and_doubtful(question))
    # A node that we cannot evaluate counts when kube-scheduler, which can, has offered it.
    return np.union1d(hosts, np.intersect1d(doubtful, question.slots)) if len(doubtful) else hosts


def _certain_and_doubtful(question: Question) -> tuple[Slots, Slots]:
    everywhere = replace(question, slots=question.cluster.nodes.all_slots())
    possible, in_doubt = everywhere.everywhere(), ~everywhere.everywhere()
    for refusal, refused in (each for rule in _RULES for each in rule(everywhere)):
        if refusal.unevaluated:
            in_doubt |= refused
        elif not refusal.curable:
            possible &= ~refused
    slots, certain = everywhere.slots, possible & ~in_doubt
    return slots if certain.all() else slots[certain], slots[possible & in_doubt]
