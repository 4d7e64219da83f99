"""The nodes that could ever host a pod: those that would take it if they were empty."""

from collections import OrderedDict
from dataclasses import replace

from extender.cluster.arrays import Slots
from extender.placement import gpu_rules, stock_rules
from extender.placement.card_fit import shared_cards
from extender.placement.question import Question

_MAX_REMEMBERED = 64
_RULES = (
    stock_rules.cordons,
    stock_rules.taints,
    stock_rules.node_affinity,
    stock_rules.resources,
    gpu_rules.card_requirements,
    shared_cards,
)


def possible_hosts(question: Question) -> Slots:
    """Replicas ask the same, so the answer is kept until a node changes."""
    cluster, incoming, wishes = question.cluster, question.incoming, question.incoming.wishes
    key = (
        (cluster.nodes.writes, question.policy.gpu, *cluster.device_classes.values()),
        (*incoming.pod.demand.items(), incoming.share_request),
        (incoming.node_selector, incoming.required_terms, incoming.tolerations),
        (wishes.models, wishes.min_memory_mib, wishes.min_capability),
    )
    known: OrderedDict[object, Slots] = cluster.derived.setdefault(possible_hosts, OrderedDict())
    if key not in known:
        everywhere = replace(question, slots=cluster.nodes.all_slots())
        possible = everywhere.everywhere()
        for refusal, refused in (each for rule in _RULES for each in rule(everywhere)):
            if not refusal.curable:
                possible &= ~refused
        known[key] = everywhere.slots if possible.all() else everywhere.slots[possible]
        if len(known) > _MAX_REMEMBERED:
            known.popitem(last=False)
    return known[key]
