"""A pod's topologySpreadConstraints, and the rules of its `spread` annotation."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from extender.model.documents import Json, parse_documents
from extender.model.errors import InvalidInput
from extender.model.pods import CONTROLLER, Pod
from extender.model.selectors import Selector, equal_to, label_selector
from extender.model.validation import Settings, validated

MAX_RULES = 16
TOPOLOGY_KEY = r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,316}$"


class Constraint(NamedTuple):
    key: str
    max_skew: int
    selector: Selector
    hard: bool = False
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


def read_constraint(raw: Json, pod: Pod) -> Constraint:
    same_values = {key: pod.labels[key] for key in raw.get("matchLabelKeys", ()) if key in pod.labels}
    return Constraint(
        key=raw.get("topologyKey", ""),
        max_skew=max(raw.get("maxSkew", 1), 1),
        selector=label_selector(raw.get("labelSelector")) + equal_to(same_values),
        hard=raw.get("whenUnsatisfiable") != "ScheduleAnyway",
        min_domains=raw.get("minDomains", 1),
        honors_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )


def _label_value(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):  # YAML reads `yes` and `on` as true, which pydantic would take for 1
        raise ValueError("must be a whole number")
    return value


_LabelValue = Annotated[str, BeforeValidator(_label_value)]
_Count = Annotated[int, BeforeValidator(_not_a_flag)]


class _Expression(Settings):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[_LabelValue, ...] = ()


class _LabelSelector(Settings):
    match_labels: dict[str, _LabelValue] = Field(default_factory=dict)
    match_expressions: tuple[_Expression, ...] = ()


class SpreadRule(Settings):
    topology_key: str = Field(pattern=TOPOLOGY_KEY)
    max_per_domain: _Count = Field(ge=1, le=2**31)
    label_selector: _LabelSelector | None = None
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"

    @property
    def hard(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"

    def selector_for(self, pod: Pod) -> Selector:
        if self.label_selector is not None:
            return label_selector(self.label_selector.model_dump(by_alias=True))
        if CONTROLLER not in pod.labels:
            raise InvalidInput("labelSelector: is required for a pod with no controller")
        return equal_to({CONTROLLER: pod.labels[CONTROLLER]})


def read_spread_rules(text: str) -> tuple[SpreadRule, ...]:
    documents = parse_documents(text)
    rules = [rule for document in documents for rule in (document if type(document) is list else [document])]
    if len(rules) > MAX_RULES:
        raise InvalidInput(f"more than {MAX_RULES} rules")
    return tuple(validated(SpreadRule, rule) for rule in rules)
