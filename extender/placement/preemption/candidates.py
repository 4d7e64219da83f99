"""Revises kube-scheduler's preemption candidates, so that nobody dies for a node that we would refuse."""

from itertools import compress
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.engine import Engine
from extender.placement.preemption.eviction_search import ENOUGH_ANSWERS
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY, VictimPolicy
from extender.placement.preemption.victims import broken_jobs, budget_breakers, choose_victims
from extender.placement.rule import Rule
from extender.placement.steps import Steps
from extender.placement.topology.pod_affinity import required_terms

# Choosing victims costs about a millisecond a node, and the scheduler waits for the answer.
MAX_NODES_EXTENDED = 200


class Candidate(NamedTuple):
    node: str
    victims: list[Pod]  # highest priority first
    violations: int

    @property
    def harm(self) -> tuple[int, int]:
        """What kube-scheduler compares first."""
        return self.violations, self.victims[0].priority if self.victims else LOWEST_PRIORITY


def revise(
    engine: Engine, pod_info: PodInfo, offered: list[Candidate], may_add: bool
) -> Steps[list[Candidate]]:
    """A candidate that there is no time for is dropped."""
    cluster, offered = engine.cluster, _already_short(engine, pod_info, offered)
    verdict = engine.filter(pod_info, cluster.nodes.slots_of([candidate.node for candidate in offered]))
    kept, short, reduced = [], [], set()
    policy = VictimPolicy.by_priority(engine, pod_info.pod)
    for candidate, passing, resolvable in zip(offered, verdict.passing, verdict.resolvable(), strict=True):
        if not _keeps_guarantees(policy, candidate):
            if may_add and (passing or resolvable):
                short.append(Candidate(candidate.node, [], 0))
                reduced.add(candidate.node)
        elif passing or (resolvable and _fits_after(engine, pod_info, candidate)):
            kept.append(_with_victims(cluster, candidate, []))
        elif resolvable and may_add:
            short.append(candidate)
        if (yield):
            break
    # A candidate with no victims fails kube-scheduler's whole preemption.
    kept = [candidate for candidate in kept if candidate.victims]
    for candidate in sorted(short, key=lambda each: (each.harm, len(each.victims)))[:MAX_NODES_EXTENDED]:
        # More victims can only add to its harm, and kube-scheduler takes the least.
        if sum(each.harm <= candidate.harm for each in kept) >= ENOUGH_ANSWERS:
            break
        # With none of kube-scheduler's victims, its own rules are for us to check.
        applied = rules.WITHOUT_VOLUMES if candidate.node in reduced else ()
        if added := (yield from _more_victims(engine, policy, pod_info, candidate, applied)):
            kept.append(_with_victims(cluster, candidate, added))
    return _fewest_broken_jobs(cluster, kept)


def least_harmful(candidates: list[Candidate]) -> Candidate:
    """The one that kube-scheduler would pick."""

    def order(each: Candidate) -> tuple[float, ...]:
        # It shifts each priority above 0, so that one more victim always adds to the sum.
        total = sum(pod.priority - LOWEST_PRIORITY for pod in each.victims)
        first_start = min(pod.since for pod in each.victims if pod.priority == each.victims[0].priority)
        return *each.harm, total, len(each.victims), -first_start

    return min(candidates, key=order)


def _already_short(engine: Engine, pod_info: PodInfo, offered: list[Candidate]) -> list[Candidate]:
    """Those on which Kubernetes' own rules call for victims.

    Newer schedulers also offer, with no victims, the nodes that only we refuse. To name victims there
    would be to evict for our own rules, which is for `--preempt-shares` alone to do.
    """
    empty = [candidate.node for candidate in offered if not candidate.victims]
    stock = tuple(rule for rule in engine.profile.filters if rule not in rules.OWN)
    if not (empty and stock):
        return [candidate for candidate in offered if candidate.victims]
    resolvable = engine.filter(pod_info, engine.cluster.nodes.slots_of(empty), stock).resolvable()
    short = set(compress(empty, resolvable))
    return [candidate for candidate in offered if candidate.victims or candidate.node in short]


