"""Refusals for what we cannot judge. They say that we do not know, and not that the pod does not fit."""

from dataclasses import replace

import numpy as np

from extender.model.selectors import unknown_operator
from extender.placement.cycle_state import Question
from extender.placement.filters import gpu_rules
from extender.placement.rule import Refusal, Refusals, Rule, Scope, Status, rule
from extender.placement.topology import pod_affinity
from extender.placement.topology.domains import domains_of


def not_evaluated(need: str) -> Refusal:
    return Refusal(f"kube-extender does not evaluate {need}; use kube-scheduler", Status.NOT_EVALUATED)


def evaluated(whole: Rule) -> Rule:
    """The rule with only those refusals that we are sure of."""
    return replace(
        whole, refusals=lambda question: (each for each in whole(question) if not each[0].unevaluated)
    )


@rule(Scope.STOCK, needs_catalog=True)
def unevaluated_needs(question: Question) -> Refusals:
    if need := question.incoming.unevaluated:
        yield not_evaluated(need), question.everywhere()
    for resource in question.incoming.pod.demand:
        if gpu_rules.served_by_dra(question, resource):
            yield not_evaluated(f"DRA, which serves {resource} here"), question.allocatable(resource) == 0
    if pod_affinity.lacks_namespaces(question, required_only=True):
        cause = question.cluster.catalog.namespace_labels.why_unlisted("namespaces")
        yield (
            Refusal(f"a namespaceSelector was not evaluated: {cause}", Status.NOT_EVALUATED),
            question.everywhere(),
        )
    if question.incoming.required_features and not declares_features(question):
        reason = "a feature that the pod needs was not evaluated: no node has status.declaredFeatures"
        yield Refusal(reason, Status.NOT_EVALUATED), question.everywhere()
    yield from _unknown_storage(question)
    yield from _unknown_anti_affinity(question)


def declares_features(question: Question) -> bool:
    """With the NodeDeclaredFeatures gate off, no node lists its features, whichever it has."""
    nodes = question.cluster.nodes
    return nodes.remembered("declares features", lambda: any(node.declared_features for node in nodes))


def _unknown_storage(question: Question) -> Refusals:
    pod, catalog = question.incoming.pod, question.cluster.catalog
    for name in pod.footprint.claims:
        if claim := catalog.claims.get(name, pod.namespace):
            volume = catalog.volumes.get(claim.volume)
            source = volume if claim.bound else catalog.storage_classes.get(claim.storage_class)
            if source and source.unevaluated:
                yield (
                    not_evaluated(f'{source.unevaluated}, which claim "{name}" needs'),
                    question.everywhere(),
                )


def _unknown_anti_affinity(question: Question) -> Refusals:
    """The domains of placed pods whose anti-affinity may or may not be about this one."""
    pod, terms = question.incoming.pod, question.cluster.firm.terms
    for term, holders in terms.selecting(pod.labels) if terms else ():
        may_cover = pod.namespace in term.namespaces or term.namespace_selector is not None
        if not (term.repels and term.weight is None and may_cover):
            continue
        if unknown := unknown_operator(term.requirements):
            held = domains_of(question, term.key, np.array(list(holders)))
            nearby = np.isin(domains_of(question, term.key, question.slots), held[held > 0])
            yield not_evaluated(f"{unknown} in another pod's anti-affinity"), nearby
