"""Machines and pod types as the Nodes and Pods that a cluster would hold."""

import json
from collections.abc import Collection

from extender.model.parsing.documents import Json
from extender.model.well_known_labels import HOSTNAME
from extender.simulate.workload import CARD, Machine, PodType

GPU = "nvidia.com/gpu"
MODEL_LABEL = "nvidia.com/gpu.product"
_MEMORY_LABEL = "nvidia.com/gpu.memory"
_PODS_PER_CARD = 100  # high, so that a card runs out of memory first
_NO_POD_LIMIT = 1_000_000  # the traces have no limit on a node's pods


def node_object(machine: Machine, shared: bool) -> Json:
    """A shared node is one that runs HAMi's plugin. Its cards have 1000 MiB, so a MiB is a thousandth."""
    room = _amounts(machine.cpu_milli, machine.memory_mib) | {"pods": str(_NO_POD_LIMIT)}
    labels = {HOSTNAME: machine.name, MODEL_LABEL: machine.model}
    if machine.card_memory_mib:
        labels[_MEMORY_LABEL] = str(machine.card_memory_mib)
    metadata: Json = {"name": machine.name, "labels": labels}
    if machine.cards:
        room[GPU] = str(machine.cards * (_PODS_PER_CARD if shared else 1))
    if machine.cards and shared:
        card = {
            "count": _PODS_PER_CARD,
            "devmem": CARD,
            "devcore": 100,
            "type": machine.model,
            "health": True,
        }
        cards = [{"id": f"GPU-{index}", "index": index, **card} for index in range(machine.cards)]
        metadata["annotations"] = {"hami.io/node-nvidia-register": json.dumps(cards)}
    status = {"capacity": room, "allocatable": room}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def pod_object(name: str, pod_type: PodType, shared_models: Collection[str] = ()) -> Json:
    """`shared_models` are the models of the cluster, if its nodes are shared."""
    cards = {GPU: str(pod_type.cards)} if pod_type.cards else {}
    if pod_type.is_share:
        cards["nvidia.com/gpumem"] = str(pod_type.per_card)
    resources = {"requests": _amounts(pod_type.cpu_milli, pod_type.memory_mib) | cards, "limits": cards}
    metadata: Json = {"name": name, "namespace": "default"}
    spec: Json = {"containers": [{"name": "main", "image": "pause", "resources": resources}]}
    if pod_type.cards and pod_type.models and _substrings_are_exact(pod_type.models, shared_models):
        metadata["annotations"] = {"nvidia.com/use-gputype": ",".join(pod_type.models)}
    elif pod_type.models:
        term = {"matchExpressions": [{"key": MODEL_LABEL, "operator": "In", "values": list(pod_type.models)}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _substrings_are_exact(wanted: tuple[str, ...], models: Collection[str]) -> bool:
    """HAMi's selector matches substrings, so A10 would let a pod onto an A100."""
    others = [model.upper() for model in models if model not in wanted]
    return bool(models) and not any(name.upper() in other for name in wanted for other in others)


def _amounts(cpu_milli: int, memory_mib: int) -> dict[str, str]:
    return {"cpu": f"{cpu_milli}m", "memory": f"{memory_mib}Mi"}
