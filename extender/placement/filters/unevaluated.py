"""Refusals for what we cannot evaluate. They say that we do not know, not that the pod does not fit."""

from dataclasses import replace

import numpy as np

from extender.model.selectors import unknown_operator
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import listed_by_plugin
from extender.placement.filters import gpu_rules
from extender.placement.rule import Refusal, Refusals, Rule, Scope, Status, rule
from extender.placement.topology import pod_affinity
from extender.placement.topology.domains import domains_of


def not_evaluated(need: str) -> Refusal:
    fact = f"kube-extender does not evaluate {need}"
    return Refusal(f"{fact}; use kube-scheduler", Status.NOT_EVALUATED, brief=fact)


def evaluated(whole: Rule) -> Rule:
    """The rule with only those refusals that we are sure of."""
    return replace(whole, refusals=lambda state: (each for each in whole(state) if not each[0].unevaluated))


@rule(Scope.BUILT_IN)
def no_claims(state: CycleState) -> Refusals:
    """The built-in scheduler can tell where claims fit, but it allocates none."""
    pod, fact = state.pod_info.pod, "kube-extender's built-in scheduler does not allocate"
    if pod.resource_claims:
        yield Refusal(f"{fact} DRA resource claims; use kube-scheduler"), state.everywhere()
    for request in state.pod_info.need.extended:
        reason = f"{fact} {request.name} through DRA; use kube-scheduler"
        yield Refusal(reason), listed_by_plugin(state, request.name) == 0


@rule(Scope.STOCK, needs_catalog=True)
def unevaluated_needs(state: CycleState) -> Refusals:
    if need := state.pod_info.unevaluated:
        yield not_evaluated(need), state.everywhere()
    for resource in gpu_rules.uncounted_by_dra(state):
        yield not_evaluated(f"DRA, which serves {resource} here"), listed_by_plugin(state, resource) == 0
    if pod_affinity.lacks_namespaces(state, required_only=True):
        cause = state.cluster.catalog.namespace_labels.why_unlisted("namespaces")
        reason = f"a namespaceSelector was not evaluated: {cause}"
        yield Refusal(reason, Status.NOT_EVALUATED), state.everywhere()
    if state.pod_info.required_features and not declares_features(state):
        reason = "a feature that the pod needs was not evaluated: no node has status.declaredFeatures"
        yield Refusal(reason, Status.NOT_EVALUATED), state.everywhere()
    yield from _unknown_storage(state)
    yield from _unknown_anti_affinity(state)


def declares_features(state: CycleState) -> bool:
    """With the NodeDeclaredFeatures gate off, no node lists its features, whichever it has."""
    nodes = state.cluster.nodes
    return nodes.remembered("declares features", lambda: any(node.declared_features for node in nodes))


def _unknown_storage(state: CycleState) -> Refusals:
    pod, catalog = state.pod_info.pod, state.cluster.catalog
    for name in pod.footprint.claims:
        if claim := catalog.claims.get(name, pod.namespace):
            volume = catalog.volumes.get(claim.volume)
            source = volume if claim.bound else catalog.storage_classes.get(claim.storage_class)
            if source and source.unevaluated:
                yield not_evaluated(f'{source.unevaluated}, which claim "{name}" needs'), state.everywhere()


def _unknown_anti_affinity(state: CycleState) -> Refusals:
    """The domains of placed pods whose anti-affinity may or may not be about this one."""
    pod, terms = state.pod_info.pod, state.cluster.assumed.terms
    for term, holders in terms.selecting(pod.labels) if terms else ():
        may_cover = pod.namespace in term.namespaces or term.namespace_selector is not None
        if not (term.repels and term.weight is None and may_cover):
            continue
        if unknown := unknown_operator(term.requirements):
            held = domains_of(state, term.key, np.array(list(holders)))
            nearby = np.isin(domains_of(state, term.key, state.slots), held[held > 0])
            yield not_evaluated(f"{unknown} in another pod's anti-affinity"), nearby
