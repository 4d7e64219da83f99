"""RemovePodsViolatingTopologySpreadConstraint: moves pods from domains that are too far ahead."""

from collections import defaultdict
from functools import partial
from typing import Literal

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.info import PodInfo
from extender.model.pod.spread_constraints import Constraint
from extender.model.selectors import matches
from extender.placement.cycle_state import CycleState
from extender.placement.topology.native_spread import pods_by_domain
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.policy.arguments import Scoped
from extender.rebalance.state.residents import Mark, Resident, eviction_order
from extender.rebalance.strategies.base import Strategy, Welcome


class RemovePodsViolatingTopologySpreadConstraint(Strategy, Scoped):
    point = "balance"
    constraints: frozenset[Literal["DoNotSchedule", "ScheduleAnyway"]] = frozenset()
    topology_balance_node_fit: bool = True  # every move is checked for a place, whatever this says

    def welcome(self, turn: Turn) -> Welcome | None:
        return partial(self._unskewed_by, turn)

    def run(self, turn: Turn) -> None:
        # Annotations often differ between replicas, and reading every pod's template would take long.
        alike: dict[object, list[Resident]] = defaultdict(list)
        for resident in filter(self._concerns, turn.draft.residents()):
            pod = resident.pod
            alike[pod.namespace, resident.controller or pod.uid, *pod.labels.items()].append(resident)
        groups: dict[tuple[Constraint, object], list[Resident]] = defaultdict(list)
        for replicas in alike.values():
            pod_info = turn.destinations.replacement(replicas[0])
            # Pods that are limited to other nodes compare other domains.
            view = pod_info.node_selector, pod_info.required_terms, pod_info.tolerations
            for constraint in self._constraints_of(pod_info):
                groups[constraint, (pod_info.pod.namespace, view)] += replicas
        for (constraint, _), group in groups.items():
            _level(turn, constraint, group)

    def _concerns(self, resident: Resident) -> bool:
        return Mark.SPREADS in resident.marks and self.covers(resident.pod)

    def _constraints_of(self, pod_info: PodInfo) -> list[Constraint]:
        wanted = self.constraints or {"DoNotSchedule"}
        return [
            each
            for each in pod_info.constraints
            if ("DoNotSchedule" if each.hard else "ScheduleAnyway") in wanted
            and matches(each.selector, pod_info.pod.labels)
        ]

    def _unskewed_by(self, turn: Turn, resident: Resident) -> Mask | None:
        if not self._concerns(resident):
            return None
        state = turn.destinations.state(resident, turn.draft.every_slot)
        harmless = state.everywhere()
        for constraint in self._constraints_of(state.pod_info):
            harmless &= _no_more_skewed(state, constraint, turn.draft.slot_of(resident))
        return harmless


def _no_more_skewed(state: CycleState, constraint: Constraint, source: int) -> Mask:
    """The nodes where the pod would leave the constraint met, or the domains no less even than they are."""
    codes = state.cluster.nodes.label(constraint.key).codes
    counts, eligible = pods_by_domain(state, constraint)
    if not eligible.any():
        return state.everywhere()
    counts[codes[source]] = max(counts[codes[source]] - 1, 0)
    ahead = counts - counts[eligible].min()
    is_met = (ahead < constraint.max_skew) & (ahead[eligible].max() <= constraint.max_skew)
    harmless: Mask = is_met | (eligible & (ahead <= max(ahead[codes[source]], 0)))
    return harmless[codes]


def _level(turn: Turn, constraint: Constraint, group: list[Resident]) -> None:
    """Only into domains where the replacement meets the constraint.

    At 7/5/3 with the third zone full, 6/6/3 would still violate it, so nothing moves.
    """
    draft = turn.draft
    state = turn.destinations.state(group[0], draft.every_slot)
    label = draft.cluster.nodes.label(constraint.key)
    by_domain: dict[int, list[Resident]] = defaultdict(list)
    for resident in sorted(group, key=eviction_order):
        if resident.pod.uid not in draft.moved:
            by_domain[int(label.codes[draft.slot_of(resident)])].append(resident)
    untried = {domain: iter(residents) for domain, residents in by_domain.items()}
    counts, eligible = pods_by_domain(state, constraint)
    can_give = np.zeros(len(eligible), dtype=np.bool_)
    can_give[list(untried)] = eligible[list(untried)]
    while can_give.any():
        ahead = counts - counts[eligible].min()
        domain = int(np.where(can_give, ahead, 0).argmax())
        if not can_give[domain] or ahead[domain] <= constraint.max_skew:
            return
        reason = f"its {constraint.key} is {ahead[domain]} pods ahead; maxSkew is {constraint.max_skew}"
        goal = Goal(reason, (eligible & (ahead < constraint.max_skew))[label.codes])
        if any(turn.move(resident, goal) for resident in untried[domain]):
            counts, _ = pods_by_domain(state, constraint)
        else:
            can_give[domain] = False
