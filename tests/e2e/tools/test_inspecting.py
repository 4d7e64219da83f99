"""`snapshot`, `top --watch` and the kubectl plugin, against a real API server."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from extender.model.errors import InvalidInput
from tests.harness.builders import WEB, annotations, gpu_node, node, pod, spread_constraint
from tests.harness.extender import COMMAND
from tests.harness.in_process.cli import answer, invoke
from tests.harness.process import Process, clean_environment, free_port
from tests.harness.share_builders import with_cards, with_share

SECRET = "hunter2"
GROUP = {"kueue.x-k8s.io/pod-group-name": "job", "kueue.x-k8s.io/pod-group-total-count": "2"}


def with_secrets(obj):
    obj["metadata"].setdefault("annotations", {})["example.com/note"] = SECRET
    obj["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = SECRET
    for container in obj["spec"].get("containers", ()):
        container |= {"env": [{"name": "KEY", "value": SECRET}], "command": [SECRET], "args": [SECRET]}
        container["livenessProbe"] = {"exec": {"command": [SECRET]}}
    return obj


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster.json"])
def test_a_snapshot_decides_as_the_cluster_does_and_holds_no_secret(
    control_plane, api, tmp_path, monkeypatch, name
):
    waiting = [
        pod("large-card", gpus=1, **annotations(min_gpu_memory="80Gi")),
        pod("alias", gpus=1, annotations={"training.example.com/min-gpu-memory-mib": "20000"}),
        pod("spread", labels=WEB, topologySpreadConstraints=[spread_constraint(WEB)]),
        pod("gang", annotations=GROUP),
        pod("claim", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]),
        with_share(pod("share"), 6000),
        with_share(pod("choosy", annotations={"nvidia.com/nouse-gputype": "T4"}), 100),
    ]
    others = [
        gpu_node("h100", card="H100", zone="a"),
        with_cards(gpu_node("shared", card="T4", zone="b", gpus=10), 1),
        node("tainted", zone="b", taints=[{"key": "team", "effect": "NoSchedule"}]),
        pod("web", labels=WEB, node="h100", gpus=2),
        with_share(pod("holder", node="shared"), 12000, card=0),
    ]
    api.create_all([with_secrets(each) for each in waiting + others])
    live, out = ("--kubeconfig", control_plane.kubeconfig), tmp_path / name
    invoke("snapshot", *live, "--out", out)
    assert SECRET not in out.read_text()
    now = time.time()  # one score counts how long pods have run
    monkeypatch.setattr("extender.cluster.state.time", SimpleNamespace(time=lambda: now))
    for words in ["top"], ["schedule"], *(["explain", each["metadata"]["name"]] for each in waiting):
        assert answer(*words, "--shared-gpus", "--snapshot", out) == answer(*words, "--shared-gpus", *live)
    assert SECRET in invoke("snapshot", *live, "--keep-annotation", "example.com/note").stdout


def test_a_snapshot_keeps_finished_pods_for_the_rebalancer(control_plane, api):
    api.create_all([node("a"), pod("done", node="a")])
    api.patch("Pod", "done", {"status": {"phase": "Failed"}}, subresource="status")

    items = answer("snapshot", "--kubeconfig", control_plane.kubeconfig)["items"]

    assert [each["status"]["phase"] for each in items if each["kind"] == "Pod"] == ["Failed"]


def test_watch_prints_the_map_again_when_it_changes(control_plane, api, tmp_path):
    api.create(gpu_node("a"))
    log = tmp_path / "top.log"
    top = Process([*COMMAND, "top", "--watch", "--json", f"--kubeconfig={control_plane.kubeconfig}"], log)

    def free():
        lines = log.read_text().split("\n")[:-1]
        return [json.loads(line)["models"][0]["free"] for line in lines if line.startswith("{")]

    top.start()
    try:
        top.wait_until(lambda: free() == [8], "the first map")
        api.create(pod("p", gpus=3, node="a"))
        top.wait_until(lambda: free() == [8, 5], "the second map")
    finally:
        top.kill()


def test_watch_gives_up_on_a_cluster_that_it_never_reached(control_plane, monkeypatch):
    monkeypatch.setattr("logging.disable", lambda: None)
    nowhere = control_plane.write_kubeconfig(server=f"https://127.0.0.1:{free_port()}")
    with pytest.raises(InvalidInput, match="cannot list nodes"):
        invoke("top", "--watch", "--kubeconfig", nowhere)


def test_kubectl_runs_the_tools_with_its_own_kubeconfig(tools, control_plane, api, tmp_path):
    api.create_all([gpu_node("a"), pod("p", gpus=9)])
    (tmp_path / ".kube").mkdir()
    shutil.copy(control_plane.kubeconfig, tmp_path / ".kube" / "config")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    env = clean_environment() | {"HOME": str(tmp_path), "PATH": path}
    del env["KUBECONFIG"]

    def kubectl(*words):
        command = [tools.path("kubectl"), "extender", *words]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)

    assert "the node has 8 in all" in kubectl("explain", "default/p").stdout
    absent = kubectl("explain", "q")
    assert absent.returncode == 2
    assert absent.stderr.startswith("kubectl extender: there is no pod 'default/q'")
