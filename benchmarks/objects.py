"""Nodes and pods as fat as real ones: managed fields, environment, volumes, images and status."""

import hashlib
import uuid

from tests.harness import builders

PODS_PER_NODE = 30
REPLICAS = 20
NAMESPACES = 50
_TIME = "2026-01-02T03:04:05Z"


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _uid(*parts):
    return str(uuid.UUID(_digest(*parts)[:32]))


def _managed(manager, fields):
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": _TIME}
    return entry | {"fieldsType": "FieldsV1", "fieldsV1": fields}


def _owned(value):
    """The fieldsV1 form of an object, near enough."""
    if isinstance(value, dict):
        return {f"f:{key}": _owned(item) for key, item in value.items()}
    if isinstance(value, list):
        named = [item for item in value if isinstance(item, dict) and "name" in item]
        return {f'k:{{"name":"{item["name"]}"}}': _owned(item) for item in named}
    return {}


def node_name(index):
    return f"ip-10-{index // 250}-{index % 250}-17.compute.internal"


def plain_node(index):
    card = ("A100", "H100", "A10")[index % 3]
    return builders.gpu_node(
        node_name(index), card=card, cpu=96, memory="768Gi", zone=f"zone-{index // 3 % 3}"
    )


def fat_node(index):
    node = plain_node(index)
    node["metadata"]["labels"] |= {f"feature.node.kubernetes.io/cpu-cpuid.F{n}": "true" for n in range(60)}
    node["metadata"]["uid"] = _uid("node", index)
    node["status"]["images"] = [
        {
            "names": [f"example.com/image-{n}@sha256:{_digest(n)}", f"example.com/image-{n}:v1"],
            "sizeBytes": 10**8,
        }
        for n in range(50)
    ]
    node["metadata"]["managedFields"] = [_managed("kubelet", _owned({"metadata": node["metadata"]}))]
    return node


def fat_pod(index, *, node=None, gpus=0, app=None, namespace=None, **spec):
    """One pod in five belongs to an indexed Job, whose pods have labels of their own."""
    group = index // REPLICAS
    app = app or f"app-{group}"
    labels = {
        "app": app,
        "app.kubernetes.io/name": app,
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/version": f"1.{group % 9}.0",
        "pod-template-hash": _digest(app)[:10],
        "team": f"team-{group % NAMESPACES}",
    }
    if group % 5 == 0:
        labels |= {
            "batch.kubernetes.io/job-name": app,
            "batch.kubernetes.io/job-completion-index": str(index),
        }
    pod = builders.pod(
        f"{app}-{index}",
        gpus=gpus,
        cpu="500m",
        memory="1Gi",
        node=node,
        namespace=namespace or f"team-{group % NAMESPACES}",
        labels=labels,
        annotations={"prometheus.io/scrape": "true", "checksum/config": _digest("config", app)},
        tolerations=[
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
        volumes=[{"name": "config", "configMap": {"name": app}}, {"name": "scratch", "emptyDir": {}}],
        priority=0,
        **spec,
    )
    pod["spec"]["containers"].append(builders.container("proxy"))
    pod["spec"]["containers"][0] |= {
        "image": f"example.com/{app}@sha256:{_digest(app)}",
        "env": [{"name": f"SETTING_{n}", "value": _digest(app, n)[:40]} for n in range(20)],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("config", "scratch")],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": _uid(app), "controller": True}
    pod["metadata"] |= {"uid": _uid(app, index), "creationTimestamp": _TIME, "ownerReferences": [owner]}
    pod["metadata"]["managedFields"] = [_managed("kube-controller-manager", _owned(pod))]
    pod["status"] = _running_status(pod) if node else {"phase": "Pending"}
    return pod


def _running_status(pod):
    return {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": _TIME}
            for kind in (
                "PodReadyToStartContainers",
                "Initialized",
                "Ready",
                "ContainersReady",
                "PodScheduled",
            )
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": container["image"],
                "containerID": f"containerd://{_digest(pod['metadata']['uid'], container['name'])}",
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": _TIME}},
            }
            for container in pod["spec"]["containers"]
        ],
    }


def running_pods(nodes):
    """Thirty to a node, two of them with a GPU."""
    for index in range(nodes * PODS_PER_NODE):
        yield fat_pod(index, node=node_name(index % nodes), gpus=int(index // nodes % 15 == 0))
