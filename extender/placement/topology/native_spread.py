"""topologySpreadConstraints, with the semantics of kube-scheduler's PodTopologySpread plugin."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import iand

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots, zeros
from extender.cluster.pods import PodQuery, in_namespaces
from extender.model.pod.spread_constraints import Constraint
from extender.model.selectors import NOTHING, matches
from extender.model.taints import HARD_EFFECTS
from extender.model.well_known_labels import HOSTNAME
from extender.placement import diagnostics
from extender.placement.cycle_state import CycleState
from extender.placement.filters.node_match import matches_required_affinity, untolerated_count
from extender.placement.rule import Reads, Refusal, Refusals, Scope, Status, Wakes, rule, when
from extender.placement.topology.domains import count_by_domain, domains_of, domains_with

_REASON = "node(s) didn't match pod topology spread constraints"


def _wakes(state: CycleState) -> Wakes:
    return when(any(each.hard for each in state.pod_info.constraints), Wakes.OTHER_NODES | Wakes.POD_PLACED)


@rule(Scope.STOCK | Scope.RECHECKED, Reads.PODS_IN_DOMAIN, wakes=_wakes)
def hard_spread(state: CycleState) -> Refusals:
    """skew = pods in the node's domain + this pod - pods in the emptiest domain.

    With zones at 2/2/1 and maxSkew 1, the skews are 2, 2 and 1: only the third zone passes.
    """
    constraints = [constraint for constraint in state.pod_info.constraints if constraint.hard]
    if not constraints:
        return
    labelled = _nodes_with_all_keys(state, constraints)
    for constraint in constraints:
        domains = domains_of(state, constraint.key, state.slots)
        reason = f"{_REASON} (missing required label {constraint.key})"
        yield Refusal(reason, detail=partial(diagnostics.unlabelled, constraint.key)), domains == 0
        counts, is_eligible = _count_among(state, constraint, labelled)
        eligible = counts[is_eligible]
        fewest = int(eligible.min()) if len(eligible) >= max(constraint.min_domains, 1) else 0
        itself = matches(constraint.selector, state.pod_info.pod.labels)
        detail = partial(diagnostics.skewed, state, constraint.key, counts, fewest, constraint.max_skew)
        too_many = counts[domains] > constraint.max_skew + fewest - itself
        yield Refusal(_REASON, Status.RESOLVABLE, detail=detail), too_many


def pods_by_domain(state: CycleState, constraint: Constraint) -> tuple[Ints, Mask]:
    """By the label's codes: how many pods the constraint counts, and which domains it compares."""
    return _count_among(state, constraint, _nodes_with_all_keys(state, [constraint]))


def soft_spread(state: CycleState, constraints: Sequence[Constraint], needs_all_keys: bool = True) -> Ints:
    """0 to 100. Each constraint costs pods in the domain x ln(domains + 2) + maxSkew - 1; least wins."""
    slots, counted = state.slots, state.cluster.nodes.all_slots()
    scored = np.ones(len(slots), dtype=np.bool_)
    if needs_all_keys:
        scored = _has_all_keys(state, constraints, slots)
        counted = _nodes_with_all_keys(state, constraints)
    if not scored.any():
        return zeros(len(slots))
    cost = np.zeros(len(slots))
    for constraint in constraints:
        domains, query = domains_of(state, constraint.key, slots), _query(state, constraint)
        if constraint.key == HOSTNAME:
            pods, size = state.count(query)[slots], np.count_nonzero(scored)
        else:
            counts = count_by_domain(state, constraint.key, query, _included(state, constraint, counted))
            pods, size = counts[domains], np.count_nonzero(np.bincount(domains[scored]))
        cost += (pods * math.log(size + 2) + (constraint.max_skew - 1)) * (domains > 0)
    rounded = np.floor(cost + 0.5).astype(np.int64)
    least, most = int(rounded[scored].min()), int(rounded[scored].max())
    return (100 * (most + least - rounded) // most if most else zeros(len(slots)) + 100) * scored


def _count_among(state: CycleState, constraint: Constraint, labelled: Slots) -> tuple[Ints, Mask]:
    counted = _included(state, constraint, labelled)
    counts = count_by_domain(state, constraint.key, _query(state, constraint), counted)
    return counts, domains_with(state, constraint.key, counted)


def _query(state: CycleState, constraint: Constraint) -> PodQuery:
    # kube-scheduler counts no pods for an empty selector, although the selector matches them all.
    return PodQuery(in_namespaces(state.pod_info.pod.namespace), constraint.selector or NOTHING)


def _nodes_with_all_keys(state: CycleState, constraints: Sequence[Constraint]) -> Slots:
    nodes = state.cluster.nodes
    if not any(nodes.domain_sizes(constraint.key)[0] for constraint in constraints):
        return nodes.all_slots()
    return nodes.all_slots()[_has_all_keys(state, constraints, nodes.all_slots())]


def _has_all_keys(state: CycleState, constraints: Sequence[Constraint], slots: Slots) -> Mask:
    return reduce(iand, [state.cluster.nodes.label(each.key).has_value(slots) for each in constraints])


def _included(state: CycleState, constraint: Constraint, slots: Slots) -> Slots:
    nodes, pod_info = state.cluster.nodes, state.pod_info
    if constraint.honors_affinity and (pod_info.node_selector or pod_info.required_terms is not None):
        slots = slots[matches_required_affinity(nodes, pod_info, slots)]
    if constraint.honors_taints:
        slots = slots[untolerated_count(nodes, pod_info, HARD_EFFECTS, slots) == 0]
    return slots
