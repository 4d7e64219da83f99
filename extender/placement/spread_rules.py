"""The rules of the `spread` annotation."""

from extender.cluster.arrays import Ints, zeros
from extender.cluster.index import PodQuery
from extender.model.selectors import Selector, matches
from extender.model.spread import SpreadRule
from extender.placement.domains import count_by_domain, domains_of
from extender.placement.question import Question, Refusal, Refusals


def hard_rules(question: Question) -> Refusals:
    for rule, selector in question.incoming.spread_rules:
        if rule.hard:
            key = rule.topology_key
            yield Refusal(f"node has no label {key}"), domains_of(question, key, question.slots) == 0
            reason = f"{key} already has its maxPerDomain of {rule.max_per_domain}"
            yield Refusal(reason, curable=True), _excess(question, rule, selector) > 0


def soft_rules(question: Question) -> Ints | None:
    """100 within every cap, 50 for one pod over, 33 for two; 0 without the label."""
    rules = [(rule, selector) for rule, selector in question.incoming.spread_rules if not rule.hard]
    if not rules:
        return None
    total = zeros(len(question.slots))
    for rule, selector in rules:
        labelled = domains_of(question, rule.topology_key, question.slots) > 0
        total += 100 // (1 + _excess(question, rule, selector).clip(min=0)) * labelled
    return total // len(rules)


def _excess(question: Question, rule: SpreadRule, selector: Selector) -> Ints:
    """How far over its cap each candidate's domain would be. A terminating pod still runs, so it counts."""
    pod, key = question.incoming.pod, rule.topology_key
    query = PodQuery((pod.namespace,), selector, counts_terminating=True)
    counts = count_by_domain(question, key, query, question.cluster.nodes.all_slots())
    return counts[domains_of(question, key, question.slots)] + (
        matches(selector, pod.labels) - rule.max_per_domain
    )
