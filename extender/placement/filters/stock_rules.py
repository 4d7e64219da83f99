"""kube-scheduler's own node rules. Behind a live scheduler they have already been applied."""

from functools import partial

import numpy as np

from extender.model.dra.pod_claims import without_dra
from extender.model.gpu.shares import SHARE_RESOURCES
from extender.model.pod.record import real_demand
from extender.model.selectors import unknown_operator
from extender.model.taints import HARD_EFFECTS, Taint, untolerated
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import free_by_plugin, listed_by_plugin
from extender.placement.filters.gpu_rules import unless_dra
from extender.placement.filters.node_match import (
    any_node_is_tainted,
    matches_any_term,
    matches_required_affinity,
    taints_in_doubt,
    untolerated_count,
)
from extender.placement.filters.unevaluated import declares_features, not_evaluated
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, Wakes, rule, when

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


@rule(Scope.STOCK | Scope.TOP, Reads.FIXED_FACTS)
def cordons(state: CycleState) -> Refusals:
    if untolerated([_CORDON], state.pod_info.tolerations, HARD_EFFECTS):
        refusal = Refusal("node(s) were unschedulable", detail=partial(diagnostics.cordoned, state))
        yield refusal, state.cluster.nodes.cordoned(state.slots)


@rule(Scope.STOCK | Scope.TOP, Reads.FIXED_FACTS)
def taints(state: CycleState) -> Refusals:
    if not any_node_is_tainted(state.cluster.nodes):
        return
    count = untolerated_count(state.cluster.nodes, state.pod_info, HARD_EFFECTS, state.slots)
    detail = partial(diagnostics.tainted, state, count)
    yield Refusal("node(s) had untolerated taint(s)", detail=detail), count > 0
    in_doubt = taints_in_doubt(state.cluster.nodes, state.pod_info, state.slots)
    yield not_evaluated("a taint whose effect or toleration is unknown to it"), in_doubt


@rule(Scope.STOCK, Reads.FIXED_FACTS)
def node_affinity(state: CycleState) -> Refusals:
    if not state.pod_info.node_selector and state.pod_info.required_terms is None:
        return
    matched = matches_required_affinity(state.cluster.nodes, state.pod_info, state.slots)
    detail = partial(diagnostics.mismatched, state)
    yield Refusal("node(s) didn't match Pod's node affinity/selector", detail=detail), ~matched
    terms = state.pod_info.required_terms or ()
    known = tuple(term for term in terms if not unknown_operator(term.requirements))
    if len(known) < len(terms):
        in_doubt = matched & ~matches_any_term(state.cluster.nodes, known, state.slots)
        yield not_evaluated("a node affinity term whose operator is unknown to it"), in_doubt


@rule(
    Scope.STOCK,
    Reads.FIXED_FACTS,
    wakes=lambda state: when(state.pod_info.required_features, Wakes.OTHER_NODES),
)
def declared_features(state: CycleState) -> Refusals:
    required = state.pod_info.required_features
    if required and declares_features(state):
        declared = state.cluster.nodes.trait("features", lambda node: node.declared_features or None)
        lacking = declared.where(lambda found: required.difference(found or ()), state.slots)
        yield Refusal("node(s) didn't match Pod's required features"), lacking


@rule(Scope.STOCK)
def node_name(state: CycleState) -> Refusals:
    if named := state.pod_info.pod.node:
        reason = "node(s) didn't match the requested node name"
        yield Refusal(reason), state.slots != state.cluster.nodes.slot_of(named)


@rule(Scope.STOCK, Reads.PODS_ON_NODE)
def host_ports(state: CycleState) -> Refusals:
    cluster, named = state.cluster, set[str]()
    for wanted in state.pod_info.pod.footprint.ports:
        # A pod may want a whole range of ports, and naming one for each node is enough.
        if taken := {pod.node for pod in cluster.assumed.index.clashing_with(wanted)} - named:
            named |= taken
            reason = "node(s) didn't have free ports for the requested pod ports"
            refusal = Refusal(reason, Status.RESOLVABLE, detail=partial(diagnostics.port_taken, wanted.port))
            yield refusal, np.isin(state.slots, cluster.nodes.slots_of(list(taken)))


@rule(Scope.STOCK | Scope.TOP, Reads.FIXED_FACTS | Reads.PODS_ON_NODE)
def resources(state: CycleState) -> Refusals:
    demand = real_demand(pod := state.pod_info.pod)
    if state.pod_info.gpus:  # the cards of its claims have a rule of their own
        demand = {name: n for name in demand if (n := without_dra(pod.demand, name)) > 0}
    if state.pod_info.share_request and not state.cluster.shared_gpus:
        demand |= {name: pod.demand[name] for name in SHARE_RESOURCES if pod.demand.get(name)}
    for resource, amount in demand.items():
        if not np.count_nonzero(too_little := free_by_plugin(state, resource) < amount):
            continue
        reason = "Too many pods" if resource == "pods" else f"Insufficient {resource}"
        never = Refusal(reason, detail=partial(diagnostics.too_small, state, resource, amount))
        yield never, unless_dra(state, resource, listed_by_plugin(state, resource) < amount)
        detail = partial(diagnostics.too_full, state, resource, amount)
        yield Refusal(reason, Status.RESOLVABLE, detail=detail), unless_dra(state, resource, too_little)
