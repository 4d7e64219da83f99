"""Workloads that are left alone for now, whatever the policy says."""

from collections.abc import Callable
from functools import cache

from extender.model.selectors import unknown_operator
from extender.rebalance.planning.draft import Draft
from extender.rebalance.state.census import Workload, is_recovering, unreplaced_controllers
from extender.rebalance.state.residents import Resident


class Cautions:
    def __init__(self, draft: Draft) -> None:
        survey = draft.survey
        unhelpful = [move for move in survey.unhelpful_moves if move.holds_at(survey.now)]
        under_way = [each for node in survey.nodes for each in node.departures if each.holds_at(survey.now)]
        self.helped_in_vain = {move.beneficiary for move in unhelpful}
        self._unhelpful = {(move.namespace, move.controller) for move in unhelpful}
        self._under_way = {(move.namespace, move.controller) for move in under_way}
        self._unreplaced = unreplaced_controllers(survey.unhelpful_moves, survey.now)
        self._is_recovering = cache(lambda workload: is_recovering(draft.workloads[workload]))
        self._budgets = draft.cluster.budgets
        self._doubts_budgets = any(
            each.unknown_policy or unknown_operator(each.selector) for each in survey.budgets
        )

    def reason(self, resident: Resident, relocates: bool) -> str | None:
        if self._doubts_budgets and (unknown := self._unknown_in_budgets(resident)):
            return f"{unknown} of a disruption budget is not evaluated"
        if not resident.controller or resident.pod.finished:
            return None
        if resident.controller_key in self._under_way:
            return "another pod of its controller is being moved"
        if relocates and resident.controller_key in self._unhelpful:
            return "a recent move of its controller's pods did not help"
        return risk_to_availability(resident, self._unreplaced, self._is_recovering)

    def _unknown_in_budgets(self, resident: Resident) -> str | None:
        if resident.pod.finished or resident.pending:  # the Eviction API asks no budget about these
            return None
        for budget in self._budgets.charged_for(resident.pod):
            unknown_policy = None if resident.ready else budget.unknown_policy
            if unknown := unknown_operator(budget.selector) or unknown_policy:
                return unknown
        return None


def risk_to_availability(
    resident: Resident, unreplaced: set[tuple[str, str]], recovers: Callable[[Workload], bool]
) -> str | None:
    if not (resident.ready and resident.controller):
        return None
    if resident.controller_key in unreplaced:
        return "its controller did not replace the last pod that was evicted"
    return "its controller's newest pod is not Ready" if recovers(resident.pod.workload) else None
