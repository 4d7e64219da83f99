"""Which pods to remove from one node so that another fits."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.budgets import Budget
from extender.model.demand import Amounts
from extender.model.pods import Pod, real_demand

LOWEST_PRIORITY = -(2**31)


def budget_breakers(cluster: Cluster, victims: Sequence[Pod]) -> list[Pod]:
    """The victims that a disruption budget has no allowance left for, when they go in this order."""
    spent: Counter[tuple[str, str]] = Counter()
    breakers = []
    for pod in victims:
        budgets = cluster.budgets.charged_for(pod)
        if not pod.terminating:
            spent.update((budget.namespace, budget.name) for budget in budgets)
            if any(spent[budget.namespace, budget.name] > budget.allowed for budget in budgets):
                breakers.append(pod)
    return breakers


def spend_budgets(cluster: Cluster, victims: Sequence[Pod]) -> list[Budget]:
    """Lower each allowance as the disruption controller would. Returns the versions that were replaced."""
    replaced = []
    for pod in victims:
        for budget in cluster.budgets.charged_for(pod):
            if not pod.terminating:
                replaced.append(budget)
                disrupted = budget.already_disrupted | {pod.name}
                cluster.budgets.put(replace(budget, allowed=budget.allowed - 1, already_disrupted=disrupted))
    return replaced


class Harm(NamedTuple):
    """In order of importance. Pods that are already terminating cost nothing."""

    broken_budgets: int
    highest_priority: int
    pods: int
    priority_sum: int


def harm_of(cluster: Cluster, victims: Sequence[Pod], already_chosen: Sequence[Pod] = ()) -> Harm:
    priorities = [pod.priority for pod in victims if not pod.terminating]
    broken = len(budget_breakers(cluster, [*already_chosen, *victims]))
    return Harm(broken, max(priorities, default=LOWEST_PRIORITY), len(priorities), sum(priorities))


def evictable_below(cluster: Cluster, preemptor: Pod, slot: int) -> list[Pod]:
    """Only pods that the watch shows on the node: not holds, nominees or what-ifs."""
    on_node = cluster.firm.pods_on(slot)
    return [pod for pod in on_node if pod.priority < preemptor.priority and cluster.pods.get(pod.uid) is pod]


def leaving_below(cluster: Cluster, preemptor: Pod, slot: int) -> list[Pod]:
    """The pods of lower priority that are on their way out already."""
    return [
        pod for pod in cluster.firm.pods_on(slot) if pod.terminating and pod.priority < preemptor.priority
    ]


def shortfall(cluster: Cluster, pod: Pod, slot: int) -> Amounts:
    """How much of each resource the node lacks for the pod."""
    lacking = {
        name: amount + int(cluster.firm.requested(name)[slot] - cluster.nodes.allocatable_of(name)[slot])
        for name, amount in real_demand(pod).items()
    }
    return {name: amount for name, amount in lacking.items() if amount > 0}


def choose_victims(
    cluster: Cluster,
    preemptor: Pod,
    slot: int,
    candidates: Sequence[Pod],
    fits: Callable[[], bool],
    already_chosen: Sequence[Pod] = (),
) -> list[Pod] | None:
    """The least harmful set of candidates to remove. None if even all of them are too few.

    `fits` judges the cluster as it stands when called. The exact answer is a covering problem,
    so this takes the better of two greedy passes.
    """
    general = _choose_among(cluster, preemptor, slot, candidates, fits, already_chosen)
    if not general:
        return general
    # Room for a share has to be on one card, which a pass over the whole node does not see.
    cards = sorted({use.card for pod in candidates if pod.shares for use in pod.shares.uses})
    on_one_card = (
        _choose_among(
            cluster, preemptor, slot, [p for p in candidates if _is_on(p, card)], fits, already_chosen
        )
        for card in cards
    )
    return min((general, *filter(None, on_one_card)), key=lambda each: harm_of(cluster, each, already_chosen))


def _is_on(pod: Pod, card: str) -> bool:
    """Or on no card at all: it may hold the CPU or memory that is also needed."""
    return not pod.shares or any(use.card == card for use in pod.shares.uses)


def _choose_among(
    cluster: Cluster,
    preemptor: Pod,
    slot: int,
    candidates: Sequence[Pod],
    fits: Callable[[], bool],
    already_chosen: Sequence[Pod],
) -> list[Pod] | None:
    short = shortfall(cluster, preemptor, slot)
    with cluster.without(pod.uid for pod in candidates):
        if not fits():
            return None

    def size(pod: Pod) -> tuple[float, int]:
        freed = sum(min(pod.demand.get(resource, 0) / missing, 1) for resource, missing in short.items())
        return freed, sum(use.memory for use in pod.shares.uses) if pod.shares else 0

    by_priority = sorted(candidates, key=lambda p: (p.terminating, -p.priority, size(p), p.namespace, p.name))
    protected = set(budget_breakers(cluster, [*already_chosen, *reversed(by_priority)]))
    by_priority.sort(key=lambda pod: pod not in protected)
    cautious = _spare_in_order(cluster, by_priority, fits)
    harm = harm_of(cluster, cautious, already_chosen)
    if harm.pods < 2:
        return cautious
    # One large pod may do the work of several small ones, at no higher a priority.
    no_higher = [pod for pod in by_priority if pod.priority <= harm.highest_priority or pod.terminating]
    no_higher.sort(key=lambda pod: (pod.terminating, pod not in protected, size(pod)))
    bold = _spare_in_order(cluster, no_higher, fits)
    return bold if harm_of(cluster, bold, already_chosen) < harm else cautious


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
