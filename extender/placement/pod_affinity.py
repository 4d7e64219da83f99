"""Pod affinity and anti-affinity, with the semantics of kube-scheduler's InterPodAffinity plugin."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from extender.cluster.arrays import Ints, Mask, zeros
from extender.cluster.index import PodQuery
from extender.cluster.state import Cluster
from extender.model.neighbours import AffinityTerm
from extender.model.selectors import matches, unknown_operator
from extender.placement import misses
from extender.placement.domains import count_by_domain, domains_of
from extender.placement.question import Question, Refusal, Refusals

# What another pod's required affinity for this one is worth, against preferred weights of 1 to 100.
_REQUIRED_WEIGHT = 1


def lacks_namespaces(question: Question) -> bool:
    """Whether a term of this pod, or one about it, selects namespaces by labels that we have not read."""
    if question.cluster.catalog.namespace_labels.listed:
        return False
    terms = [*question.incoming.pod.footprint.terms, *(term for term, _ in _terms_selecting(question))]
    return any(term.namespace_selector for term in terms)


def required_terms(question: Question) -> Refusals:
    required = list(filter(_is_enforced, question.incoming.pod.footprint.terms))
    if attracting := [term for term in required if not term.repels]:
        yield Refusal("node(s) didn't match pod affinity rules"), _without_company(question, attracting) > 0
    for term in required:
        if term.repels:
            reason = "node(s) didn't match pod anti-affinity rules"
            yield _repels(question, reason, term, _selected_nearby(question, term))
    for term, holders in _terms_about(question):
        if term.repels and _is_enforced(term):
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            yield _repels(question, reason, term, _holders_nearby(question, term, holders))


def _is_enforced(term: AffinityTerm) -> bool:
    """A term with an unknown operator is reported as not evaluated instead."""
    return term.weight is None and not unknown_operator(term.selector, term.namespace_selector or ())


def repelled_by_own_terms(question: Question) -> Mask:
    repelled = ~question.everywhere()
    for term in question.incoming.pod.footprint.terms:
        if term.repels and term.weight is None:
            repelled |= _selected_nearby(question, term) > 0
    return repelled


def preferred_terms(question: Question) -> Ints | None:
    """Each pod in the domain adds or takes away the term's weight, in both directions. Scaled to 0 to 100."""
    pulls = [
        _signed_weight(term) * _selected_nearby(question, term)
        for term in question.incoming.pod.footprint.terms
        if term.weight is not None
    ]
    pulls += [
        _signed_weight(term) * _holders_nearby(question, term, holders)
        for term, holders in _terms_about(question)
        if term.weight is not None or not term.repels
    ]
    if not pulls:
        return None
    pull = np.sum(pulls, axis=0)
    points: Ints = (100 * ((pull - pull.min()) / max(np.ptp(pull), 1))).astype(np.int64)
    return points


def _repels(question: Question, reason: str, term: AffinityTerm, nearby: Ints) -> tuple[Refusal, Mask]:
    detail = partial(misses.repelled, question, term.key, nearby)
    return Refusal(reason, curable=True, detail=detail), nearby > 0


def _signed_weight(term: AffinityTerm) -> int:
    weight = _REQUIRED_WEIGHT if term.weight is None else term.weight
    return -weight if term.repels else weight


def _without_company(question: Question, terms: list[AffinityTerm]) -> Ints:
    """How many terms each candidate fails. Only a pod that matches every term at once is company."""
    namespaces = set.intersection(*(_namespaces(question.cluster, term) for term in terms))
    selector = tuple(requirement for term in terms for requirement in term.selector)
    query = PodQuery(tuple(sorted(namespaces)), selector, counts_terminating=True)
    everywhere, pod = question.cluster.nodes.all_slots(), question.incoming.pod
    counts = [count_by_domain(question, term.key, query, everywhere) for term in terms]
    # The first pod of a group that attracts itself has to go somewhere.
    is_first = not any(by_domain[1:].any() for by_domain in counts) and (
        matches(selector, pod.labels)
        and all(_own_term_covers(question.cluster, term, pod.namespace) for term in terms)
    )
    failed = zeros(len(question.slots))
    for term, by_domain in zip(terms, counts, strict=True):
        domains = domains_of(question, term.key, question.slots)
        failed += (domains == 0) | ((by_domain[domains] == 0) & (not is_first))
    return failed


def _selected_nearby(question: Question, term: AffinityTerm) -> Ints:
    query = PodQuery(
        tuple(sorted(_namespaces(question.cluster, term))), term.selector, counts_terminating=True
    )
    counts = count_by_domain(question, term.key, query, question.cluster.nodes.all_slots())
    counts[0] = 0
    return counts[domains_of(question, term.key, question.slots)]


def _holders_nearby(question: Question, term: AffinityTerm, holders: Counter[int]) -> Ints:
    label = question.cluster.nodes.label(term.key)
    domains = label.codes[np.fromiter(holders, np.int64, len(holders))]
    counts = np.bincount(domains, list(holders.values()), len(label.values)).astype(np.int64)
    counts[0] = 0
    return counts[label.codes[question.slots]]


def _terms_selecting(question: Question) -> Iterator[tuple[AffinityTerm, Counter[int]]]:
    for ledger in question.ledgers:
        if ledger.terms:
            yield from ledger.terms.selecting(question.incoming.pod.labels)


def _terms_about(question: Question) -> Iterator[tuple[AffinityTerm, Counter[int]]]:
    namespace = question.incoming.pod.namespace
    return (each for each in _terms_selecting(question) if _covers(question.cluster, each[0], namespace))


def _covers(cluster: Cluster, term: AffinityTerm, namespace: str) -> bool:
    if namespace in term.namespaces:
        return True
    labels = cluster.catalog.namespace_labels.get(namespace) or {}
    return term.namespace_selector is not None and matches(term.namespace_selector, labels)


def _own_term_covers(cluster: Cluster, term: AffinityTerm, namespace: str) -> bool:
    """For the pod being placed, kube-scheduler also tries the selector on no labels at all.

    One made only of NotIn and DoesNotExist therefore covers every namespace.
    """
    selector = term.namespace_selector
    return (selector is not None and matches(selector, {})) or _covers(cluster, term, namespace)


def _namespaces(cluster: Cluster, term: AffinityTerm) -> set[str]:
    if term.namespace_selector is None:
        return set(term.namespaces)
    in_use = {*cluster.firm.namespaces, *cluster.guessed.namespaces}
    return {namespace for namespace in in_use if _own_term_covers(cluster, term, namespace)}
