"""PodDisruptionBudgets."""

from dataclasses import dataclass

from extender.model.documents import Json
from extender.model.pods import Pod
from extender.model.selectors import Selector, label_selector, matches


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    selector: Selector
    allowed: int
    already_disrupted: frozenset[str]

    def charges_for(self, pod: Pod) -> bool:
        return pod.name not in self.already_disrupted and matches(self.selector, pod.labels)


def read_budget(raw: Json) -> Budget:
    metadata, status = raw.get("metadata", {}), raw.get("status", {})
    return Budget(
        namespace=metadata.get("namespace") or "default",
        name=metadata.get("name", ""),
        selector=label_selector(raw.get("spec", {}).get("selector")),
        allowed=status.get("disruptionsAllowed", 0),
        already_disrupted=frozenset(status.get("disruptedPods", ())),
    )
