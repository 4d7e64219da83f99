"""The chart's rebalancer on the real control plane, beside the chart's extender and scheduler."""

import contextlib
import json

import httpx
import pytest
import yaml

from tests.e2e.delivery.node import ProcessKubelet, ServiceProxy, bind, selected
from tests.e2e.delivery.support import Release
from tests.harness import builders as build
from tests.harness.api import Api, ApiError, path_of
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK

NAME = "kube-extender"
REBALANCER = "kube-extender-rebalancer"
NAMESPACE = "rebalancing"
EXAMPLE = yaml.safe_load((ROOT / "examples/rebalance/defragment.yaml").read_text())


def values(**rebalancer):
    rebalancer |= {"enabled": True, "policy": {"profiles": EXAMPLE["profiles"]}}
    return {"replicaCount": 1, "scheduler": {"replicaCount": 1}, "rebalancer": rebalancer}


class InstalledRebalancer:
    """Two GPU nodes that are each half full, and a pod that needs a whole one."""

    def __init__(self, plane, release, kubelet):
        self.plane, self.api, self.release, self.kubelet = plane, plane.api, release, kubelet
        self.api.create_all(
            [
                *(build.node("system"), build.gpu_node("a"), build.gpu_node("b")),
                build.deployment("half", 2, gpus=4, schedulerName=NAME),
            ]
        )
        kubelet.until(lambda: len(self.api.list("Pod", "default")) == 2, "the workload's pods")
        for pod, node in zip(self.api.list("Pod", "default"), "ab", strict=True):
            bind(self.api, pod, node)
        self.api.create(build.pod("whole", gpus=8, schedulerName=NAME))

    def until(self, condition, what):
        """Meanwhile, stand in for the default scheduler and for the kubelets of the GPU nodes."""

        def holds():
            for pod in self.api.list("Pod", NAMESPACE, fieldSelector="spec.nodeName="):
                bind(self.api, pod, "system")
            for pod in self.api.list("Pod", "default", fieldSelector="spec.nodeName!=,status.phase=Pending"):
                self.api.mark_ready(pod["metadata"]["name"])
            return condition()

        return self.kubelet.until(holds, what)

    def workload(self):
        return {
            pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in self.api.list("Pod", "default")
        }

    def running(self, prefix):
        return next((pod for name, pod in self.kubelet.pods.items() if name.startswith(prefix)), None)

    def run_cron_job(self):
        """Return what it printed."""
        cron_job = self.api.request("GET", f"/apis/batch/v1/namespaces/{NAMESPACE}/cronjobs/{REBALANCER}")
        metadata = {"name": "round", "namespace": NAMESPACE}
        self.api.create(cron_job["spec"]["jobTemplate"] | {"kind": "Job", "metadata": metadata})
        process = self.until(lambda: self.running("round"), "the Job's pod").process
        self.until(lambda: not process.running, "the round to end")
        assert process.stop() == 0, process.log.read_text()
        return process.log.read_text()

    def evict_as_rebalancer(self, name):
        token = self.api.token_for(REBALANCER, NAMESPACE)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        with contextlib.closing(Api(self.plane.url, self.plane.ca_file, token)) as api:
            api.request("POST", path_of("Pod", "default", name, "eviction"), json=eviction)


@pytest.fixture
def installed(helm, control_plane, api, controller_manager):
    with (
        Release(helm, control_plane, NAME, NAMESPACE) as release,
        ProcessKubelet(control_plane, NAMESPACE) as kubelet,
    ):
        installed = InstalledRebalancer(control_plane, release, kubelet)
        release.install(values())
        service = release.get("Service", NAME)
        with ServiceProxy(api, kubelet, NAME) as proxy:
            kubelet.extender_url = proxy.url
            installed.until(lambda: selected(api, service), "the extender to lead")
            yield installed


def outcomes_in(log):
    return [json.loads(line) for line in log.read_text().splitlines() if '"result"' in line]


def test_it_only_plans_until_apply_is_set_and_then_makes_a_steered_move(installed):
    before = installed.workload()

    plan = installed.run_cron_job()

    (chosen,) = (name for name in before if f"default/{name} " in plan and name != "whole")
    with pytest.raises(ApiError, match=r"cannot create resource .+pods/eviction"):
        installed.evict_as_rebalancer(chosen)
    assert installed.workload() == before

    installed.release.upgrade(values(kind="Deployment", apply=True))

    rebalancer = installed.until(lambda: installed.running(REBALANCER), "the Deployment's pod")
    (move,) = installed.until(lambda: outcomes_in(rebalancer.process.log), "a move to end")
    assert (move["result"], move["steered"], move["landedOn"]) == ("moved", True, move["to"]), move
    assert installed.workload()["whole"] == move["from"]
    installed.until(
        lambda: installed.api.list("Event", fieldSelector="reason=Rebalanced"), "the move's Event"
    )
    assert installed.release.get("Lease", REBALANCER)["spec"]["holderIdentity"]
    assert rebalancer.passes_all()
    target = installed.release.get("Service", REBALANCER)["spec"]["ports"][0]["targetPort"]
    metrics = httpx.get(f"http://{LOOPBACK}:{rebalancer.port(target)}/metrics", trust_env=False).text
    assert 'kube_extender_rebalance_moves_total{outcome="moved",plugin="DefragmentGPUs"} 1' in metrics
    assert 'kube_extender_rebalance_rounds_total{outcome="failed"} 0' in metrics
    assert installed.kubelet.refusals() == []
