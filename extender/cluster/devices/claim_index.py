"""Finds claims by device and by user, and finds what stands behind each claim that a pod names."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

from cachetools import TTLCache

from extender.cluster.catalog import Catalog, Store
from extender.cluster.devices.pools import DeviceKey
from extender.model.dra.claims import ClaimSpec, DeviceClass, Request, ResourceClaim
from extender.model.dra.needs import ClaimKey
from extender.model.dra.pod_claims import EXTENDED_RESOURCES, ClaimEntry, without_dra
from extender.model.errors import excerpt
from extender.model.pod.record import Pod

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"  # every class can be asked for by this name
_RELEASE_SECONDS = 30.0  # the controller takes a fraction of a second, unless it is down
_MAX_DEPARTED = 10_000
_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


class FoundClaim(NamedTuple):
    """What stands behind one entry of a pod. With no spec, `problem` says why."""

    entry: ClaimEntry
    key: ClaimKey
    claim: ResourceClaim | None = None
    spec: ClaimSpec | None = None  # with the selectors of its classes
    problem: str = ""
    is_absent: bool = False  # for certain, and not merely unknown to us


class ClaimIndex:
    def __init__(self, catalog: Catalog, clock: Callable[[], float]) -> None:
        self.catalog = catalog
        self.served: dict[str, str] = {}  # the class that serves each extended resource
        # Tuples, which take a fifth of the memory of sets, and mostly hold one item.
        self.on_device: dict[DeviceKey, tuple[ClaimKey, ...]] = {}
        self.used_by: dict[str, tuple[ClaimKey, ...]] = {}  # allocated claims, by a pod's UID
        self.named_by: dict[ClaimKey, tuple[str, ...]] = {}  # the UIDs of the pods that name a claim
        self._made_for: dict[tuple[str, str], tuple[ClaimKey, ...]] = {}
        self._departed = TTLCache[str, bool](_MAX_DEPARTED, _RELEASE_SECONDS, clock)

    def version_for(self, pod: Pod) -> object:
        """Changes with whatever could change what the pod's claims come to, but for the nodes."""
        catalog = self.catalog
        stores = catalog.device_classes, catalog.claim_templates, catalog.resource_slices
        own = [(key, claim, self.named_by.get(key)) for _, key, claim in self.entries_of(pod)]
        return (
            sum(each.version for each in stores),
            catalog.resource_claims.listed,
            catalog.resource_claims.stale,
            own,
        )

    def get(self, key: ClaimKey) -> ResourceClaim | None:
        return self.catalog.resource_claims.last_known(key[1], key[0])

    def index_claim(self, key: ClaimKey, claim: ResourceClaim, is_present: bool) -> None:
        for device in {each[:3] for each in claim.devices}:
            _file(self.on_device, device, key, is_present)
        for uid in claim.users if claim.is_allocated else ():
            _file(self.used_by, uid, key, is_present)
        if claim.made_for:
            _file(self._made_for, claim.made_for, key, is_present)

    def index_pod(self, pod: Pod, is_present: bool) -> None:
        for entry in pod.claim_entries:
            if entry.claim:
                _file(self.named_by, (pod.namespace, entry.claim), pod.uid, is_present)

    def index_classes(self) -> None:
        """Of two classes that serve one resource, the newer wins, and then the first by name."""
        store = self.catalog.device_classes
        classes = [(name, found) for _, name in store.names() if (found := store.last_known(name))]
        classes.sort(key=lambda each: (-each[1].created, each[0]), reverse=True)
        self.served = {_IMPLICIT_RESOURCE + name: name for name, _ in classes}
        self.served |= {each.extended_resource: name for name, each in classes if each.extended_resource}

    def note_departure(self, uid: str) -> None:
        if uid in self.used_by:
            self._departed[uid] = True

    def lingering(self) -> set[str]:
        """The UIDs of pods that have just gone, and whose claims the controller is about to release."""
        return {uid for uid in self._departed if uid in self.used_by}

    def claims_of(self, pod: Pod) -> list[FoundClaim]:
        return [self.with_spec(FoundClaim(*each)) for each in self.entries_of(pod)]

    def entries_of(self, pod: Pod) -> Iterator[tuple[ClaimEntry, ClaimKey, ResourceClaim | None]]:
        """The pod's status may not name a claim yet that was made for it."""
        entries = pod.claim_entries
        for entry in entries:
            made = not entry.claim and self._made_for.get((pod.uid, entry.name))
            key = made[-1] if made else (pod.namespace, entry.claim)
            yield entry, key, self.get(key)
        # kube-scheduler makes and allocates this one just before it binds the pod.
        for key in self._made_for.get((pod.uid, EXTENDED_RESOURCES), ())[-1:]:
            is_named = any(entry.name == EXTENDED_RESOURCES for entry in entries)
            if not is_named and (claim := self.get(key)) and claim.is_allocated:
                yield ClaimEntry(EXTENDED_RESOURCES, "", ""), key, claim

    def serves_any(self, resources: Iterable[str]) -> bool:
        return bool(self.served) and not self.served.keys().isdisjoint(resources)

    def extended_requests(self, pod: Pod) -> Iterator[Request]:
        """The pod's plain requests that a class serves. Each is named after its resource."""
        for resource in pod.demand if self.served else ():
            name, count = self.served.get(resource), without_dra(pod.demand, resource)
            if name and count > 0 and (served_by := self.catalog.device_classes.last_known(name)):
                yield Request(resource, name, served_by.selectors, count, is_total=True)

    def with_spec(self, found: FoundClaim) -> FoundClaim:
        """Our watch may not show a claim yet that was made from a template, which says the same."""
        catalog, (entry, (namespace, _), claim, *_) = self.catalog, found
        spec = claim.spec if claim else catalog.claim_templates.last_known(entry.template, namespace)
        if spec is None and entry.template and not entry.claim:
            return _lacking(found, "ResourceClaimTemplate", entry.template, catalog.claim_templates)
        if spec is None and entry.claim:
            return _lacking(found, "ResourceClaim", entry.claim, catalog.resource_claims)
        if spec is None or spec.unknown:
            problem = (spec and spec.unknown) or "it names neither a claim nor a template"
            return found._replace(problem=problem)
        classes = []
        for name in dict.fromkeys(each.device_class for each in spec.alternatives):
            if not (device_class := catalog.device_classes.last_known(name)):
                return _lacking(found, "DeviceClass", name, catalog.device_classes)
            classes.append((name, device_class))
        return found._replace(spec=_with_classes(spec, tuple(classes)))


def _lacking(found: FoundClaim, kind: str, name: str, store: Store[_Item]) -> FoundClaim:
    if store.listed:
        return found._replace(problem=f"{kind} {excerpt(name)} not found", is_absent=True)
    return found._replace(problem=store.why_unlisted(f"{kind} objects"))


@lru_cache(maxsize=1024)  # one for each workload
def _with_classes(spec: ClaimSpec, classes: tuple[tuple[str, DeviceClass], ...]) -> ClaimSpec:
    """A class's selectors come first: they keep a request's own from the devices of other drivers."""
    selectors = {name: each.selectors for name, each in classes}
    requests = (
        tuple(each._replace(selectors=selectors[each.device_class] + each.selectors) for each in request)
        for request in spec.requests
    )
    return spec._replace(requests=tuple(requests))


def _file(index: dict[_Key, tuple[_Item, ...]], key: _Key, item: _Item, is_present: bool) -> None:
    others = tuple(each for each in index.pop(key, ()) if each != item)
    if items := (*others, item) if is_present else others:
        index[key] = items
