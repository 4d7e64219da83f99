"""Rules for pods and nodes that we could not take in, or have not seen."""

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import sharing_nodes
from extender.placement.diagnostics import listed
from extender.placement.rule import Miss, Refusal, Refusals, Scope, rule


def _unknown_pod(state: CycleState) -> Refusal:
    def detail(among: Mask) -> Miss:
        on_node = state.cluster.assumed.pods_on(state.slots[row := int(among.argmax())])
        names = listed(sorted(pod.full_name for pod in on_node if SET_ASIDE in pod.demand))
        return Miss(row, f"{names} is too large or cannot be read", "delete that pod, or wait until it ends")

    return Refusal("kube-extender cannot read a pod on the node; see its log", detail=detail)


@rule(Scope.OURS)
def valid_annotations(state: CycleState) -> Refusals:
    if reason := state.pod_info.bad_annotation:
        yield Refusal(reason), state.everywhere()


@rule(Scope.STOCK | Scope.OURS)
def within_limits(state: CycleState) -> Refusals:
    if reason := state.pod_info.too_large:
        yield Refusal(reason), state.everywhere()


@rule(Scope.STOCK | Scope.RECHECKED | Scope.TOP)
def unknown_room(state: CycleState) -> Refusals:
    """A pod that was set aside could hold any part of its node, or have anti-affinity to any pod."""
    if state.cluster.assumed.has_any(SET_ASIDE):
        yield _unknown_pod(state), state.requested(SET_ASIDE) > 0


@rule(Scope.OURS)
def unknown_peers(state: CycleState) -> Refusals:
    """kube-scheduler can read a pod that we set aside, but our hard spread rules could miscount it."""
    if any(each.is_hard_at(state.cluster.wall_clock()) for each in state.pod_info.spread_rules):
        yield from unknown_room(state)


@rule(Scope.OURS | Scope.INDISPENSABLE)
def unknown_cards(state: CycleState) -> Refusals:
    if state.pod_info.share_request and state.cluster.shared_gpus:
        yield _unknown_pod(state), (state.requested(SET_ASIDE) > 0) & sharing_nodes(state)


@rule(Scope.STOCK | Scope.OURS | Scope.INDISPENSABLE)
def known_node(state: CycleState) -> Refusals:
    nodes = state.cluster.nodes
    unknown = ~nodes.present[state.slots]
    if joining := state.cluster.joining:
        unknown |= np.isin(state.slots, nodes.slots_of(list(joining)))
    yield Refusal("node is not yet known to kube-extender"), unknown
    set_aside = nodes.trait("set aside", lambda node: node.set_aside or None)
    if len(set_aside.values) > 1:
        yield Refusal("kube-extender cannot read the node; see its log"), set_aside.has_value(state.slots)
    if nodes.pool:
        yield Refusal("node is outside kube-extender's --node-selector"), ~nodes.in_pool[state.slots]
