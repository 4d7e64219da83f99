"""Rules for pods and nodes that we could not take in, or have not seen."""

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.placement.cycle_state import Question
from extender.placement.devices.card_fit import sharing_nodes
from extender.placement.diagnostics import listed
from extender.placement.rule import Miss, Refusal, Refusals, Scope, rule


def _unknown_pod(question: Question) -> Refusal:
    def detail(among: Mask) -> Miss:
        on_node = question.cluster.firm.pods_on(question.slots[row := int(among.argmax())])
        names = listed(sorted(pod.full_name for pod in on_node if SET_ASIDE in pod.demand))
        return Miss(row, f"{names} is too large or cannot be read", "delete that pod, or wait until it ends")

    return Refusal("kube-extender cannot read a pod on the node; see its log", detail=detail)


@rule(Scope.OURS)
def valid_annotations(question: Question) -> Refusals:
    if reason := question.incoming.bad_annotation:
        yield Refusal(reason), question.everywhere()


@rule(Scope.STOCK | Scope.OURS)
def within_limits(question: Question) -> Refusals:
    if reason := question.incoming.too_large:
        yield Refusal(reason), question.everywhere()


@rule(Scope.STOCK | Scope.RECHECKED)
def unknown_room(question: Question) -> Refusals:
    """A pod that was set aside could hold any part of its node, or be averse to any pod."""
    yield _unknown_pod(question), question.requested(SET_ASIDE) > 0


@rule(Scope.OURS)
def unknown_peers(question: Question) -> Refusals:
    """Behind kube-scheduler, which can read such a pod, it matters only to what we alone count."""
    if any(each.is_hard_at(question.cluster.wall_clock()) for each in question.incoming.spread_rules):
        yield from unknown_room(question)


@rule(Scope.OURS | Scope.INDISPENSABLE)
def unknown_cards(question: Question) -> Refusals:
    if question.incoming.share_request and question.cluster.shared_gpus:
        yield _unknown_pod(question), (question.requested(SET_ASIDE) > 0) & sharing_nodes(question)


@rule(Scope.STOCK | Scope.OURS | Scope.INDISPENSABLE)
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
