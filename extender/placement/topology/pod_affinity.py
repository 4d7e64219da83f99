"""Pod affinity and anti-affinity, with the semantics of kube-scheduler's InterPodAffinity plugin."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from extender.cluster.arrays import Ints, Mask
from extender.cluster.pods import NAMESPACE, PodQuery
from extender.cluster.state import Cluster
from extender.model.pod.footprint import AffinityTerm
from extender.model.selectors import Requirement, Selector, matches, unknown_operator
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, Wakes, rule, when
from extender.placement.topology.domains import count_by_domain, domains_of
from extender.placement.topology.namespaces import namespaces_matching

# What another pod's required affinity for this one is worth, against preferred weights of 1 to 100.
_REQUIRED_WEIGHT = 1


def lacks_namespaces(state: CycleState, required_only: bool = False) -> bool:
    """Whether a term of this pod, or one about it, selects namespaces by labels that we cannot read."""
    if state.cluster.catalog.namespace_labels.listed:
        return False
    own, others = state.pod_info.pod.footprint.terms, [term for term, _ in _terms_selecting(state)]
    if required_only:
        terms = [*own, *(term for term in others if term.repels)]
        return any(term.namespace_selector and term.weight is None for term in terms)
    return any(term.namespace_selector for term in (*own, *others))


def _wakes(state: CycleState) -> Wakes:
    own, about_it = state.pod_info.pod.footprint.terms, (term for term, _ in _terms_selecting(state))
    return (
        when(any(term.weight is None for term in (*own, *about_it)), Wakes.OTHER_NODES)
        | when(any(term.weight is None and not term.repels for term in own), Wakes.POD_PLACED)
        | when(own, Wakes.CATALOG)
    )


@rule(Scope.STOCK, Reads.PODS_IN_DOMAIN, wakes=_wakes)
def required_terms(state: CycleState) -> Refusals:
    required = list(filter(_is_enforced, state.pod_info.pod.footprint.terms))
    if attracting := [term for term in required if not term.repels]:
        yield Refusal("node(s) didn't match pod affinity rules"), _without_company(state, attracting)
    for term in required:
        if term.repels:
            reason = "node(s) didn't match pod anti-affinity rules"
            yield _repels(state, reason, term.key, _selected_nearby(state, term))
    for key, nearby in _holders_nearby(state, lambda term: int(term.repels and _is_enforced(term))):
        yield _repels(state, "node(s) didn't satisfy existing pods anti-affinity rules", key, nearby)


def _is_enforced(term: AffinityTerm) -> bool:
    """A term with an unknown operator is reported as not evaluated instead."""
    return term.weight is None and not unknown_operator(term.requirements)


def repelled_by_own_terms(state: CycleState) -> Mask:
    repelled = ~state.everywhere()
    for term in state.pod_info.pod.footprint.terms:
        if term.repels and term.weight is None:
            repelled |= _selected_nearby(state, term) > 0
    return repelled


def preferred_terms(state: CycleState) -> Ints | None:
    """Each pod in the domain adds or takes away the term's weight, in both directions. Scaled to 0 to 100."""
    pulls = [
        _signed_weight(term) * _selected_nearby(state, term)
        for term in state.pod_info.pod.footprint.terms
        if term.weight is not None
    ]
    pulls += [nearby for _, nearby in _holders_nearby(state, _signed_weight)]
    if not pulls:
        return None
    pull = np.sum(pulls, axis=0)
    points: Ints = (100 * ((pull - pull.min()) / max(np.ptp(pull), 1))).astype(np.int64)
    return points


def _repels(state: CycleState, reason: str, key: str, nearby: Ints) -> tuple[Refusal, Mask]:
    detail = partial(diagnostics.repelled, state, key, nearby)
    return Refusal(reason, Status.RESOLVABLE, detail=detail), nearby > 0


def _signed_weight(term: AffinityTerm) -> int:
    if term.weight is None:
        return 0 if term.repels else _REQUIRED_WEIGHT
    return -term.weight if term.repels else term.weight


def _without_company(state: CycleState, terms: list[AffinityTerm]) -> Mask:
    """The candidates that fail an affinity term. Only a pod that matches every term at once satisfies any."""
    namespaces = tuple(each for term in terms for each in _namespaces(state.cluster, term))
    selector = tuple(requirement for term in terms for requirement in term.selector)
    query = PodQuery(namespaces, selector, counts_terminating=True)
    everywhere, pod = state.cluster.nodes.all_slots(), state.pod_info.pod
    counts = [count_by_domain(state, term.key, query, everywhere) for term in terms]
    # The first pod of a group that attracts itself has to go somewhere.
    is_first = not any(by_domain[1:].any() for by_domain in counts) and query.finds(pod)
    failed = np.zeros(len(state.slots), dtype=np.bool_)
    for term, by_domain in zip(terms, counts, strict=True):
        domains = domains_of(state, term.key, state.slots)
        failed |= (domains == 0) | ((by_domain[domains] == 0) & (not is_first))
    return failed


def _selected_nearby(state: CycleState, term: AffinityTerm) -> Ints:
    query = PodQuery(_namespaces(state.cluster, term), term.selector, counts_terminating=True)
    counts = count_by_domain(state, term.key, query, state.cluster.nodes.all_slots())
    counts[0] = 0
    return counts[domains_of(state, term.key, state.slots)]


def _holders_nearby(state: CycleState, weigh: Callable[[AffinityTerm], int]) -> Iterator[tuple[str, Ints]]:
    """For each topology key, what the terms about this pod weigh in each candidate's domain."""
    nodes, by_key = state.cluster.nodes, defaultdict[str, dict[int, int]](dict)
    for term, holders in _terms_selecting(state):
        if _covers_pod(state, term) and nodes.has_label(term.key) and (weight := weigh(term)):
            by_slot = by_key[term.key]
            for slot, pods in holders.items():
                by_slot[slot] = by_slot.get(slot, 0) + weight * pods
    for key, by_slot in by_key.items():
        label = nodes.label(key)
        domains = label.codes[np.fromiter(by_slot, np.int64, len(by_slot))]
        weights = np.bincount(domains, list(by_slot.values()), len(label.values))
        weights[0] = 0
        yield key, weights[label.codes[state.slots]].astype(np.int64)


def _terms_selecting(state: CycleState) -> Iterator[tuple[AffinityTerm, Counter[int]]]:
    for ledger in state.ledgers:
        if ledger.terms:
            yield from ledger.terms.selecting(state.pod_info.pod.labels)


def _covers_pod(state: CycleState, term: AffinityTerm) -> bool:
    """Whether the term applies in the pod's namespace."""
    if (namespace := state.pod_info.pod.namespace) in term.namespaces:
        return True
    labels = state.cluster.catalog.namespace_labels.get(namespace) or {}
    return term.namespace_selector is not None and matches(term.namespace_selector, labels)


def _namespaces(cluster: Cluster, term: AffinityTerm) -> Selector:
    """For the pod being placed, kube-scheduler also tries the selector on no labels at all.

    One made only of NotIn and DoesNotExist therefore covers every namespace.
    """
    if (selector := term.namespace_selector) is None:
        return (Requirement(NAMESPACE, "In", term.namespaces),)
    if matches(selector, {}):
        return ()
    matching = namespaces_matching(cluster, selector)
    return (matching._replace(values=matching.values | term.namespaces) if term.namespaces else matching,)
