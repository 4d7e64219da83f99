"""Which rules apply where, and the verdict that they give together."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.stand_ins import SET_ASIDE
from extender.placement import gpu_rules, native_spread, pod_affinity, spread_rules, stock_rules, volumes
from extender.placement.card_fit import shared_cards, sharing_nodes
from extender.placement.plugin_host import plugin_rules
from extender.placement.promised_room import reservations
from extender.placement.question import Question, Refusal, Refusals, Rule
from extender.placement.unevaluated import unevaluated_needs

_UNKNOWN_POD = Refusal("kube-extender cannot read a pod on the node; see its log")


def _annotations(question: Question) -> Refusals:
    if reason := question.incoming.bad_annotation:
        yield Refusal(reason), question.everywhere()


def within_limits(question: Question) -> Refusals:
    if reason := question.incoming.too_large:
        yield Refusal(reason), question.everywhere()


def unknown_room(question: Question) -> Refusals:
    """A pod that was set aside could hold any part of its node, or be averse to any pod."""
    yield _UNKNOWN_POD, question.requested(SET_ASIDE) > 0


def _unknown_peers(question: Question) -> Refusals:
    """Behind kube-scheduler, which can read such a pod, it matters only to what we alone count."""
    if any(each.is_hard_at(question.cluster.wall_clock()) for each in question.incoming.spread_rules):
        yield from unknown_room(question)


def _unknown_cards(question: Question) -> Refusals:
    if question.incoming.share_request and question.cluster.shared_gpus:
        yield _UNKNOWN_POD, (question.requested(SET_ASIDE) > 0) & sharing_nodes(question)


def known_node(question: Question) -> Refusals:
    nodes = question.cluster.nodes
    unknown = ~nodes.present[question.slots]
    if joining := question.cluster.joining:
        unknown |= np.isin(question.slots, nodes.slots_of(list(joining)))
    yield Refusal("node is not yet known to kube-extender"), unknown
    set_aside = nodes.trait("set aside", lambda node: node.set_aside or None)
    if len(set_aside.values) > 1:
        yield Refusal("kube-extender cannot read the node; see its log"), set_aside.has_value(question.slots)
    if nodes.pool:
        yield Refusal("node is outside kube-extender's --node-selector"), ~nodes.in_pool[question.slots]


# The device plugin fails a pod that has no cards, so this applies even when nothing else does.
INDISPENSABLE: tuple[Rule, ...] = (shared_cards, _unknown_cards)
# Only we know these, so they always apply.
OWN: tuple[Rule, ...] = (
    within_limits,
    _annotations,
    known_node,
    _unknown_peers,
    _unknown_cards,
    gpu_rules.gpus_in_all,
    gpu_rules.card_requirements,
    spread_rules.hard_rules,
    shared_cards,
    reservations,
    plugin_rules,
)
# kube-scheduler applies these too, and sees pods in flight before we do. Behind a live scheduler
# they only feed scores, unless the policy says otherwise.
RECHECKED: tuple[Rule, ...] = (*OWN, unknown_room, gpu_rules.gpus_free, native_spread.hard_spread)
# What can be judged from nodes and pods alone.
WITHOUT_VOLUMES: tuple[Rule, ...] = (
    within_limits,
    known_node,
    unknown_room,
    stock_rules.cordons,
    stock_rules.node_name,
    stock_rules.taints,
    stock_rules.node_affinity,
    stock_rules.declared_features,
    stock_rules.host_ports,
    stock_rules.resources,
    native_spread.hard_spread,
    pod_affinity.required_terms,
    *(rule for rule in OWN if rule not in (within_limits, known_node)),
)
# In place of kube-scheduler.
ALL: tuple[Rule, ...] = (unevaluated_needs, volumes.claims, *WITHOUT_VOLUMES, volumes.attach_limits)
# What a kube-scheduler that does not call us would apply.
STOCK: tuple[Rule, ...] = (within_limits, known_node, *(rule for rule in ALL if rule not in OWN))


class Verdict(NamedTuple):
    """Each refused candidate appears under one refusal, an incurable one if any applies."""

    passing: Mask
    refusals: list[tuple[Refusal, Mask]]

    def curable(self) -> Mask:
        curable = np.zeros(len(self.passing), dtype=np.bool_)
        for refusal, refused in self.refusals:
            if refusal.curable:
                curable |= refused
        return curable


def judge(question: Question, rules: tuple[Rule, ...]) -> Verdict:
    found = [each for rule in rules for each in rule(question) if np.count_nonzero(each[1])]
    passing = question.everywhere()
    refusals = []
    for refusal, refused in sorted(found, key=lambda each: each[0].curable):
        newly_refused = refused & passing
        if np.count_nonzero(newly_refused):
            refusals.append((refusal, newly_refused))
            passing &= ~refused
    return Verdict(passing, refusals)
