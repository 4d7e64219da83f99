"""Which pods to remove from one node so that another fits."""

from collections import Counter
from collections.abc import Callable, Sequence

from extender.cluster.state import Cluster
from extender.model.pods import Pod


def budget_breakers(cluster: Cluster, victims: Sequence[Pod]) -> list[Pod]:
    """The victims that a disruption budget has no allowance left for, when they go in this order."""
    spent: Counter[tuple[str, str]] = Counter()
    breakers = []
    for pod in victims:
        budgets = [b for b in cluster.budgets.get(pod.namespace, {}).values() if b.charges_for(pod)]
        if not pod.terminating:
            spent.update((budget.namespace, budget.name) for budget in budgets)
            if any(spent[budget.namespace, budget.name] > budget.allowed for budget in budgets):
                breakers.append(pod)
    return breakers


def choose_victims(
    cluster: Cluster,
    candidates: Sequence[Pod],
    fits: Callable[[], bool],
    size: Callable[[Pod], float],
    already_chosen: Sequence[Pod] = (),
) -> list[Pod] | None:
    """Fewest broken budgets, then lowest priority, then fewest pods. None if even all of them are too few.

    `fits` judges the cluster as it stands when called; `size` is how much of the need a pod would free.
    The exact answer is a covering problem, so this takes the better of two greedy passes.
    """
    with cluster.without(pod.uid for pod in candidates):
        if not fits():
            return None
    by_priority = sorted(candidates, key=lambda pod: (pod.terminating, -pod.priority, size(pod)))
    protected = set(budget_breakers(cluster, [*already_chosen, *reversed(by_priority)]))
    by_priority.sort(key=lambda pod: pod not in protected)
    cautious = _spare_in_order(cluster, by_priority, fits)

    def cost(victims: list[Pod]) -> tuple[int, int, int]:
        living = [pod for pod in victims if not pod.terminating]
        broken = len(budget_breakers(cluster, [*already_chosen, *victims]))
        return broken, max((pod.priority for pod in living), default=-(2**31)), len(living)

    _, ceiling, count = cost(cautious)
    if count < 2:
        return cautious
    # One large pod may do the work of several small ones, at no higher a priority.
    no_higher = [pod for pod in by_priority if pod.priority <= ceiling or pod.terminating]
    no_higher.sort(key=lambda pod: (pod.terminating, pod not in protected, size(pod)))
    return min(cautious, _spare_in_order(cluster, no_higher, fits), key=cost)


def _spare_in_order(cluster: Cluster, pods: Sequence[Pod], fits: Callable[[], bool]) -> list[Pod]:
    """With all of them gone, put back each in turn if it leaves enough room."""
    victims = []
    with cluster.without(pod.uid for pod in pods) as absent:
        for pod in pods:
            absent.put_back(pod)
            if not fits():
                absent.take_out(pod)
                victims.append(pod)
    return victims
