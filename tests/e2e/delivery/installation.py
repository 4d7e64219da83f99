"""The chart on the real control plane, with its pods run as processes and stand-ins for its Services."""

import contextlib
from dataclasses import dataclass

from tests.e2e.delivery.node import ProcessKubelet, ServiceProxy, selected
from tests.e2e.delivery.support import Release
from tests.harness import builders as build
from tests.harness.control_plane import ControlPlane

SMALL_CARD_REFUSED = {"kube-extender.io/min-gpu-memory": "40Gi"}


@dataclass
class Installation:
    plane: ControlPlane
    name: str
    kubelet: ProcessKubelet
    webhook: ServiceProxy  # the chart's webhook.port must be its port
    release: Release | None = None

    @property
    def api(self):
        return self.plane.api

    def as_release(self, helm, name):
        self.release = Release(helm, self.plane, name, self.kubelet.namespace)
        return self.release

    def get(self, kind, suffix=""):
        return self.api.get(kind, self.name + suffix, self.kubelet.namespace)

    def replicas(self):
        return set(selected(self.api, self.get("Service", "-metrics")))

    def leaders(self):
        return selected(self.api, self.get("Service"))

    def rolled_out(self, suffix):
        deployment = self.get("Deployment", suffix)
        counts = {deployment["status"].get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        current = deployment["status"].get("observedGeneration") == deployment["metadata"]["generation"]
        return current and counts == {deployment["spec"]["replicas"] or None}

    def settle(self):
        def settled():
            wanted = self.get("Deployment")["spec"]["replicas"]
            deployments = self.rolled_out("") and self.rolled_out("-scheduler")
            return deployments and (len(self.replicas()), len(self.leaders())) == (wanted, min(wanted, 1))

        self.kubelet.until(settled, "both Deployments to be ready, with one leader")

    def submit(self, name, scheduler="kube-extender"):
        """A pod that the stock scheduler would put on the roomier node with the small cards."""
        self.api.create(
            build.pod(name, gpus=1, cpu=1, annotations=SMALL_CARD_REFUSED, schedulerName=scheduler)
        )

    def node_of(self, name, namespace="default"):
        return self.kubelet.until(
            lambda: self.api.get("Pod", name, namespace)["spec"].get("nodeName"),
            lambda: f"{name} to be bound: {self.api.refusal(name, namespace)}",
        )


@contextlib.contextmanager
def running_chart(plane, nodes, name, namespace):
    """Everything but the release itself, which the caller installs."""
    plane.api.create_all(nodes)
    stock = [plane.start_controller_manager(), plane.start_scheduler()]
    try:
        with (
            ProcessKubelet(plane, namespace) as kubelet,
            ServiceProxy(plane.api, kubelet, name) as verbs,
            ServiceProxy(plane.api, kubelet, f"{name}-webhook") as webhook,
        ):
            kubelet.extender_url = verbs.url
            yield Installation(plane, name, kubelet, webhook)
    finally:
        for process in stock:
            process.kill()
        plane.reset()
