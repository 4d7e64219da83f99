"""A snapshot that holds only what decisions depend on."""

from collections.abc import Iterable

from extender.kube.kinds import MirroredKind
from extender.kube.snapshot import listing_name
from extender.model import storage
from extender.model.dra import claims
from extender.model.gpu import shared_cards, shares
from extender.model.jobs import JOB_KEYS
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.model.pod.annotations import PREFIX
from extender.model.pod.eviction_marks import EVICTION_MARKS
from extender.model.policy import Policy

_DECISIVE = (
    SET_ASIDE,
    claims.ENTRY_NAME,
    claims.FOR_EXTENDED_RESOURCES,
    *JOB_KEYS,
    *EVICTION_MARKS,
    *shares.SELECTORS,
    shares.NUMA_BIND,
    shares.ALLOCATED,
    shares.NODE,
    shares.PHASE,
    shared_cards.REGISTER,
    shared_cards.CORDON,
    shared_cards.PAIR_SCORES,
    storage.SELECTED_NODE,
    storage.BIND_COMPLETED,
    storage.BETA_CLASS,
)


class Export:
    """Fields and annotations are kept by name, so whatever Kubernetes adds later is left out."""

    def __init__(self, policy: Policy, also_kept: Iterable[str]) -> None:
        self._kept = {*_DECISIVE, *policy.gpu.memory_annotations, *also_kept}
        self._items: dict[object, Json] = {}

    def add(self, kind: MirroredKind, raw: Json) -> None:
        item = conform(raw, kind.schema, kind.name)
        metadata = item["metadata"]
        annotations = metadata.pop("annotations", {})
        if kept := {k: value for k, value in annotations.items() if k in self._kept or k.startswith(PREFIX)}:
            metadata["annotations"] = kept
        key = listing_name(kind), metadata.get("namespace"), metadata["name"]
        self._items[key] = {"apiVersion": kind.group_version, "kind": kind.name, **item}

    def document(self, listed: Iterable[MirroredKind]) -> Json:
        names = [listing_name(kind) for kind in listed]
        return {"apiVersion": "v1", "kind": "List", "listed": names, "items": list(self._items.values())}
