"""PodDisruptionBudgets."""

from dataclasses import dataclass

from extender.model.documents import Json
from extender.model.pods import Pod, namespace_of
from extender.model.selectors import Selector, label_selector, matches
from extender.model.unknown_values import unknown_value


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    selector: Selector
    allowed: int
    already_disrupted: frozenset[str]
    lets_unready_go: bool = False
    unknown_policy: str | None = None  # for pods that are not Ready

    def charges_for(self, pod: Pod) -> bool:
        return pod.name not in self.already_disrupted and matches(self.selector, pod.labels)


def read_budget(raw: Json) -> Budget:
    metadata, spec, status = raw.get("metadata", {}), raw.get("spec", {}), raw.get("status", {})
    is_met = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    return Budget(
        namespace=namespace_of(metadata),
        name=metadata.get("name", ""),
        selector=label_selector(spec.get("selector")),
        allowed=status.get("disruptionsAllowed", 0),
        already_disrupted=frozenset(status.get("disruptedPods", ())),
        lets_unready_go=is_met or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        unknown_policy=unknown_value(spec, "unhealthyPodEvictionPolicy", ("IfHealthyBudget", "AlwaysAllow")),
    )
