"""What a pod takes from a node, counted as the kubelet does."""

from typing import TypeAlias

from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import MAX_AMOUNT, amount_of

Amounts: TypeAlias = dict[str, int]

# For scoring, kube-scheduler charges a container that requests no CPU or memory a small default,
# so that such pods do not all land on one node. The brackets keep these apart from real resources.
SCORED_CPU = "(scored cpu)"
SCORED_MEMORY = "(scored memory)"
SCORED = {"cpu": SCORED_CPU, "memory": SCORED_MEMORY}
_DEFAULT_CPU = 100
_DEFAULT_MEMORY = 200 * 2**20


def pod_demand(spec: Json, status: Json) -> Amounts:
    """The larger of the running phase and each init step, plus overhead.

    Three 1-GPU init containers and a 1-GPU app take 1 GPU. A 1-GPU sidecar and a 1-GPU app take 2.
    """
    demand = _containers_demand(spec, status)
    if pod_level := spec.get("resources"):
        _apply_pod_level(demand, pod_level, status)
    if overhead := spec.get("overhead"):
        _add(demand, _with_scored(_amounts(overhead)))
    if pod_level and any(pod_level.values()):
        demand = _with_scored(demand)  # the defaults then apply only to what the whole pod leaves out
    if spec.get("nodeName") and (claimed := status.get("extendedResourceClaimStatus")):
        # DRA serves these, so they take nothing from a device plugin's count.
        for mapping in claimed.get("requestMappings", ()):
            demand.pop(mapping.get("resourceName"), None)
    demand["pods"] = 1
    return demand


def containers_of(spec: Json) -> list[Json]:
    """Init containers first."""
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def count_resources(demand: Amounts) -> int:
    """How many the pod names itself."""
    return sum(name[:1] != "(" for name in demand) - 1  # every pod takes one of `pods`


def _containers_demand(spec: Json, status: Json) -> Amounts:
    statuses = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    granted = {each.get("name", ""): each for each in statuses if "resources" in each}
    infeasible = bool(granted) and _resize_is_infeasible(status)
    running: Amounts = {}
    init_peak: Amounts = {}
    for container in spec.get("initContainers", ()):
        step = _container_demand(container, granted, infeasible)
        if container.get("restartPolicy") == "Always":
            _add(running, step)
        else:
            _add(step, {name: running.get(name, 0) for name in step})  # earlier sidecars run beside it
            _raise_to(init_peak, step)
    for container in spec.get("containers", ()):
        _add(running, _container_demand(container, granted, infeasible))
    _raise_to(running, init_peak)
    return running


def _container_demand(container: Json, granted: dict[str, Json], infeasible: bool) -> Amounts:
    resources = container.get("resources") or {}
    demand = _amounts(resources.get("limits", {}) | resources.get("requests", {}))
    if current := granted.get(container.get("name", "")):
        has, promised = current["resources"].get("requests", {}), current.get("allocatedResources", {})
        if not has == promised == resources.get("requests", {}):
            demand = _during_resize(demand, current, infeasible)
    demand[SCORED_CPU] = demand.get("cpu", _DEFAULT_CPU)
    demand[SCORED_MEMORY] = demand.get("memory", _DEFAULT_MEMORY)
    return demand


def _during_resize(wanted: Amounts, current: Json, infeasible: bool) -> Amounts:
    """The largest of what is wanted, allocated and in force. A size that the kubelet ruled out is ignored.

    `current` is the status of the container, or of the pod, that is being resized.
    """
    demand = {} if infeasible else dict(wanted)
    _raise_to(demand, _amounts(current["resources"].get("requests", {})))
    _raise_to(demand, _amounts(current.get("allocatedResources", {})))
    return demand


def _resize_is_infeasible(status: Json) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions", ())
    )


def is_pod_level(resource: str) -> bool:
    """Whether Kubernetes lets a pod ask for it as a whole, in `spec.resources`."""
    return resource in SCORED or resource.startswith("hugepages-")


def _apply_pod_level(demand: Amounts, resources: Json, status: Json) -> None:
    # A pod-level limit stands in only where no container requests that resource.
    limits = {name: limit for name, limit in resources.get("limits", {}).items() if name not in demand}
    stated = _amounts(limits | resources.get("requests", {}))
    held = _during_resize(stated, status, _resize_is_infeasible(status)) if "resources" in status else stated
    demand.update(_with_scored({name: held.get(name, 0) for name in stated if is_pod_level(name)}))


def _amounts(quantities: dict[str, str]) -> Amounts:
    return {name: amount_of(name, quantity) for name, quantity in quantities.items()}


def _with_scored(amounts: Amounts) -> Amounts:
    return amounts | {scored: amounts[name] for name, scored in SCORED.items() if name in amounts}


def _add(total: Amounts, more: Amounts) -> None:
    for name, amount in more.items():
        total[name] = min(total.get(name, 0) + amount, MAX_AMOUNT)


def _raise_to(peak: Amounts, other: Amounts) -> None:
    for name, amount in other.items():
        peak[name] = max(peak.get(name, 0), amount)
