"""RemovePodsViolatingTopologySpreadConstraint: moves pods from domains that are too far ahead."""

from collections import defaultdict
from typing import Literal

import numpy as np

from extender.model.selectors import matches
from extender.model.spread import Constraint
from extender.placement.native_spread import pods_by_domain
from extender.rebalance.arguments import Scoped
from extender.rebalance.residents import Mark, Resident, eviction_order
from extender.rebalance.strategies.base import Strategy
from extender.rebalance.turn import Goal, Turn


class RemovePodsViolatingTopologySpreadConstraint(Strategy, Scoped):
    point = "balance"
    constraints: frozenset[Literal["DoNotSchedule", "ScheduleAnyway"]] = frozenset()
    topology_balance_node_fit: bool = True  # every move is checked for a place, whatever this says

    def run(self, turn: Turn) -> None:
        wanted = self.constraints or {"DoNotSchedule"}
        groups: dict[tuple[Constraint, object], list[Resident]] = defaultdict(list)
        for resident in turn.draft.residents():
            if Mark.SPREADS not in resident.marks or not self.covers(resident.pod):
                continue
            incoming = turn.destinations.replacement(resident)
            # Pods that are limited to other nodes compare other domains.
            view = (
                resident.pod.namespace,
                incoming.node_selector,
                incoming.required_terms,
                incoming.tolerations,
            )
            for constraint in incoming.constraints:
                is_wanted = ("DoNotSchedule" if constraint.hard else "ScheduleAnyway") in wanted
                if is_wanted and matches(constraint.selector, resident.pod.labels):
                    groups[constraint, view].append(resident)
        for (constraint, _), group in groups.items():
            _level(turn, constraint, sorted(group, key=eviction_order))


def _level(turn: Turn, constraint: Constraint, group: list[Resident]) -> None:
    """Only into domains where the replacement meets the constraint.

    At 7/5/3 with the third zone full, 6/6/3 would still violate it, so nothing moves.
    """
    draft = turn.draft
    question = turn.destinations.question(group[0], draft.every_slot)
    codes = draft.cluster.nodes.label(constraint.key).codes
    untried = [each for each in group if each.pod.uid not in draft.moved]
    counts, eligible = pods_by_domain(question, constraint)
    while untried and eligible.any():
        ahead = np.where(eligible, counts - counts[eligible].min(), 0)
        resident = max(untried, key=lambda each: int(ahead[codes[draft.slot_of(each)]]))
        if (skew := ahead[codes[draft.slot_of(resident)]]) <= constraint.max_skew:
            return
        untried.remove(resident)
        reason = f"its {constraint.key} is {skew} pods ahead; maxSkew is {constraint.max_skew}"
        if turn.move(resident, Goal(reason, (eligible & (ahead < constraint.max_skew))[codes])):
            counts, eligible = pods_by_domain(question, constraint)
