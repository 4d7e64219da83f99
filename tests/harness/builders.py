"""Kubernetes objects as plain dicts that the real API server accepts.

Extra keyword arguments go into the object's `spec` under their API names: `pod("a", nodeSelector={...})`.
"""

import json

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

# short name: (product label, MiB per card, compute capability)
CARDS = {
    "T4": ("Tesla-T4", 15360, (7, 5)),
    "A10": ("NVIDIA-A10", 24576, (8, 6)),
    "A100": ("NVIDIA-A100-SXM4-80GB", 81920, (8, 0)),
    "H100": ("NVIDIA-H100-80GB-HBM3", 81559, (9, 0)),
}


def node(name, *, cpu=32, memory="128Gi", zone=None, labels=None, resources=None, **spec):
    room = _quantities({"cpu": cpu, "memory": memory, "pods": 110, **(resources or {})})
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {
            "capacity": room,
            "allocatable": dict(room),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def gpu_node(name, *, gpus=8, card="A100", labels=None, **options):
    """A node labelled as NVIDIA's feature discovery labels it."""
    product, mebibytes, (major, minor) = CARDS[card]
    discovered = {
        "nvidia.com/gpu.product": product,
        "nvidia.com/gpu.memory": str(mebibytes),
        "nvidia.com/gpu.count": str(gpus),
        "nvidia.com/gpu.compute.major": str(major),
        "nvidia.com/gpu.compute.minor": str(minor),
    }
    return node(name, labels=discovered | (labels or {}), resources={GPU: gpus}, **options)


def container(name="main", *, gpus=0, cpu="100m", memory="128Mi"):
    cards = {GPU: gpus} if gpus else {}
    requests = _quantities({"cpu": cpu, "memory": memory, **cards})
    return {"name": name, "image": "pause", "resources": {"requests": requests, "limits": _quantities(cards)}}


def pod(
    name,
    *,
    gpus=0,
    cpu="100m",
    memory="128Mi",
    node=None,
    namespace="default",
    labels=None,
    annotations=None,
    **spec,
):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {
            "containers": [container(gpus=gpus, cpu=cpu, memory=memory)],
            # No kubelet is there to confirm a graceful deletion.
            "terminationGracePeriodSeconds": 0,
            **({"nodeName": node} if node else {}),
            **spec,
        },
    }


def deployment(name, replicas, *, namespace="default", labels=None, **pod_options):
    labels = labels or {"app": name}
    template = pod(name, labels=labels, **pod_options)
    metadata = {key: template["metadata"][key] for key in ("labels", "annotations")}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": metadata, "spec": template["spec"]},
        },
    }


def disruption_budget(name, labels, *, namespace="default", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, **spec},
    }


def priority_class(name, value):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def spread_constraint(labels, *, key=ZONE, max_skew=1, hard=True, **fields):
    return {
        "topologyKey": key,
        "maxSkew": max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
        **fields,
    }


def preferred_nodes(key, *values, weight=100):
    """A pod's `affinity` that prefers nodes whose label has one of the values."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    preferred = [{"weight": weight, "preference": term}]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


def annotations(**values):
    """Pod options that set our annotations: `pod("a", **annotations(gpu_models="H100"))`."""
    return {"annotations": {f"kube-extender.io/{k.replace('_', '-')}": v for k, v in values.items()}}


def capped(labels, limit):
    """Options for a pod that has these labels and allows `limit` such pods on its node."""
    rule = {"topologyKey": HOSTNAME, "maxPerDomain": limit, "labelSelector": {"matchLabels": labels}}
    return {"labels": labels, **annotations(spread=json.dumps(rule))}


def terminating(pod):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}}


def with_uid(raw):
    """An object's UID is its name unless it has one."""
    return raw | {"metadata": {"uid": raw["metadata"]["name"], **raw["metadata"]}}


def _quantities(amounts):
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}
