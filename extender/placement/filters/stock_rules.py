"""kube-scheduler's own node rules. Behind a live scheduler they have already been applied."""

from functools import partial

import numpy as np

from extender.model.gpu.shares import SHARE_RESOURCES
from extender.model.pod.record import real_demand
from extender.model.selectors import unknown_operator
from extender.model.taints import HARD_EFFECTS, Taint, untolerated
from extender.placement import diagnostics
from extender.placement.cycle_state import Question
from extender.placement.filters.gpu_rules import unless_dra
from extender.placement.filters.node_match import (
    matches_any_term,
    matches_required_affinity,
    taints_in_doubt,
    untolerated_count,
)
from extender.placement.filters.unevaluated import declares_features, not_evaluated
from extender.placement.rule import Refusal, Refusals, Scope, Status, Wakes, rule, when

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


@rule(Scope.STOCK)
def cordons(question: Question) -> Refusals:
    if untolerated([_CORDON], question.incoming.tolerations, HARD_EFFECTS):
        detail = partial(diagnostics.cordoned, question)
        yield (
            Refusal("node(s) were unschedulable", detail=detail),
            question.cluster.nodes.cordoned(question.slots),
        )


@rule(Scope.STOCK)
def taints(question: Question) -> Refusals:
    count = untolerated_count(question.cluster.nodes, question.incoming, HARD_EFFECTS, question.slots)
    yield (
        Refusal("node(s) had untolerated taint(s)", detail=partial(diagnostics.tainted, question, count)),
        count > 0,
    )
    in_doubt = taints_in_doubt(question.cluster.nodes, question.incoming, question.slots)
    yield not_evaluated("a taint whose effect or toleration is unknown to it"), in_doubt


@rule(Scope.STOCK)
def node_affinity(question: Question) -> Refusals:
    matched = matches_required_affinity(question.cluster.nodes, question.incoming, question.slots)
    detail = partial(diagnostics.mismatched, question)
    yield Refusal("node(s) didn't match Pod's node affinity/selector", detail=detail), ~matched
    terms = question.incoming.required_terms or ()
    known = tuple(term for term in terms if not unknown_operator(term.requirements))
    if len(known) < len(terms):
        in_doubt = matched & ~matches_any_term(question.cluster.nodes, known, question.slots)
        yield not_evaluated("a node affinity term whose operator is unknown to it"), in_doubt


@rule(Scope.STOCK, wakes=lambda question: when(question.incoming.required_features, Wakes.OTHER_NODES))
def declared_features(question: Question) -> Refusals:
    required = question.incoming.required_features
    if required and declares_features(question):
        declared = question.cluster.nodes.trait("features", lambda node: node.declared_features or None)
        lacking = declared.where(lambda found: required.difference(found or ()), question.slots)
        yield Refusal("node(s) didn't match Pod's required features"), lacking


@rule(Scope.STOCK)
def node_name(question: Question) -> Refusals:
    if named := question.incoming.pod.node:
        reason = "node(s) didn't match the requested node name"
        yield Refusal(reason), question.slots != question.cluster.nodes.slot_of(named)


@rule(Scope.STOCK)
def host_ports(question: Question) -> Refusals:
    cluster, named = question.cluster, set[str]()
    for wanted in question.incoming.pod.footprint.ports:
        # A pod may want a whole range of ports, and naming one for each node is enough.
        if taken := {pod.node for pod in cluster.firm.index.clashing_with(wanted)} - named:
            named |= taken
            reason = "node(s) didn't have free ports for the requested pod ports"
            refusal = Refusal(reason, Status.CURABLE, detail=partial(diagnostics.port_taken, wanted.port))
            yield refusal, np.isin(question.slots, cluster.nodes.slots_of(list(taken)))


@rule(Scope.STOCK)
def resources(question: Question) -> Refusals:
    demand = real_demand(pod := question.incoming.pod)
    if question.incoming.share_request and not question.cluster.shared_gpus:
        demand |= {name: pod.demand[name] for name in SHARE_RESOURCES if pod.demand.get(name)}
    for resource, amount in demand.items():
        reason = "Too many pods" if resource == "pods" else f"Insufficient {resource}"
        allocatable = question.allocatable(resource)
        never = Refusal(reason, detail=partial(diagnostics.too_small, question, resource, amount))
        yield never, unless_dra(question, resource, allocatable < amount)
        too_little = allocatable - question.requested(resource) < amount
        not_now = Refusal(
            reason, Status.CURABLE, detail=partial(diagnostics.too_full, question, resource, amount)
        )
        yield not_now, unless_dra(question, resource, too_little)
