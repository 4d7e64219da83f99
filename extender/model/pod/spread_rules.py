"""The rules of the `spread` annotation, and the policy's defaults for it."""

import math
from contextlib import nullcontext
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from extender.model.errors import InvalidInput, located
from extender.model.parsing.documents import parse_documents
from extender.model.parsing.fields import Count, LabelSelector, LabelValue, Seconds, Weight
from extender.model.parsing.times import timestamp
from extender.model.parsing.validation import Settings, validated
from extender.model.pod.record import CONTROLLER, Pod
from extender.model.selectors import Selector, equal_to, matches

MAX_RULES = 16  # each costs a pass over the nodes
# About as many values as the annotation could hold if they were written out.
_MAX_ALIASED_VALUES = 10_000
TOPOLOGY_KEY = r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,316}$"


class SpreadRule(Settings):
    topology_key: str = Field(pattern=TOPOLOGY_KEY)
    max_skew: Count | None = None
    ratio: dict[LabelValue, Weight] | None = None
    max_per_domain: Count | None = None
    enough_domains: Count | None = None
    label_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] | None = None
    relax_after: Seconds | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.ratio is not None and not any(self.ratio.values()):
            raise ValueError("ratio: needs a domain with a weight above 0")
        if self.ratio and self.enough_domains:
            raise ValueError("enoughDomains: cannot be combined with ratio, which names the domains")
        if self.namespace_selector and not self.label_selector:
            raise ValueError("labelSelector: is required with namespaceSelector")
        if self.relax_after is not None and self.when_unsatisfiable == "ScheduleAnyway":
            raise ValueError("relaxAfter: needs a hard rule, and whenUnsatisfiable is ScheduleAnyway")
        return self

    @property
    def has_hard_cap(self) -> bool:
        return self.max_per_domain is not None and self.when_unsatisfiable != "ScheduleAnyway"

    @property
    def has_hard_balance(self) -> bool:
        """Autoscalers cannot see our rules, so all but a cap are soft unless the rule says otherwise."""
        asked = self.when_unsatisfiable == "DoNotSchedule" or self.relax_after is not None
        return asked and self.balances

    @property
    def balances(self) -> bool:
        """A rule with nothing but its key means maxSkew: 1."""
        return bool(self.max_skew or self.ratio or self.enough_domains or not self.max_per_domain)

    @property
    def hard(self) -> bool:
        return self.has_hard_cap or self.has_hard_balance


class SpreadDefault(Settings):
    namespaces: tuple[LabelValue, ...] = ()
    pod_selector: LabelSelector = LabelSelector()
    rules: tuple[SpreadRule, ...] = Field(max_length=MAX_RULES)

    def covers(self, pod: Pod) -> bool:
        in_scope = not self.namespaces or pod.namespace in self.namespaces
        return in_scope and matches(self.pod_selector.compiled(), pod.labels)


class PodRule(NamedTuple):
    """A rule as it applies to one pod."""

    rule: SpreadRule
    selector: Selector
    namespace_selector: Selector | None
    relaxes_at: float  # wall-clock seconds; infinite if it never does

    def is_hard_at(self, now: float) -> bool:
        return self.rule.hard and now < self.relaxes_at


def read_spread_rules(text: str) -> tuple[SpreadRule, ...]:
    documents = parse_documents(text, as_typed=True, max_aliased=_MAX_ALIASED_VALUES)
    rules = [rule for document in documents for rule in (document if type(document) is list else [document])]
    if len(rules) > MAX_RULES:
        raise InvalidInput(f"more than {MAX_RULES} rules")
    read = []
    for number, rule in enumerate(rules, 1):
        with located(f"rule {number}") if len(rules) > 1 else nullcontext():
            read.append(validated(SpreadRule, rule))
    return tuple(read)


def stated_rules(rules: tuple[SpreadRule, ...], pod: Pod, created: str) -> tuple[PodRule, ...]:
    if CONTROLLER not in pod.labels and not all(rule.label_selector for rule in rules):
        raise InvalidInput("labelSelector: is required for a pod with no controller")
    return tuple(_for_pod(rule, pod, created) for rule in rules)


def default_rules(defaults: tuple[SpreadDefault, ...], pod: Pod, created: str) -> tuple[PodRule, ...]:
    """Those of the first entry that covers the pod. A pod with no controller skips those with no selector."""
    rules = next((default.rules for default in defaults if default.covers(pod)), ())
    return tuple(
        _for_pod(rule, pod, created) for rule in rules if rule.label_selector or CONTROLLER in pod.labels
    )


def _for_pod(rule: SpreadRule, pod: Pod, created: str) -> PodRule:
    peers = (
        rule.label_selector.compiled()
        if rule.label_selector
        else equal_to({CONTROLLER: pod.labels[CONTROLLER]})
    )
    namespaces = rule.namespace_selector.compiled() if rule.namespace_selector else None
    relaxes_at = math.inf if rule.relax_after is None else timestamp(created) + rule.relax_after
    return PodRule(rule, peers, namespaces, relaxes_at)
