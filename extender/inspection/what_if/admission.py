"""What the API server's own admission would make of a pod, worked out from the objects that it reads."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.cluster.catalog import Catalog
from extender.cluster.state import Cluster
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import amount_of
from extender.model.pod.demand import containers_of, pod_demand
from extender.model.pod.record import SYSTEM_CRITICAL
from extender.model.taints import read_tolerations, untolerated

_SYSTEM_CLASSES = {
    "system-cluster-critical": {"value": SYSTEM_CRITICAL},
    "system-node-critical": {"value": SYSTEM_CRITICAL + 1000},
}
# The node labels of the providers whose API servers run the ExtendedResourceToleration plugin.
_TOLERATING_PROVIDERS = {
    "cloud.google.com/gke-": "GKE",
    "eks.amazonaws.com/": "EKS",
    "kubernetes.azure.com/": "AKS",
}


class Admitted(NamedTuple):
    pod: Json
    notes: tuple[str, ...] = ()
    refusal: str | None = None


def admit_offline(pod: Json, cluster: Cluster, was_dry_run: bool = False) -> Admitted:
    """It changes nothing twice, so after a dry run it adds only what the manifests' own objects call for."""
    catalog, spec = cluster.catalog, pod["spec"]
    limits = list(_container_limits(catalog, pod["metadata"]["namespace"]))
    for field in {"containers", "initContainers"} & spec.keys():
        spec = spec | {field: [_with_defaults(each, limits) for each in spec[field]]}
    spec, notes = _with_priority(spec, catalog), []
    refusals = [each for container in containers_of(spec) for each in _out_of_range(container, limits)]
    if (name := spec.get("runtimeClassName")) and not was_dry_run:
        if runtime_class := catalog.runtime_classes.get(name):
            refusals += _conflicts(spec, runtime_class)
            spec = _with_runtime_class(spec, runtime_class)
        else:
            absence = catalog.runtime_classes.absence("RuntimeClasses")
            notes.append(f"RuntimeClass {excerpt(name)} {absence}; it may add a node selector and overhead")
    for resource, provider in () if was_dry_run else _taints_named_after_requests(spec, cluster).items():
        if provider:
            toleration = {"key": resource, "operator": "Exists", "effect": "NoSchedule"}
            spec = spec | {"tolerations": [*spec.get("tolerations", ()), toleration]}
            notes.append(
                f"taken to tolerate {resource}, as {provider} adds that to each pod that asks for it"
            )
        else:
            notes.append(
                f"it does not tolerate the taint {resource}, unless the cluster's API server "
                "runs the ExtendedResourceToleration admission plugin"
            )
    return Admitted(pod | {"spec": spec}, tuple(notes), next(iter(refusals), None))


def _with_priority(spec: Json, catalog: Catalog) -> Json:
    classes: dict[str, Json] = {**_SYSTEM_CLASSES, **catalog.priority_classes.within()}
    defaults = sorted((c.get("value", 0), name) for name, c in classes.items() if c.get("globalDefault"))
    name = spec.get("priorityClassName") or (defaults[0][1] if defaults else "")
    if "priority" in spec or not name:
        return spec
    if name not in classes:
        raise InvalidInput(f"PriorityClass {excerpt(name)} was not read; add it, or set spec.priority")
    found = classes[name]
    return {"priority": found.get("value", 0), "preemptionPolicy": found.get("preemptionPolicy", "")} | spec


def _container_limits(catalog: Catalog, namespace: str) -> Iterator[tuple[str, Json]]:
    """Each with its LimitRange's name, and with the defaults that a hand-written one has yet to get."""
    for name, limit_range in sorted(catalog.limit_ranges.within(namespace).items()):
        for each in limit_range.get("spec", {}).get("limits", ()):
            if each.get("type") == "Container":
                default = each.get("max", {}) | each.get("default", {})
                request = each.get("min", {}) | default | each.get("defaultRequest", {})
                yield name, each | {"default": default, "defaultRequest": request}


def _with_defaults(container: Json, limits: list[tuple[str, Json]]) -> Json:
    resources = container.get("resources", {})
    for _, each in limits:
        most = resources.get("limits", {})
        # A container's own limit has become its request before any LimitRange is read.
        requests = each["defaultRequest"] | most | resources.get("requests", {})
        resources = {"limits": each["default"] | most, "requests": requests}
    return container | {"resources": resources} if limits else container


def _out_of_range(container: Json, limits: list[tuple[str, Json]]) -> Iterator[str]:
    resources, who = container.get("resources", {}), f"container {excerpt(container.get('name', ''))}"
    for name, each in limits:
        for resource, quantity in resources["requests"].items():
            limit = resources["limits"].get(resource, quantity)
            least, most = each.get("min", {}).get(resource, "0"), each.get("max", {}).get(resource, limit)
            if amount_of(resource, quantity) < amount_of(resource, least):
                yield f"LimitRange {name} asks for at least {least} {resource}, and {who} requests {quantity}"
            elif amount_of(resource, limit) > amount_of(resource, most):
                yield f"LimitRange {name} allows at most {most} {resource}, and {who} has a limit of {limit}"
            elif amount_of(resource, quantity) > amount_of(resource, limit):
                yield f"{who} requests {quantity} {resource}, above its limit of {limit} in LimitRange {name}"


def _conflicts(spec: Json, runtime_class: Json) -> Iterator[str]:
    for key, value in runtime_class.get("scheduling", {}).get("nodeSelector", {}).items():
        if spec.get("nodeSelector", {}).get(key, value) != value:
            yield f"its nodeSelector conflicts with {key}={value} of RuntimeClass {spec['runtimeClassName']}"


def _with_runtime_class(spec: Json, runtime_class: Json) -> Json:
    scheduling = runtime_class.get("scheduling", {})
    return spec | {
        "nodeSelector": spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {}),
        "tolerations": [*spec.get("tolerations", ()), *scheduling.get("tolerations", ())],
        "overhead": runtime_class.get("overhead", {}).get("podFixed") or spec.get("overhead", {}),
    }


def _taints_named_after_requests(spec: Json, cluster: Cluster) -> dict[str, str]:
    """Those that the pod does not tolerate, each with the provider that would see to that, if any."""
    requested = {name for name, amount in pod_demand(spec, {}).items() if amount and "/" in name}
    tolerations = read_tolerations(spec)
    found: dict[str, str] = {}
    for node in cluster.nodes if requested else ():
        for taint in untolerated(node.taints, tolerations, ("NoSchedule",)):
            if taint.key in requested and not found.get(taint.key):
                providers = _TOLERATING_PROVIDERS.items()
                found[taint.key] = next(
                    (
                        name
                        for prefix, name in providers
                        if any(key.startswith(prefix) for key in node.labels)
                    ),
                    "",
                )
    return found
