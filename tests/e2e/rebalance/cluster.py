"""Lays out a cluster whose pods belong to real controllers, and reads what became of it."""

import contextlib
import json
import signal
from collections import Counter

from aiohttp import web

from tests.harness.api import path_of
from tests.harness.builders import deployment, gpu_node, node, pod
from tests.harness.control_plane import WORKLOAD_PREFIXES
from tests.harness.fault_proxy import FaultProxy
from tests.harness.waiting import wait_until

STEERED, STOCK = "kube-extender", "default-scheduler"
PACKER = "packer"  # a stock scheduler that fills the fullest node, which the rebalancer is not told
ARRIVALS, DEPARTURES, RESERVATIONS, UNHELPFUL = (
    f"kube-extender.io/{name}" for name in ("arrivals", "departures", "reservations", "unhelpful-moves")
)


def app(name, places, schedulerName=STEERED, **pod_options):  # noqa: N803
    """A Deployment, and how many of its pods each node starts with."""
    return deployment(name, sum(places.values()), schedulerName=schedulerName, **pod_options), places


def small_nodes(*names):
    """A pod of one CPU takes 10% of each."""
    return [node(name, cpu=10) for name in names]


@contextlib.contextmanager
def paused(process):
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)


class ClusterWithControllers:
    def __init__(self, api, kubelet):
        self.api = api
        self.kubelet = kubelet

    @staticmethod
    def clear(control_plane):
        def is_empty():
            control_plane.reset(
                ("daemonsets", *WORKLOAD_PREFIXES, "persistentvolumeclaims", "persistentvolumes")
            )
            return not any(map(control_plane.api.count, ("ReplicaSet", "Pod")))

        wait_until(is_empty, "the controllers to stop making pods")

    def given(self, nodes, *apps):
        """The nodes come last, so that no scheduler has a say in where the pods start."""
        for manifest, places in apps:
            self._deploy(manifest, list(Counter(places).elements()))
        for each in nodes:
            self.api.create(each)
        self.wait_all_ready()

    def given_fragmented_gpus(self, **pod_options):
        """Four 8-GPU nodes with two 1-GPU pods each, and the 8-GPU pod `train`, which fits none."""
        names = [f"gpu-{number}" for number in range(1, 5)]
        self.given(map(gpu_node, names), app("serve", dict.fromkeys(names, 2), gpus=1, **pod_options))
        self.api.create(pod("train", gpus=8, schedulerName=STEERED))
        self.api.wait_refused("train", "Insufficient nvidia.com/gpu")

    def protect(self, budget, allowed):
        name = self.api.create(budget)["metadata"]["name"]

        def is_counted():
            status = self.api.get("PodDisruptionBudget", name)["status"]
            return status["currentHealthy"] and status["disruptionsAllowed"] == allowed

        wait_until(is_counted, f"the budget {name} to allow {allowed}")

    def pods(self, name):
        """Those of one app that are not being deleted."""
        pods = self.api.list("Pod", labelSelector=f"app={name}")
        return [each for each in pods if "deletionTimestamp" not in each["metadata"]]

    def spread(self, name):
        return Counter(each["spec"].get("nodeName") for each in self.pods(name))

    def evicted(self):
        """By name, in order. A pod of our own shows that the kubelet's watch has caught up."""
        marker = pod("", node="nowhere")
        marker["metadata"]["generateName"] = "marker-"
        name = self.api.create(marker)["metadata"]["name"]
        self.api.delete("Pod", name)
        wait_until(lambda: ("gone", name) in self.kubelet.history, "the kubelet to catch up")
        return [each for each in self.kubelet.pods_that_were("stopping") if not each.startswith("marker-")]

    def wait_all_ready(self):
        def are_ready():
            wanted = sum(each["spec"]["replicas"] for each in self.api.list("Deployment"))
            pods = [
                each
                for each in self.api.list("Pod")
                if "pod-template-hash" in each["metadata"].get("labels", {})
            ]
            living = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
            return [each["status"]["phase"] for each in living] == ["Running"] * wanted

        wait_until(are_ready, lambda: f"every replica to run: {self.api.placements()}")

    def node_records(self):
        """The records that we keep on nodes, by node and annotation."""
        return {
            (each["metadata"]["name"], key): json.loads(text)
            for each in self.api.list("Node")
            for key, text in each["metadata"].get("annotations", {}).items()
            if key.startswith("kube-extender.io/")
        }

    def expire_records(self):
        for (name, key), records in self.node_records().items():
            expired = json.dumps([record | {"expires": "2020-01-01T00:00:00Z"} for record in records])
            self.api.patch("Node", name, {"metadata": {"annotations": {key: expired}}})

    def events(self, reason):
        """Messages by pod name."""
        events = self.api.list("Event", fieldSelector=f"reason={reason}")
        return {each["involvedObject"]["name"]: each["message"] for each in events}

    def _deploy(self, manifest, nodes):
        name = self.api.create(manifest)["metadata"]["name"]
        wait_until(lambda: len(self.pods(name)) == len(nodes), f"the pods of {name}")
        for each, target in zip(self.pods(name), nodes, strict=True):
            binding = {"metadata": {"name": each["metadata"]["name"]}, "target": {"name": target}}
            self.api.request(
                "POST", path_of("Pod", "default", each["metadata"]["name"], "binding"), json=binding
            )


class ScriptedProxy(FaultProxy):
    """Answers some requests itself: `replies` has a status and a body by method and path."""

    def __init__(self, control_plane):
        super().__init__(control_plane)
        self.replies = {}

    async def handle(self, request):
        if reply := self.replies.get((request.method, request.path)):
            return web.json_response(reply[1], status=reply[0])
        return await super().handle(request)
