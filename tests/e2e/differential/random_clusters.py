"""A random cluster, and the pending pods that probe it."""

from typing import NamedTuple

from tests.e2e.differential import random_pods
from tests.e2e.differential.dice import Dice
from tests.e2e.differential.random_pods import FPGA, HUGE_PAGES, NAMESPACES, NODE_LABELS, POD_LABELS, PodMaker
from tests.e2e.differential.random_storage import DRIVER_ZONES, OLD_REGION, OLD_ZONE, REGION, StorageMaker
from tests.harness import builders
from tests.harness.builders import GPU, ZONE

STRATEGIES = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
PROBES = 60

_DEMANDS = {"devices": 0.2, "init_containers": 0.25, "overhead": 0.15, "pod_level_resources": 0.06}
_RESIDENT = _DEMANDS | {
    "init_containers": 0.1,
    "host_ports": 0.3,
    "required_company": 0.1,
    "own_group": 0.06,
    "required_distance": 0.06,
    "preferred_company": 0.1,
    "preferred_distance": 0.1,
}
_FILTER_PROBE = (
    {"large": 0.2}
    | _DEMANDS
    | {
        "host_ports": 0.25,
        "tolerations": 0.5,
        "node_selector": 0.05,
        "required_nodes": 0.35,
        "hard_spread": 0.3,
        "spread_over_some_nodes": 0.15,
        "soft_spread": 0.05,
        "required_company": 0.12,
        "own_group": 0.07,
        "required_distance": 0.15,
        "preferred_distance": 0.05,
    }
)
_SCORE_PROBE = _DEMANDS | {
    "init_containers": 0.12,
    "tolerations": 0.5,
    "required_nodes": 0.15,
    "preferred_nodes": 0.5,
    "hard_spread": 0.05,
    "soft_spread": 0.4,
    "own_group": 0.04,
    "preferred_company": 0.25,
    "preferred_distance": 0.25,
}


class RandomCluster(NamedTuple):
    objects: list
    probes: list
    statuses: list  # (object, its status), for what cannot be created with one
    terminating: list
    scoring: dict  # by scheduler name


def for_filters(seed):
    dice = Dice(f"filters {seed}")
    nodes = [_node(dice, f"node-{n}", size=1) for n in range(dice.randint(6, 14))]
    names = [node["metadata"]["name"] for node in nodes]
    pods = PodMaker(dice, names)
    storage = StorageMaker(dice, names, pods.node_term)
    residents = _residents(dice, pods, names)
    probes = [pods.pod(f"probe-{n}", _FILTER_PROBE) for n in range(PROBES)]
    for pod in (*residents, *probes):
        if dice.chance(0.35):
            storage.mount(pod)
    objects = [*nodes, *residents, *storage.objects]
    statuses, terminating = _fates(dice, residents)
    return RandomCluster(objects, probes, statuses + storage.statuses, terminating, {"default-scheduler": {}})


def for_scores(seed):
    dice = Dice(f"scores {seed}")
    nodes = [_node(dice, f"node-{n}", size=3) for n in range(dice.randint(6, 14))]
    names = [node["metadata"]["name"] for node in nodes]
    pods = PodMaker(dice, names)
    residents = _residents(dice, pods, names)
    probes = [pods.pod(f"probe-{n}", _SCORE_PROBE) for n in range(PROBES)]
    scoring = {strategy.lower(): _scoring(dice, strategy) for strategy in STRATEGIES}
    for probe in probes:
        probe["spec"]["schedulerName"] = dice.choice(list(scoring))
    owners = {}
    for pod in (*residents, *probes):
        if dice.chance(0.5):
            owner = _adopt(pod, dice.choice(("ReplicaSet", "ReplicaSet", "StatefulSet")))
            owners[owner["metadata"]["name"]] = owner
    services = [_service(dice, f"service-{n}") for n in range(4)]
    return RandomCluster(
        [*nodes, *residents, *owners.values(), *services], probes, *_fates(dice, residents), scoring
    )


