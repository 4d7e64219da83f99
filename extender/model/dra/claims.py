"""ResourceClaims, their templates and DeviceClasses: what is asked for, and what was allocated."""

import sys
from functools import lru_cache
from typing import NamedTuple

from extender.model.dra.capacity import Quantities, read_quantities
from extender.model.dra.pod_claims import EXTENDED_RESOURCES
from extender.model.dra.slices import shared
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp
from extender.model.pod.record import namespace_of, stand_in_uid
from extender.model.selectors import NodeTerm, node_term
from extender.model.taints import Toleration, read_tolerations

ALL = 0  # in place of a request's count
ENTRY_NAME = "resource.kubernetes.io/pod-claim-name"
FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"


class Request(NamedTuple):
    name: str  # `request/entry` for an entry of firstAvailable
    device_class: str
    selectors: tuple[str, ...] = ()
    wanted: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Quantities = ()
    is_total: bool = False  # of a pod's containers, for each of which kube-scheduler makes a request


class Constraint(NamedTuple):
    attribute: str
    requests: frozenset[str]  # all of them if empty
    distinct: bool

    def covers(self, request: Request) -> bool:
        return not self.requests or not self.requests.isdisjoint((request.name, request.name.split("/")[0]))


class ClaimSpec(NamedTuple):
    requests: tuple[tuple[Request, ...], ...] = ()  # each with its alternatives, the preferred one first
    constraints: tuple[Constraint, ...] = ()
    unknown: str | None = None  # something in it that we cannot evaluate

    @property
    def alternatives(self) -> list[Request]:
        return [each for request in self.requests for each in request]


class Allocated(NamedTuple):
    driver: str
    pool: str
    device: str
    share: Quantities | None  # None if the claim has the device to itself


class ResourceClaim(NamedTuple):
    spec: ClaimSpec
    made_for: tuple[str, str] | None = None  # a pod's UID, and the entry of its spec.resourceClaims
    is_allocated: bool = False
    devices: tuple[Allocated, ...] = ()  # without those for admin access, which take nothing
    node_terms: tuple[NodeTerm, ...] | None = None  # where its devices can be reached, if not everywhere
    users: tuple[str, ...] = ()  # UIDs. It is released when all of these have ended


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    extended_resource: str
    created: float


def read_device_class(raw: Json) -> DeviceClass:
    spec, created = raw.get("spec", {}), timestamp(raw["metadata"].get("creationTimestamp", ""))
    return DeviceClass(read_selectors(spec), spec.get("extendedResourceName", ""), created)


def read_claim_template(raw: Json) -> ClaimSpec:
    if "devices" in raw.get("spec", {}):
        raise InvalidInput("a template has its devices under spec.spec, not under spec")
    return _spec(raw.get("spec", {}).get("spec", {}))


def read_resource_claim(raw: Json) -> ResourceClaim:
    metadata, status = raw["metadata"], raw.get("status", {})
    allocation, annotations = status.get("allocation", {}), metadata.get("annotations", {})
    owner = next((o.get("uid") for o in metadata.get("ownerReferences", ()) if o.get("kind") == "Pod"), None)
    entry = EXTENDED_RESOURCES if FOR_EXTENDED_RESOURCES in annotations else annotations.get(ENTRY_NAME)
    terms = allocation["nodeSelector"].get("nodeSelectorTerms", ()) if "nodeSelector" in allocation else None
    results = allocation.get("devices", {}).get("results", ())
    users = [
        each.get("uid") or stand_in_uid(namespace_of(metadata), each.get("name", ""))
        for each in status.get("reservedFor", ())
    ]
    return ResourceClaim(
        spec=_spec(raw.get("spec", {})),
        made_for=(sys.intern(owner), sys.intern(entry)) if owner and entry else None,
        is_allocated="allocation" in status,
        devices=tuple(_allocated(each) for each in results if not each.get("adminAccess")),
        node_terms=None if terms is None else _shared_terms(tuple(map(node_term, terms))),
        users=tuple(dict.fromkeys(map(sys.intern, users or filter(None, [owner])))),
    )


@lru_cache(maxsize=16384)  # the claims of a node keep one copy between them
def _shared_terms(terms: tuple[NodeTerm, ...]) -> tuple[NodeTerm, ...]:
    return terms


def _allocated(raw: Json) -> Allocated:
    share = read_quantities(raw.get("consumedCapacity", {})) if "shareID" in raw else None
    driver, pool, device = (sys.intern(raw.get(key, "")) for key in ("driver", "pool", "device"))
    return Allocated(driver, pool, device, share)


def _spec(raw: Json) -> ClaimSpec:
    """One that we cannot evaluate is still read, so that the devices which its claim holds are counted."""
    devices = raw.get("devices", {})
    try:
        requests = tuple(map(_alternatives, devices.get("requests", ())))
        spec = ClaimSpec(requests, tuple(map(_constraint, devices.get("constraints", ()))))
        limits.DEVICE_REQUESTS.check(len(spec.alternatives))
        limits.DEVICE_SELECTORS.check(sum(len(each.selectors) for each in spec.alternatives))
    except (_Unknown, limits.OverLimit) as error:
        spec = ClaimSpec(unknown=str(error))
    kept: ClaimSpec = shared(spec)
    return kept


class _Unknown(Exception):
    """A newer Kubernetes may have kinds of request that we do not."""


def _alternatives(raw: Json) -> tuple[Request, ...]:
    name = raw.get("name", "")
    if "exactly" in raw or raw.get("deviceClassName"):  # v1beta1 has no `exactly` around the fields
        return (_request(name, raw.get("exactly", raw)),)
    if not raw.get("firstAvailable"):
        raise _Unknown("a request has neither exactly nor firstAvailable")
    return tuple(_request(f"{name}/{each.get('name', '')}", each) for each in raw["firstAvailable"])


def _request(name: str, raw: Json) -> Request:
    if (mode := raw.get("allocationMode") or "ExactCount") not in ("ExactCount", "All"):
        raise _Unknown(f"the allocationMode {excerpt(mode)} is unknown")
    if raw.get("count", 0) < 0:
        raise InvalidInput(f"the count of request {excerpt(name)} is negative")
    return Request(
        name=name,
        device_class=raw.get("deviceClassName", ""),
        selectors=read_selectors(raw),
        wanted=ALL if mode == "All" else raw.get("count") or 1,
        admin_access=raw.get("adminAccess", False),
        tolerations=read_tolerations(raw),
        capacity=read_quantities(raw.get("capacity", {}).get("requests", {})),
    )


def _constraint(raw: Json) -> Constraint:
    if not (attribute := raw.get("matchAttribute") or raw.get("distinctAttribute")):
        raise _Unknown("a constraint has neither matchAttribute nor distinctAttribute")
    return Constraint(attribute, frozenset(raw.get("requests", ())), "matchAttribute" not in raw)


def read_selectors(raw: Json) -> tuple[str, ...]:
    """One that is not CEL reads as empty, which does not compile, and so is not evaluated."""
    return tuple(each.get("cel", {}).get("expression", "") for each in raw.get("selectors", ()))
