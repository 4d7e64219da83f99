"""What a release is given while it is recorded. The tests read only the recording."""

from tests.harness import builders
from tests.harness.builders import HOSTNAME, ZONE, gpu_node, mounting, pod
from tests.harness.share_builders import shared_node, tenant

_SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "tier", "operator": "In", "values": ["front", "edge"]}],
}

# Every key, and no default where there is a choice, so that a key which is ignored shows.
POLICY = {
    "apiVersion": "kube-extender.io/v1",
    "kind": "Policy",
    "enforcement": "shadow",
    "recheckStockRules": True,
    "gpu": {
        "resources": ["example.com/gpu"],
        "draResources": ["example.com/dra-gpu"],
        "modelLabels": ["example.com/gpu-model"],
        "memoryLabels": ["example.com/gpu-memory-mib"],
        "memoryAnnotations": ["example.com/min-gpu-memory-mib"],
        "defaultPolicy": "spread",
    },
    "spread": [
        {
            "namespaces": ["shop"],
            "podSelector": _SELECTOR,
            "rules": [
                {
                    "topologyKey": ZONE,
                    "maxSkew": 2,
                    "maxPerDomain": 5,
                    "enoughDomains": 3,
                    "labelSelector": _SELECTOR,
                    "namespaceSelector": _SELECTOR,
                    "whenUnsatisfiable": "DoNotSchedule",
                    "relaxAfter": "5m",
                },
                {"topologyKey": "example.com/capacity", "ratio": {"spot": 70, "on-demand": 30}},
            ],
        }
    ],
    "scoring": {
        "strategy": "RequestedToCapacityRatio",
        "resources": [{"name": "example.com/gpu", "weight": 7}],
        "shape": [{"utilization": 10, "score": 2}, {"utilization": 90, "score": 8}],
    },
    "scheduler": {"percentageOfNodesToScore": 40},
    "plugins": ["team-nodes", "cheap-nodes"],
}

# Far ahead, so that the snapshot means the same whenever the tests run.
_EXPIRES = {"expires": "2100-01-02T03:04:05Z"}
_RESERVATION = {**_EXPIRES, "uid": "uid-waiting", "priority": 7, "requests": {"cpu": 1500, "memory": 2**30}}
_CARD = {"id": "shared-0", "memory": 4096, "cores": 25, "containers": 2}
_DEPARTURE = {**_EXPIRES, "namespace": "shop", "controller": "ReplicaSet/web"}
_MOVE = {"version": 1, "uid": "uid-leaving", "to": "gpu-2", "beneficiary": "uid-waiting"}

# The first record of each list sets every field, and the second only those that are required.
NODE_RECORDS = {
    "reservations": [{**_RESERVATION, "version": 1, "cards": [_CARD]}, {**_RESERVATION, "uid": "uid-other"}],
    "departures": [{**_DEPARTURE, **_MOVE, "acknowledged": True, "unreplaced": False}, _DEPARTURE],
    "unhelpful-moves": [{**_DEPARTURE, **_MOVE, "acknowledged": False, "unreplaced": True}, _DEPARTURE],
}


def fill_cluster(api, annotations):
    """GPUs so scattered that `train` fits nowhere, `urgent` preempts and the rebalancer has a move."""
    objects = [
        builders.priority_class("urgent", 1000),
        *(gpu_node(f"gpu-{number}", zone=f"zone-{number}") for number in (1, 2, 3)),
        shared_node("shared", annotations=annotations, taints=[{"key": "shared", "effect": "NoSchedule"}]),
        *(_replica(f"serve-{index}", f"gpu-{number}") for index, number in enumerate((1, 1, 2, 3))),
        tenant("tenant", "shared-0", 2048, cores=10),
        pod("train", gpus=8, schedulerName="kube-extender"),
        pod("urgent", gpus=8, priorityClassName="urgent"),
        pod("small", gpus=1, annotations={"kube-extender.io/min-gpu-memory": "40Gi"}),
        _constrained_pod(),
        builders.disruption_budget("web", {"app": "web"}, maxUnavailable=1),
        _object("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}),
        *_storage(),
    ]
    for each in objects:
        api.create(each)
    for each in objects:
        if each["kind"] == "Pod" and "nodeName" in each["spec"]:
            api.mark_ready(each["metadata"]["name"])


def _replica(name, node):
    built = pod(name, gpus=1, node=node, labels={"app": "serve"}, schedulerName="kube-extender")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "serve", "uid": "uid-serve"}
    built["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return built


def _constrained_pod():
    web = {"app": "web"}
    apart = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": web}}]
    return pod(
        "web",
        labels=web,
        nodeSelector={ZONE: "zone-1"},
        affinity=builders.preferred_nodes(ZONE, "zone-1")
        | {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
        topologySpreadConstraints=[builders.spread_constraint(web)],
        initContainers=[builders.container("sidecar") | {"restartPolicy": "Always"}],
        containers=[builders.container() | {"ports": [{"containerPort": 80, "hostPort": 8080}]}],
        volumes=mounting("data"),
    )


def _storage():
    size, common = {"storage": "1Gi"}, {"storageClassName": "zonal", "accessModes": ["ReadWriteOnce"]}
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["zone-1"]}]}
    volume = {
        "capacity": size,
        "csi": {"driver": "disks.example.com", "volumeHandle": "disk-1"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    }
    late = {"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    return [
        _object("storage.k8s.io/v1", "StorageClass", "zonal", **late),
        _object("v1", "PersistentVolume", "disk-1", spec=common | volume),
        _object("v1", "PersistentVolumeClaim", "data", spec=common | {"resources": {"requests": size}}),
    ]


def _object(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
