"""The rules of the `spread` annotation. Each is worked out per domain, then looked up per candidate."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.cluster.pods import PodQuery, in_namespaces
from extender.model.pod.spread_rules import PodRule, SpreadRule
from extender.model.selectors import Selector
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.hosts import possible_hosts
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, Wakes, rule, when
from extender.placement.topology.domains import count_by_domain, domains_of, domains_with
from extender.placement.topology.namespaces import namespaces_matching

_ROUNDING = 1e-9
# A domain that is 1, 2 or 3 pods behind the best gets 33, 25 or 20 points: 1 + 96 // (2 + pods behind).
# This keeps it under half of the best's 100, and the 1 keeps it above a node that lacks the label.
_RUNNER_UP_POINTS = 96


class _SpreadLimit(NamedTuple):
    """One field of a rule. The arrays are indexed by the codes of the rule's label."""

    refusal: Refusal
    hard: bool
    excess: Ints  # how many pods too many the domain would have; at most 0 where the limit holds
    cost: Ints | Floats  # the score prefers the least
    counts: Ints


def _wakes(state: CycleState) -> Wakes:
    stated = [each.rule for each in state.pod_info.spread_rules]
    return (
        when(any(each.hard for each in stated), Wakes.OTHER_NODES)
        | when(any(each.has_hard_balance for each in stated), Wakes.POD_PLACED)
        | when(stated, Wakes.CATALOG)
    )


@rule(Scope.OURS, Reads.PODS_IN_DOMAIN, wakes=_wakes)
def hard_rules(state: CycleState) -> Refusals:
    for each in state.pod_info.spread_rules:
        if not each.is_hard_at(state.cluster.wall_clock()):
            continue
        key = each.rule.topology_key
        if _lacks_namespaces(state, each):
            cause = state.cluster.catalog.namespace_labels.why_unlisted("namespaces")
            reason = f"spread's namespaceSelector was not evaluated: {cause}"
            yield Refusal(reason, Status.NOT_EVALUATED), state.everywhere()
            continue
        domains = domains_of(state, key, state.slots)
        yield Refusal(f"node has no label {key}", detail=partial(diagnostics.unlabelled, key)), domains == 0
        for limit in _limits(state, each, hard_only=True):
            if limit.hard:
                detail = partial(diagnostics.over_limit, state, key, limit.counts, limit.excess)
                yield limit.refusal._replace(detail=detail), (limit.excess[domains] > 0) & (domains > 0)


def soft_rules(state: CycleState, viable: Mask) -> Ints | None:
    """The mean over every limit: 100 in its best domains, under 50 in the others, 0 without the label.

    All domains within a cap or a skew are equally good, which leaves the choice among them to packing.
    """
    total, limits = zeros(len(state.slots)), 0
    for each in state.pod_info.spread_rules:
        domains = domains_of(state, each.rule.topology_key, state.slots)
        on_offer = domains[viable & (domains > 0)]
        if not len(on_offer) or _lacks_namespaces(state, each):
            continue
        for limit in _limits(state, each):
            behind = limit.cost - limit.cost[on_offer].min()
            runner_up = 1 + _RUNNER_UP_POINTS // (2 + np.ceil(np.abs(behind)))
            points = np.where(behind <= _ROUNDING, 100, runner_up).astype(np.int64)
            points[0] = 0
            total, limits = total + points[domains], limits + 1
    return total // limits if limits else None


def _limits(state: CycleState, each: PodRule, hard_only: bool = False) -> Iterator[_SpreadLimit]:
    rule, pod, nodes = each.rule, state.pod_info.pod, state.cluster.nodes
    key, namespaces = rule.topology_key, _namespaces(state, each)
    # A terminating pod still runs, so it counts against a cap. The balance counts only pods that stay.
    query = PodQuery(namespaces, each.selector, counts_terminating=True)
    itself = int(query.finds(pod))
    if cap := rule.max_per_domain:
        counts = count_by_domain(state, key, query, nodes.all_slots())
        excess = counts + (itself - cap)
        refusal = Refusal(f"{key} already has its maxPerDomain of {cap}", Status.RESOLVABLE)
        yield _SpreadLimit(refusal, rule.has_hard_cap, excess, np.maximum(excess, 0), counts)
    if rule.has_hard_balance if hard_only else rule.balances:
        counts = count_by_domain(state, key, PodQuery(namespaces, each.selector), nodes.all_slots())
        eligible = domains_with(state, key, possible_hosts(state))
        eligible[0] = False
        if rule.ratio:
            weights = nodes.label(key).by_code(rule.ratio)
            yield from _ratio(rule, counts, itself, weights, eligible)
        else:
            yield from _evenness(rule, counts, itself, eligible)


def _ratio(
    rule: SpreadRule, counts: Ints, itself: int, weights: Floats, eligible: Mask
) -> Iterator[_SpreadLimit]:
    """No domain may pass its share, rounded up. At 70/30 the tenth pod finds room up to 7 and 3."""
    key, hard, unlisted = rule.topology_key, rule.has_hard_balance, (weights == 0).astype(np.int64)
    refusal = Refusal(f"{key} is not one of those in the spread ratio")
    yield _SpreadLimit(refusal, hard, unlisted, unlisted, counts)
    weights = weights * eligible
    shares = weights / max(weights.sum(), _ROUNDING) * (counts[weights > 0].sum() + itself)
    excess = counts + itself - np.ceil(shares - _ROUNDING).astype(np.int64) - ((rule.max_skew or 1) - 1)
    # With three domains or more, staying under each share could still leave one far short of its own.
    ahead = np.maximum(excess, 0) if (rule.max_skew or 1) > 1 else counts - shares
    refusal = Refusal(f"{key} already has its share of the spread ratio", Status.RESOLVABLE)
    cost = np.where(weights > 0, ahead, counts.sum() + 1)
    yield _SpreadLimit(refusal, hard, excess * (weights > 0), cost, counts)


def _evenness(rule: SpreadRule, counts: Ints, itself: int, eligible: Mask) -> Iterator[_SpreadLimit]:
    key, hard, compared = rule.topology_key, rule.has_hard_balance, eligible
    if enough := rule.enough_domains:
        in_use = eligible & (counts > 0)
        reason = f"{key} is in use already, and the pods are in fewer than {enough}"
        refusal = Refusal(reason, Status.RESOLVABLE)
        if np.count_nonzero(in_use) < min(enough, int(np.count_nonzero(eligible))):
            yield _SpreadLimit(refusal, hard, counts, counts, counts)
        else:
            compared = in_use
            yield _SpreadLimit(refusal, False, counts * 0, (counts == 0).astype(np.int64), counts)
    if rule.max_skew or not enough:
        max_skew, fewest = rule.max_skew or 1, int(counts[compared].min()) if compared.any() else 0
        excess = counts + (itself - fewest - max_skew)
        refusal = Refusal(f"{key} would exceed the spread rule's maxSkew of {max_skew}", Status.RESOLVABLE)
        # Once enough domains are in use, an empty one is no better for being empty.
        beyond = np.where(compared | (not enough), np.maximum(excess, 0), counts.sum() + 1)
        yield _SpreadLimit(refusal, hard, excess, beyond, counts)


def _lacks_namespaces(state: CycleState, each: PodRule) -> bool:
    return bool(each.namespace_selector) and not state.cluster.catalog.namespace_labels.listed


def _namespaces(state: CycleState, each: PodRule) -> Selector:
    if each.namespace_selector is None:
        return in_namespaces(state.pod_info.pod.namespace)
    return (namespaces_matching(state.cluster, each.namespace_selector),) if each.namespace_selector else ()
