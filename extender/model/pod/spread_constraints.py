"""A pod's topologySpreadConstraints."""

from typing import NamedTuple

from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod
from extender.model.selectors import Selector, equal_to, label_selector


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
