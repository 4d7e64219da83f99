"""PodDisruptionBudgets."""

from dataclasses import dataclass

from extender.model.parsing.documents import Json
from extender.model.parsing.limits import POD_REQUIREMENTS
from extender.model.parsing.unknown_values import unknown_value
from extender.model.pod.record import namespace_of
from extender.model.selectors import Selector, label_selector


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    selector: Selector
    allowed: int
    already_disrupted: frozenset[str]
    lets_unready_go: bool = False
    unknown_policy: str | None = None  # for pods that are not Ready


def read_budget(raw: Json) -> Budget:
    metadata, spec, status = raw.get("metadata", {}), raw.get("spec", {}), raw.get("status", {})
    is_met = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    selector = label_selector(spec.get("selector"))
    POD_REQUIREMENTS.check(len(selector))
    return Budget(
        namespace=namespace_of(metadata),
        name=metadata.get("name", ""),
        selector=selector,
        allowed=status.get("disruptionsAllowed", 0),
        already_disrupted=frozenset(status.get("disruptedPods", ())),
        lets_unready_go=is_met or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        unknown_policy=unknown_value(spec, "unhealthyPodEvictionPolicy", ("IfHealthyBudget", "AlwaysAllow")),
    )