def still_of_use(engine: Engine, pod_info: PodInfo, offered: list[Candidate]) -> Steps[list[Candidate]]:
    """For when we are switched off: no victim is added, and no candidate is preferred."""
    kept = []
    for candidate in offered:
        if candidate.victims and _fits_after(engine, pod_info, candidate):
            kept.append(candidate)
        if (yield):
            break
    return kept


def revise_blind(cluster: Cluster, pod_info: PodInfo, offered: list[Candidate]) -> list[Candidate]:
    """A preempt request carries no Nodes. With no cluster to ask, a rule of ours cannot be checked."""
    annotations, now = pod_info.annotations, cluster.wall_clock()
    has_hard_spread = any(each.is_hard_at(now) for each in pod_info.spread_rules)
    if annotations.constrains_cards or has_hard_spread or pod_info.bad_annotation or pod_info.too_large:
        return []
    kept = [_with_victims(cluster, each, []) for each in offered if each.victims]
    return _fewest_broken_jobs(cluster, kept)


def _fits_after(engine: Engine, pod_info: PodInfo, candidate: Candidate) -> bool:
    return not engine.refusal_on(pod_info, candidate.node, without=[pod.uid for pod in candidate.victims])


def _keeps_guarantees(policy: VictimPolicy, candidate: Candidate) -> bool:
    if not policy.borrowers:
        return True
    # A team that evicts one of its own pods for another must not lose that room to a third.
    doomed = policy.cluster.chosen_victims.for_others(policy.borrowers.taker)
    if any(pod.uid in doomed for pod in candidate.victims):
        return False
    shown = list(filter(None, (policy.cluster.placed(pod.uid) for pod in candidate.victims)))
    with policy.cluster.what_if(without=[pod.uid for pod in shown]):
        return policy.keeps_guarantees(shown)


def _more_victims(
    engine: Engine, policy: VictimPolicy, pod_info: PodInfo, candidate: Candidate, applied: tuple[Rule, ...]
) -> Steps[list[Pod] | None]:
    cluster, pod, (node, chosen, _) = engine.cluster, pod_info.pod, candidate
    # With no victim of kube-scheduler's to go by, we take the node as earlier preemptions will leave it.
    doomed = cluster.chosen_victims.for_others(pod) if applied else {}
    ahead = [*cluster.holds.nominated_against(pod), *cluster.unseen_nominees()] if applied else []
    nominees = [each for each in ahead if each.node == node and each.uid != pod.uid]
    with cluster.what_if(without=[*doomed, *(victim.uid for victim in chosen)]):
        slot = cluster.nodes.slot_of(node)
        lower = policy.candidates(slot)
        with cluster.what_if(beside=nominees):
            added = yield from choose_victims(
                cluster, pod, slot, lower, lambda: not engine.refusal_on(pod_info, node, applied), chosen
            )
        if not added or not pod.footprint.terms:
            return added
        # A victim that we add may be the very pod that this one has to run beside.
        refusal = engine.refusal_on(pod_info, node, (required_terms,), [victim.uid for victim in added])
        return added if refusal is None or refusal.resolvable else None


def _with_victims(cluster: Cluster, candidate: Candidate, added: list[Pod]) -> Candidate:
    victims = sorted(candidate.victims + added, key=lambda pod: -pod.priority)
    # Some schedulers send 0 whatever the truth, and our budgets may lag theirs: believe the higher count.
    before = len(budget_breakers(cluster, candidate.victims))
    after = len(budget_breakers(cluster, victims))
    return Candidate(candidate.node, victims, max(candidate.violations, before) + max(after - before, 0))


def _fewest_broken_jobs(cluster: Cluster, candidates: list[Candidate]) -> list[Candidate]:
    """Among candidates that kube-scheduler would call tied."""
    # Taken together, since with no cluster the other candidates are all that shows a job to have more pods.
    multi_pod = broken_jobs(cluster, (pod for candidate in candidates for pod in candidate.victims))
    broken = [len({pod.job for pod in candidate.victims} & multi_pod) for candidate in candidates]
    fewest: dict[tuple[int, int], int] = {}
    for candidate, count in zip(candidates, broken, strict=True):
        fewest[candidate.harm] = min(count, fewest.get(candidate.harm, count))
    return [each for each, count in zip(candidates, broken, strict=True) if count == fewest[each.harm]]
