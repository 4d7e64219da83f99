"""What the rebalancer keeps of each pod, beyond the record that placement needs."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import lru_cache
from typing import Any

import orjson

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp
from extender.model.pod import eviction_marks
from extender.model.pod.annotations import OWNS_DELETION_COST
from extender.model.pod.record import CONTROLLER, Pod, belongs_to_its_node, scheduler_of
from extender.model.pod.replicas import template_of

_QOS_ORDER = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


class Mark(Flag):
    LOCAL_STORAGE = auto()
    STATIC = auto()
    FORCED = auto()  # annotated as evictable whatever protects it
    RELUCTANT = auto()  # annotated prefer-no-eviction
    SPREADS = auto()
    SELECTS_NODES = auto()


@dataclass(slots=True, eq=False)
class Resident:
    """The two JSON fields are kept as bytes, since 150,000 parsed pods would take gigabytes."""

    pod: Pod
    template: bytes  # what a replacement would be made from
    status_json: bytes
    scheduler: str
    owner_kinds: tuple[str, ...]
    images: tuple[str, ...]
    marks: Mark
    created: float
    started: float
    opts_out_until: float
    qos: int
    ready: bool
    pending: bool
    nominated_node: str
    deletion_cost: str | None
    owns_deletion_cost: bool

    @property
    def controller(self) -> str:
        return self.pod.labels.get(CONTROLLER, "")

    @property
    def controller_key(self) -> tuple[str, str]:
        return self.pod.namespace, self.controller

    @property
    def is_active(self) -> bool:
        return not (self.pod.finished or self.pod.terminating)

    @property
    def is_replaced_elsewhere(self) -> bool:
        return bool(self.controller) and not belongs_to_its_node(self.pod)

    @property
    def gpus(self) -> int:
        return self.pod.gpu_request.size.cards if self.pod.gpu_request else 0

    @property
    def phase(self) -> str | None:
        return self.status().get("phase")

    def status(self) -> Json:
        status: Json = orjson.loads(self.status_json)
        return status


def read_resident(conformed: Json, pod: Pod) -> Resident:
    metadata, spec, status = conformed["metadata"], conformed.get("spec", {}), conformed.get("status", {})
    annotations, started = metadata.get("annotations", {}), timestamp(status.get("startTime", ""))
    return Resident(
        pod=pod,
        template=_shared(_packed(_template(conformed), pod)),
        status_json=_packed(status, pod),
        scheduler=_shared(scheduler_of(conformed)),
        owner_kinds=_shared(tuple(owner.get("kind", "") for owner in metadata.get("ownerReferences", ()))),
        images=_shared(tuple(sorted(each.get("image", "") for each in spec.get("containers", ())))),
        marks=_marks(annotations, spec),
        created=timestamp(metadata.get("creationTimestamp", "")),
        started=started,
        opts_out_until=eviction_marks.opts_out_until(annotations, started),
        qos=_QOS_ORDER.get(status.get("qosClass"), int("cpu" in pod.demand or "memory" in pod.demand)),
        ready=bool(pod.node) and _is_ready(status),
        pending=status.get("phase") == "Pending",
        nominated_node=status.get("nominatedNodeName", ""),
        deletion_cost=(cost := annotations.get(eviction_marks.DELETION_COST)),
        owns_deletion_cost=annotations.get(OWNS_DELETION_COST) == cost,
    )


def eviction_order(resident: Resident) -> tuple[int, int, bool, str]:
    return resident.pod.priority, resident.qos, Mark.RELUCTANT in resident.marks, resident.pod.full_name


def _template(conformed: Json) -> Json:
    template = template_of(conformed)
    template["spec"].pop("nodeName", None)
    if any("ephemeral" in volume for volume in template["spec"]["volumes"]):
        template["metadata"]["name"] = conformed["metadata"]["name"]  # its claims are named after it
    return template


def _packed(fields: Json, pod: Pod) -> bytes:
    try:
        return orjson.dumps(fields)
    except orjson.JSONEncodeError:  # half a surrogate pair, which only a saved file can hold
        raise InvalidInput(f"Pod {excerpt(pod.name)}: holds text that is not valid Unicode") from None


def _is_ready(status: Json) -> bool:
    if "conditions" not in status:  # a pod written by hand
        return bool(status.get("phase", "Running") == "Running")
    return any(each.get("type") == "Ready" and each.get("status") == "True" for each in status["conditions"])


def _marks(annotations: dict[str, str], spec: Json) -> Mark:
    found = {
        Mark.LOCAL_STORAGE: any("emptyDir" in each or "hostPath" in each for each in spec.get("volumes", ())),
        Mark.STATIC: eviction_marks.is_static(annotations),
        Mark.FORCED: eviction_marks.EVICT in annotations,
        Mark.RELUCTANT: eviction_marks.PREFER_NO_EVICTION in annotations,
        Mark.SPREADS: spec.get("topologySpreadConstraints"),
        Mark.SELECTS_NODES: spec.get("nodeSelector") or spec.get("affinity", {}).get("nodeAffinity"),
    }
    return Mark(sum(mark.value for mark, holds in found.items() if holds))


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """The first equal value that was seen, so that replicas keep one copy between them."""
    return value
