"""Which pods to remove from one node so that another fits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.jobs import JobKey
from extender.model.pod.demand import Amounts
from extender.model.pod.record import Pod, real_demand
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY
from extender.placement.steps import Steps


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


class Harm(NamedTuple):
    """In order of importance. Pods that are already terminating cost nothing."""

    broken_budgets: int
    highest_priority: int
    broken_jobs: int
    pods: int
    priority_sum: int


def broken_jobs(cluster: Cluster, victims: Iterable[Pod]) -> set[JobKey]:
    """The jobs of several pods that would lose one, which usually ends the whole job."""
    lost: dict[JobKey, set[str]] = defaultdict(set)
    for pod in victims:
        if (job := pod.job) and not pod.terminating:
            lost[job].add(pod.uid)
    return {
        job
        for job, uids in lost.items()
        if len(uids) > 1 or any(pod.uid not in uids for pod in cluster.jobs[job].placed)
    }


def harm_of(cluster: Cluster, victims: Sequence[Pod], already_chosen: Sequence[Pod] = ()) -> Harm:
    priorities = [pod.priority for pod in victims if not pod.terminating]
    broken = len(budget_breakers(cluster, [*already_chosen, *victims]))
    jobs = len(broken_jobs(cluster, [*already_chosen, *victims]))
    return Harm(broken, max(priorities, default=LOWEST_PRIORITY), jobs, len(priorities), sum(priorities))


def shortfall(cluster: Cluster, pod: Pod, slot: int) -> Amounts:
    """How much of each resource the node lacks for the pod."""
    lacking = {
        name: amount + int(cluster.assumed.requested(name)[slot] - cluster.nodes.allocatable_of(name)[slot])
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
) -> Steps[list[Pod] | None]:
    """The least harmful set of candidates to remove. None if even all of them are too few, or time is up.

    `fits` checks the cluster as it stands when called. The exact answer is a covering problem,
    so this takes the better of two greedy passes.
    """
    short = shortfall(cluster, preemptor, slot)
    general = yield from _choose_among(cluster, short, candidates, fits, already_chosen)
    if not general:
        return general
    # Room for a share has to be on one card, which a pass over the whole node does not see.
    in_use = {use.card for pod in candidates if pod.shares for use in pod.shares.uses}
    choices = [general]
    for card in sorted(in_use.intersection(cluster.nodes.cards.positions.get(slot, ()))):
        on_card = [pod for pod in candidates if _is_on(pod, card)]
        if victims := (yield from _choose_among(cluster, short, on_card, fits, already_chosen)):
            choices.append(victims)
    return min(choices, key=lambda each: harm_of(cluster, each, already_chosen))


def _is_on(pod: Pod, card: str) -> bool:
    """A pod with no card counts too, since it may hold CPU or memory that is also needed."""
    return not pod.shares or any(use.card == card for use in pod.shares.uses)


def _choose_among(
    cluster: Cluster,
    short: Amounts,
    candidates: Sequence[Pod],
    fits: Callable[[], bool],
    already_chosen: Sequence[Pod],
) -> Steps[list[Pod] | None]:
    if (yield):
        return None
    with cluster.what_if(without=[pod.uid for pod in candidates]):
        if not fits():
            return None

    def size(pod: Pod) -> tuple[float, int]:
        freed = sum(min(pod.demand.get(resource, 0) / missing, 1) for resource, missing in short.items())
        return freed, sum(use.memory for use in pod.shares.uses) if pod.shares else 0

    def spared_first(pod: Pod) -> tuple[object, ...]:
        is_alone = not broken_jobs(cluster, [pod])
        return pod.terminating, -pod.priority, is_alone, size(pod), pod.namespace, pod.name

    by_priority = sorted(candidates, key=spared_first)
    protected = set(budget_breakers(cluster, [*already_chosen, *reversed(by_priority)]))
    by_priority.sort(key=lambda pod: pod not in protected)
    if (cautious := (yield from _spare_in_order(cluster, by_priority, fits))) is None:
        return None
    harm = harm_of(cluster, cautious, already_chosen)
    if harm.pods < 2:
        return cautious
    # One large pod may do the work of several small ones, at no higher a priority.
    no_higher = [pod for pod in by_priority if pod.priority <= harm.highest_priority or pod.terminating]
    no_higher.sort(key=lambda pod: (pod.terminating, pod not in protected, size(pod)))
    bold = yield from _spare_in_order(cluster, no_higher, fits)
    return bold if bold and harm_of(cluster, bold, already_chosen) < harm else cautious


def _spare_in_order(
    cluster: Cluster, pods: Sequence[Pod], fits: Callable[[], bool]
) -> Steps[list[Pod] | None]:
    """With all of them gone, put back each in turn if it leaves enough room."""
    victims = []
    with cluster.what_if(without=[pod.uid for pod in pods]) as what_if:
        for pod in pods:
            if (yield):
                return None
            what_if.put_back(pod.uid)
            if not fits():
                what_if.remove(pod.uid)
                victims.append(pod)
        # While this was paused, others may have taken the room. Then no victim is of any use.
        return victims if not victims or fits() else None
