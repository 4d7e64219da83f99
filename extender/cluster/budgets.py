"""Disruption budgets, found from a pod without trying each one of its namespace."""

from collections.abc import Iterator

from extender.cluster.index import Anchor, anchors_of
from extender.model.budgets import Budget
from extender.model.pods import Pod


class Budgets:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], Budget] = {}
        self._at: dict[Anchor, dict[str, Budget]] = {}

    def __iter__(self) -> Iterator[Budget]:
        return iter(self._by_name.values())

    def get(self, namespace: str, name: str) -> Budget | None:
        return self._by_name.get((namespace, name))

    def charged_for(self, pod: Pod) -> list[Budget]:
        nearby = (self._at[anchor].values() for anchor in anchors_of(pod) if anchor in self._at)
        return [budget for budgets in nearby for budget in budgets if budget.charges_for(pod)]

    def put(self, budget: Budget) -> None:
        self.drop(budget.namespace, budget.name)
        self._by_name[budget.namespace, budget.name] = budget
        for anchor in _anchors(budget):
            self._at.setdefault(anchor, {})[budget.name] = budget

    def drop(self, namespace: str, name: str) -> None:
        budget = self._by_name.pop((namespace, name), None)
        for anchor in _anchors(budget) if budget else ():
            del self._at[anchor][name]
            if not self._at[anchor]:
                del self._at[anchor]


def _anchors(budget: Budget) -> list[Anchor]:
    """Each pod that it selects is at exactly one of these."""
    for requirement in budget.selector:
        if requirement.operator == "In" and requirement.key:
            return [(budget.namespace, requirement.key, value) for value in requirement.values]
    return [(budget.namespace, "", "")]
