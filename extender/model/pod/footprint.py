"""What a pod means for the pods around it, beyond resources: host ports, affinity terms, volume claims."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.selectors import Selector, label_selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
EVERY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    port: str  # such as TCP/80
    address: str


class AffinityTerm(NamedTuple):
    key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    repels: bool
    weight: int | None  # None when the term is required

    @property
    def requirements(self) -> Selector:
        return self.selector + (self.namespace_selector or ())


class Footprint(NamedTuple):
    ports: tuple[HostPort, ...] = ()
    terms: tuple[AffinityTerm, ...] = ()
    claims: tuple[str, ...] = ()


NO_FOOTPRINT = Footprint()


def read_footprint(namespace: str, name: str, spec: Json) -> Footprint:
    terms = tuple(_terms(namespace, spec["affinity"])) if "affinity" in spec else ()
    footprint = Footprint(tuple(_ports(spec)), terms, tuple(claims_of(name, spec)))
    if footprint == NO_FOOTPRINT:
        return NO_FOOTPRINT
    limits.HOST_PORTS.check(len(footprint.ports))
    limits.AFFINITY_TERMS.check(len(terms))
    limits.POD_REQUIREMENTS.check(sum(len(term.requirements) for term in terms))
    limits.RUNNING_CLAIMS.check(len(footprint.claims))
    return _shared(footprint)


def claims_of(pod_name: str, spec: Json) -> dict[str, bool]:
    """Each claim's name, and whether it is made for this pod alone."""
    claims = {}
    for volume in spec.get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            claims[volume["persistentVolumeClaim"].get("claimName", "")] = False
        elif "ephemeral" in volume:
            claims[f"{pod_name}-{volume.get('name', '')}"] = True
    return claims


def _ports(spec: Json) -> Iterator[HostPort]:
    sidecars = [each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"]
    for container in (*sidecars, *spec.get("containers", ())):
        for port in container.get("ports", ()):
            # The API server fills in hostPort on the host network; a hand-written pod lacks it.
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                yield HostPort(
                    f"{port.get('protocol') or 'TCP'}/{number}", port.get("hostIP") or EVERY_ADDRESS
                )


def _terms(namespace: str, affinity: Json) -> Iterator[AffinityTerm]:
    for kind, repels in (("podAffinity", False), ("podAntiAffinity", True)):
        stated = affinity.get(kind, {})
        for raw in stated.get(REQUIRED, ()):
            yield _term(namespace, raw, repels, None)
        for raw in stated.get(PREFERRED, ()):
            yield _term(namespace, raw.get("podAffinityTerm", {}), repels, raw.get("weight", 0))


def _term(namespace: str, raw: Json, repels: bool, weight: int | None) -> AffinityTerm:
    by_label = label_selector(raw["namespaceSelector"]) if "namespaceSelector" in raw else None
    named = frozenset(raw.get("namespaces") or ((namespace,) if by_label is None else ()))
    selector = label_selector(raw.get("labelSelector"))
    return AffinityTerm(raw.get("topologyKey", ""), selector, named, by_label, repels, weight)


@lru_cache(maxsize=1024)  # replicas keep one copy between them; this covers the recent workloads
def _shared(footprint: Footprint) -> Footprint:
    return footprint
