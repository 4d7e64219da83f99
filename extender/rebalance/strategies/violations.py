"""Plugins that move a pod off a node which the scheduler would no longer give it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from extender.cluster.arrays import Mask
from extender.cluster.pods import PodQuery, in_namespaces
from extender.model.errors import excerpt
from extender.model.pod.footprint import PREFERRED, REQUIRED, AffinityTerm
from extender.model.selectors import unknown_operator
from extender.model.taints import Taint, untolerated
from extender.placement.cycle_state import CycleState
from extender.placement.filters.node_match import matches_required_affinity
from extender.placement.scoring.stock_scores import preferred_weights
from extender.placement.topology.pod_affinity import repelled_by_own_terms
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.policy.arguments import Scoped
from extender.rebalance.state.residents import Mark, Resident, eviction_order
from extender.rebalance.strategies.base import Strategy


class RemovePodsViolatingNodeAffinity(Strategy, Scoped):
    node_affinity_type: tuple[str, ...] = Field(min_length=1)

    def warnings(self) -> list[str]:
        unknown = [each for each in self.node_affinity_type if each not in (REQUIRED, PREFERRED)]
        return [f"nodeAffinityType: {excerpt(each)} is unknown and has no effect" for each in unknown]

    def run(self, turn: Turn) -> None:
        draft, types = turn.draft, self.node_affinity_type
        for resident in draft.residents():
            if Mark.SELECTS_NODES not in resident.marks or not self.covers(resident.pod):
                continue
            here = turn.destinations.state(resident, np.array([draft.slot_of(resident)]))
            if REQUIRED in types and _is_misplaced(here):
                goal = Goal("the node no longer matches its affinity", draft.open, balances=False)
                turn.move(resident, goal)
            elif PREFERRED in types and (better := _preferred_over(here, draft)) is not None:
                turn.move(resident, Goal("it prefers another node", better))


def _is_misplaced(here: CycleState) -> bool:
    """As in the descheduler, a nodeSelector alone does not make a pod this plugin's business."""
    if here.pod_info.required_terms is None:
        return False
    return not matches_required_affinity(here.cluster.nodes, here.pod_info, here.slots)[0]


def _preferred_over(here: CycleState, draft: Draft) -> Mask | None:
    weight = preferred_weights(here)[0]
    if weight == sum(most for most, _ in here.pod_info.preferred_terms):
        return None
    better: Mask = (preferred_weights(replace(here, slots=draft.every_slot)) > weight) & draft.open
    return better if better.any() else None


class RemovePodsViolatingNodeTaints(Strategy, Scoped):
    include_prefer_no_schedule: bool = False
    excluded_taints: frozenset[str] = frozenset()
    included_taints: frozenset[str] | None = None

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.excluded_taints and self.included_taints:
            raise ValueError("give only one of excludedTaints and includedTaints")
        return self

    def run(self, turn: Turn) -> None:
        draft = turn.draft
        taints = draft.cluster.nodes.trait(
            ("offending taints", self._effects, self.included_taints, self.excluded_taints),
            lambda node: tuple(filter(self._counts, node.taints)) or None,
        )
        for slot in np.flatnonzero(draft.in_scope & taints.has_value(draft.every_slot)).tolist():
            for resident in draft.residents_on(slot):
                if not self.covers(resident.pod):
                    continue
                tolerations = turn.destinations.replacement(resident).tolerations
                offending = [untolerated(each or (), tolerations, self._effects) for each in taints.values]
                if found := offending[taints.codes[slot]]:
                    tolerable = np.array([not each for each in offending])[taints.codes]
                    goal = Goal(f"it does not tolerate the taint {found[0].key}", tolerable, balances=False)
                    turn.move(resident, goal)

    @property
    def _effects(self) -> tuple[str, ...]:
        return ("NoSchedule", "PreferNoSchedule") if self.include_prefer_no_schedule else ("NoSchedule",)

    def _counts(self, taint: Taint) -> bool:
        names = {taint.key, f"{taint.key}={taint.value}"}
        included = self.included_taints is None or bool(names & self.included_taints)
        return taint.effect in self._effects and included and not names & self.excluded_taints


class RemovePodsViolatingInterPodAntiAffinity(Strategy, Scoped):
    def run(self, turn: Turn) -> None:
        draft = turn.draft
        bystanders = cache(lambda term: self._bystanders(draft, term))
        wary = [each for each in draft.residents() if _anti_affinity(each) and self.covers(each.pod)]
        for resident in sorted(wary, key=eviction_order):
            if unknown := unknown_operator(*(term.requirements for term in _anti_affinity(resident))):
                turn.note(f"{unknown} in its anti-affinity is not evaluated", resident)
                continue
            ignored = (uid for term in _anti_affinity(resident) for uid in bystanders(term))
            # Nearly every pod passes the first test, which is the cheaper.
            if _is_repelled(turn, resident, ()) and _is_repelled(turn, resident, ignored):
                turn.move(resident, Goal("it is beside a pod that it must avoid", draft.open, balances=False))

    def _bystanders(self, draft: Draft, term: AffinityTerm) -> list[str]:
        """Pods that are leaving anyway, or that the plugin does not cover, are no reason to go."""
        namespaces = in_namespaces(*term.namespaces) if term.namespace_selector is None else ()
        query = PodQuery(namespaces, term.selector, counts_terminating=True)
        selected = draft.cluster.assumed.pods.find(query)
        return [pod.uid for pod in selected if pod.terminating or not self.covers(pod)]


def _anti_affinity(resident: Resident) -> list[AffinityTerm]:
    return [term for term in resident.pod.footprint.terms if term.repels and term.weight is None]


def _is_repelled(turn: Turn, resident: Resident, ignored: Iterable[str]) -> bool:
    with turn.draft.cluster.what_if(without=[resident.pod.uid, *ignored]):
        state = turn.destinations.state(resident, np.array([turn.draft.slot_of(resident)]))
        return bool(repelled_by_own_terms(state)[0])
