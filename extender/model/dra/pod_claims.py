"""How a pod names its resource claims, and how the cards that they take are counted among its demand."""

import sys
from functools import lru_cache
from typing import NamedTuple

from extender.model.gpu.requests import GpuRequest
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.pod.demand import Amounts

# The entry for the claim that kube-scheduler makes when DRA serves a plain request. No real one has brackets.
EXTENDED_RESOURCES = "(extended resources)"
_BY_DRA = "(by DRA) "


class ClaimEntry(NamedTuple):
    """One of a pod's spec.resourceClaims."""

    name: str
    claim: str  # empty until the claim has been made from its template
    template: str
    is_named: bool = False  # the pod names the claim itself, and so other pods may share it


class PodClaims(NamedTuple):
    entries: tuple[ClaimEntry, ...]
    # For the pod's GpuRequest, which can be made only once its claims have been looked up.
    insists: bytes
    plain_request: GpuRequest | None

    def of_replacement(self) -> "PodClaims | None":
        """Those of a new pod like this one, for which no claim has been made yet."""
        kept = (each for each in self.entries if each.name != EXTENDED_RESOURCES)
        entries = tuple(each if each.is_named else each._replace(claim="") for each in kept)
        return self._replace(entries=entries) if entries else None


def read_claim_entries(spec: Json, status: Json) -> tuple[ClaimEntry, ...]:
    if "resourceClaims" not in spec and "extendedResourceClaimStatus" not in status:
        return ()
    limits.RESOURCE_CLAIMS.check(len(spec.get("resourceClaims", ())))
    made = {s.get("name"): s.get("resourceClaimName", "") for s in status.get("resourceClaimStatuses", ())}
    entries = []
    for raw in spec.get("resourceClaims", ()):
        name, named = raw.get("name", ""), raw.get("resourceClaimName", "")
        if named or made.get(name) != "":  # a status with no claim says that none is needed
            template = sys.intern(raw.get("resourceClaimTemplateName", ""))
            entries.append(ClaimEntry(sys.intern(name), named or made.get(name, ""), template, bool(named)))
    if spec.get("nodeName") and (extended := status.get("extendedResourceClaimStatus")):
        entries.append(ClaimEntry(EXTENDED_RESOURCES, extended.get("resourceClaimName", ""), ""))
    return tuple(entries)


@lru_cache(maxsize=1024)  # a cluster has few resources, but pods can invent names
def by_dra(resource: str) -> str:
    """The name under which nodes and pods keep how much of their `resource` is DRA's, and no plugin's."""
    return _BY_DRA + resource


def with_dra_cards(amounts: Amounts, cards: Amounts) -> Amounts:
    """These cards take the place of any that DRA accounted for before."""
    changed = dict(amounts)
    for key in [key for key in amounts if key.startswith(_BY_DRA)]:
        resource, count = key.removeprefix(_BY_DRA), changed.pop(key)
        if (rest := changed.pop(resource, 0) - count) > 0:
            changed[resource] = rest
    for resource, count in cards.items():
        if count:
            changed[resource], changed[by_dra(resource)] = changed.get(resource, 0) + count, count
    return changed


def has_dra_cards(amounts: Amounts) -> bool:
    return any(key.startswith(_BY_DRA) for key in amounts)


def without_dra(amounts: Amounts, resource: str) -> int:
    """What a node's device plugin lists, or what a pod's containers request."""
    return amounts.get(resource, 0) - amounts.get(by_dra(resource), 0)
