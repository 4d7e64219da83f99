"""Disruption budgets, found from a pod without trying each one of its namespace."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from extender.model.budgets import Budget
from extender.model.pod.record import Pod
from extender.model.selectors import anchors_among, anchors_of, matches


class Budgets:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], Budget] = {}
        self._at: dict[tuple[str, tuple[str, str]], dict[str, Budget]] = {}  # by namespace and anchor

    def __iter__(self) -> Iterator[Budget]:
        return iter(self._by_name.values())

    def get(self, namespace: str, name: str) -> Budget | None:
        return self._by_name.get((namespace, name))

    def selecting(self, pod: Pod) -> list[Budget]:
        nearby = (self._at.get((pod.namespace, anchor), {}) for anchor in anchors_among(pod.labels))
        return [each for budgets in nearby for each in budgets.values() if matches(each.selector, pod.labels)]

    def charged_for(self, pod: Pod) -> list[Budget]:
        return [budget for budget in self.selecting(pod) if pod.name not in budget.already_disrupted]

    def spend(self, victims: Iterable[Pod]) -> list[Budget]:
        """Lower each allowance as the disruption controller would. Returns the replaced versions."""
        replaced = []
        for pod in victims:
            for budget in () if pod.terminating else self.charged_for(pod):
                replaced.append(budget)
                disrupted = budget.already_disrupted | {pod.name}
                self.put(replace(budget, allowed=budget.allowed - 1, already_disrupted=disrupted))
        return replaced

    def put(self, budget: Budget) -> None:
        self.drop(budget.namespace, budget.name)
        self._by_name[budget.namespace, budget.name] = budget
        for anchor in anchors_of(budget.selector):
            self._at.setdefault((budget.namespace, anchor), {})[budget.name] = budget

    def drop(self, namespace: str, name: str) -> None:
        budget = self._by_name.pop((namespace, name), None)
        for anchor in anchors_of(budget.selector) if budget else ():
            del self._at[namespace, anchor][name]
            if not self._at[namespace, anchor]:
                del self._at[namespace, anchor]