def _node(dice, name, size):
    labels = dice.part_of({key: dice.choice(values) for key, values in NODE_LABELS.items()}, 0.88)
    zone = labels.get(ZONE, NODE_LABELS[ZONE][0])
    labels |= dice.part_of({OLD_ZONE: zone, OLD_REGION: "north"}, 0.3)
    labels |= dice.part_of(dict.fromkeys(DRIVER_ZONES, zone) | {REGION: "north"}, 0.85)
    devices = {FPGA: dice.randint(0, 4), GPU: 4, HUGE_PAGES: "1Gi", "ephemeral-storage": f"{16 * size}Gi"}
    taints = [
        {"key": key, "value": dice.choice(random_pods.TAINT_VALUES), "effect": effect}
        for key in random_pods.TAINT_KEYS
        for effect in random_pods.EFFECTS
        if dice.chance(0.2 if effect == "PreferNoSchedule" else 0.035)
    ]
    node = builders.node(
        name,
        cpu=f"{dice.choice((3900, 6000, 8000, 16000)) * size}m",
        memory=f"{dice.choice((8, 12, 15, 32)) * size}Gi",
        labels=labels,
        resources=dice.part_of(devices, 0.75) | dice.part_of({"pods": dice.randint(2, 4) * size}, 0.2),
        taints=taints,
        unschedulable=dice.chance(0.07),
    )
    node["status"]["images"] = [
        {
            "names": [image if ":" in image.rpartition("/")[2] else f"{image}:latest"],
            "sizeBytes": size * 10**6,
        }
        for image, size in zip(random_pods.IMAGES, (310, 777, 1900, 6000, 120, 9), strict=True)
        if dice.chance(0.4)
    ]
    return node


def _residents(dice, pods, node_names):
    residents = [pods.pod(f"resident-{n}", _RESIDENT) for n in range(dice.randint(2, 4) * len(node_names))]
    for pod in residents:
        pod["spec"]["nodeName"] = dice.choice(node_names) if dice.chance(0.97) else "departed"
    return residents


def _fates(dice, residents):
    statuses, terminating = [], []
    for pod in residents:
        if dice.chance(0.04):
            statuses.append((pod, {"phase": dice.choice(("Succeeded", "Failed"))}))
        elif dice.chance(0.08):
            terminating.append(pod)
        elif dice.chance(0.1):
            statuses.append((pod, _resizing(dice, pod["spec"]["containers"][0])))
    return statuses, terminating


def _resizing(dice, container):
    """The status of a pod whose container does not yet have what its spec asks for."""

    def amounts():
        return {"cpu": f"{dice.randint(1, 30) * 100}m", "memory": f"{dice.randint(1, 40) * 128}Mi"}

    running = {"name": container["name"], "image": container["image"], "resources": {"requests": amounts()}}
    running["allocatedResources"] = dice.choice((running["resources"]["requests"], amounts()))
    pending = {
        "type": "PodResizePending",
        "status": "True",
        "reason": dice.choice(("Deferred", "Infeasible")),
    }
    return {"containerStatuses": [running], "conditions": dice.some([pending], 0, 1)}


def _scoring(dice, strategy):
    names = dice.some(("cpu", "memory", "ephemeral-storage", FPGA), 2, 4)
    resources = [{"name": name, "weight": dice.randint(1, 5)} for name in names]
    scoring = {"strategy": strategy} | dice.part_of({"resources": resources}, 0.6)
    if strategy == "RequestedToCapacityRatio":
        steps = sorted(dice.some(range(0, 101, 5), 2, 4))
        heights = dice.sample(range(11), len(steps))
        scoring["shape"] = [{"utilization": u, "score": s} for u, s in zip(steps, heights, strict=True)]
    return scoring


def _adopt(pod, kind):
    """Return the pod's new controller. As under a Deployment, no other's pods match its selector."""
    metadata = pod["metadata"]
    name = f"{kind.lower()}-{metadata['namespace']}-{metadata['labels'].get('rev', '0')}"
    labels = {"set": name}
    metadata["labels"] |= labels
    metadata["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    ]
    return builders.deployment(name, 0, namespace=metadata["namespace"], labels=labels) | {"kind": kind}


def _service(dice, name):
    selector = {key: dice.choice(POD_LABELS[key]) for key in dice.some(list(POD_LABELS), 0, 2)}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": dice.choice(("red", *NAMESPACES))},
        "spec": {"clusterIP": "None", "selector": selector},
    }
