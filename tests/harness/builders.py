"""Kubernetes objects as plain dicts, for tests with or without a real API server.

Extra keyword arguments go into the object's `spec` under their API names: `pod("a", nodeSelector={...})`.
"""

import json

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NO_SCHEDULE = [{"key": "dedicated", "effect": "NoSchedule"}]  # a node's `taints`
LWS = "leaderworkerset.sigs.k8s.io"
WEB = {"app": "web"}
BUILT_IN = "kube-extender-built-in"  # the name under which tests run the built-in scheduler

# short name: (product label, MiB per card, compute capability)
CARDS = {
    "T4": ("Tesla-T4", 15360, (7, 5)),
    "A10": ("NVIDIA-A10", 24576, (8, 6)),
    "A100": ("NVIDIA-A100-SXM4-80GB", 81920, (8, 0)),
    "H100": ("NVIDIA-H100-80GB-HBM3", 81559, (9, 0)),
}


# Whole objects.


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


def tainted_node(name, key="retiring", value="", effect="NoSchedule", **options):
    return node(name, taints=[{"key": key, "value": value, "effect": effect}], **options)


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


def built_in_pod(name, priority=None, **options):
    """A pod for the built-in scheduler. A priority of 50 stands for the PriorityClass `priority-50`."""
    ranked = {"priorityClassName": f"priority-{priority}"} if priority else {}
    return pod(name, schedulerName=BUILT_IN, **ranked, **options)


def gang_member(group, index, size, **options):
    """The pod GROUP-INDEX of a gang, for the built-in scheduler."""
    return built_in_pod(f"{group}-{index}", **in_gang(group, size), **options)


def gang(job, size, nodes=None, *, gpus=8, annotations=None, **options):
    """The pods JOB-0, JOB-1 and so on of a Job that states its size: waiting, or one on each of `nodes`."""
    marks = {"kube-extender.io/gang-size": str(size), **(annotations or {})}
    return [
        pod(f"{job}-{n}", gpus=gpus, node=on, labels={"job-name": job}, annotations=marks, **options)
        for n, on in enumerate([None] * size if nodes is None else nodes)
    ]


def gpu_nodes(names, **options):
    return [gpu_node(name, **options) for name in names]


def filling(names, gpus=1, **options):
    """The pods NODE0, NODE1 and so on, which take all 8 GPUs of each of these nodes."""
    return [pod(f"{name}{n}", gpus=gpus, node=name, **options) for name in names for n in range(8 // gpus)]


def replicas(app, nodes, kind="ReplicaSet", **options):
    """The pods APP-0, APP-1 and so on of one controller, one for each entry of `nodes`."""
    return [replica_of(pod(f"{app}-{n}", node=on, **options), app, kind) for n, on in enumerate(nodes)]


def deployment(name, count, *, namespace="default", labels=None, **pod_options):
    labels = labels or {"app": name}
    template = pod(name, labels=labels, **pod_options)
    metadata = {key: template["metadata"][key] for key in ("labels", "annotations")}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": count,
            "selector": {"matchLabels": labels},
            "template": {"metadata": metadata, "spec": template["spec"]},
        },
    }


def disruption_budget(name, labels, allowed=None, *, status=None, namespace="default", **spec):
    """`allowed` and `status` stand for what the disruption controller would report."""
    built = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, **spec},
    }
    if allowed is not None:
        built["status"] = {"disruptionsAllowed": allowed} | (status or {})
    return built


def app_budget(app, allowed):
    """A budget over the pods with the label `app`, which now allows so many evictions."""
    return disruption_budget(app, {"app": app}, allowed)


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def account(name, rule, namespace="default"):
    """A ServiceAccount with one rule, in all namespaces."""
    own, shared = {"name": name, "namespace": namespace}, {"name": f"{namespace}-{name}"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", **shared}
    subjects = [{"kind": "ServiceAccount", **own}]
    return [
        {"kind": "ServiceAccount", "metadata": own},
        {"kind": "ClusterRole", "metadata": shared, "rules": [rule]},
        {"kind": "ClusterRoleBinding", "metadata": shared, "roleRef": role, "subjects": subjects},
    ]


def priority_class(name, value):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def runtime_class(name, **fields):
    return {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": name},
        "handler": name,
    } | fields


def limit_range(namespace, **bounds):
    metadata, spec = {"name": "bounds", "namespace": namespace}, {"limits": [{"type": "Container", **bounds}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}


# Parts of a pod's spec.


def container(name="main", *, gpus=0, cpu="100m", memory="128Mi"):
    cards = {GPU: gpus} if gpus else {}
    requests = _quantities({"cpu": cpu, "memory": memory, **cards})
    return {"name": name, "image": "pause", "resources": {"requests": requests, "limits": _quantities(cards)}}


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
    return {"nodeAffinity": {PREFERRED: preferred}}


def required_nodes(*terms):
    """A pod's `affinity` that requires a node to match one of the terms."""
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def anti_affinity(labels=None, key=HOSTNAME, **fields):
    """A pod's `affinity` that keeps it out of any domain that holds a pod with these labels."""
    selector = {} if labels is None else {"labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, **selector, **fields}]}}


def mounting(claim):
    """A pod's `volumes`."""
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


# Options to unpack into `pod` or `deployment`.


def annotations(**values):
    """Pod options that set our annotations: `pod("a", **annotations(gpu_models="H100"))`."""
    return {"annotations": {f"kube-extender.io/{k.replace('_', '-')}": v for k, v in values.items()}}


def capped(labels, limit):
    """Options for a pod that has these labels and allows `limit` such pods on its node."""
    rule = {"topologyKey": HOSTNAME, "maxPerDomain": limit, "labelSelector": {"matchLabels": labels}}
    return {"labels": labels, **annotations(spread=json.dumps(rule))}


def in_gang(group, size):
    """Options for a member of a pod group, marked as Kueue marks it."""
    return {
        "labels": {"kueue.x-k8s.io/pod-group-name": group},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(size)},
    }


# Changed copies of an object.


def with_metadata(raw, **fields):
    return raw | {"metadata": raw["metadata"] | fields}


def with_uid(raw):
    """An object's UID is its name unless it has one."""
    return raw | {"metadata": {"uid": raw["metadata"]["name"], **raw["metadata"]}}


def as_stored(raw):
    """A pod as the watch shows it once it has been created."""
    return with_metadata(raw, resourceVersion="1") | {"status": {}}


def terminating(raw):
    return with_metadata(raw, deletionTimestamp="2026-01-01T00:00:00Z")


def owned(raw, owner, kind="ReplicaSet"):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": True}
    return with_metadata(raw, ownerReferences=[reference])


def replica_of(raw, app, kind="ReplicaSet"):
    """The pod with a controller and an `app` label of the same name."""
    return owned(with_metadata(raw, labels=raw["metadata"]["labels"] | {"app": app}), app, kind)


def _quantities(amounts):
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}
