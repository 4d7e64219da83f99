"""The commands of docs/first-hour.md, as they are written, on a control plane of their own."""

import os
import sys
from pathlib import Path

from tests.e2e.delivery.installation import running_chart
from tests.harness import builders as build
from tests.harness.control_plane import ControlPlane
from tests.harness.pages import blocks_of, checkout_in
from tests.harness.process import Process

# test_package.py installs the package, and test_image.py builds the image with buildah.
RUN_ELSEWHERE = ("pip install", "docker build")
# The one change: the webhook's port is that of the stand-in for its Service.
HELM = """#!/bin/sh
case $1 in install|upgrade) set -- "$@" --set webhook.port={port};; esac
exec {helm} "$@"
"""


class Terminal:
    def __init__(self, installation, directory):
        self._installation, self._directory, plane = installation, directory, installation.plane
        (shims := directory / "bin").mkdir()
        (shims / "helm").write_text(
            HELM.format(port=installation.webhook.port, helm=plane.tools.path("helm"))
        )
        (shims / "helm").chmod(0o755)
        folders = (
            shims,
            Path(sys.executable).parent,
            Path(plane.tools.path("kubectl")).parent,
            os.environ["PATH"],
        )
        self._env = {
            "PATH": os.pathsep.join(map(str, folders)),
            "KUBECONFIG": str(plane.kubeconfig),
            "HOME": str(directory),
        }

    def run(self, block):
        """The chart's pods are tended meanwhile, since `rollout status` waits for them."""
        log = self._installation.plane.new_path("guide", ".log")
        shell = Process(["bash", "-exc", f"cd {self._directory}\n{block}"], log, self._env).start()
        try:
            self._installation.kubelet.until(lambda: not shell.running, lambda: log.read_text())
        finally:
            status = shell.stop()
        assert status == 0, log.read_text()
        return log.read_text()


def test_the_guide_leads_from_a_first_look_to_every_pod_and_back(tools, tmp_path):
    (logs := tmp_path / "plane").mkdir()
    nodes = [*build.gpu_nodes("ab"), build.pod("earlier", gpus=1, node="a")]
    with (
        ControlPlane(tools, logs) as plane,
        running_chart(plane, nodes, "kube-extender", "kube-extender") as installation,
    ):
        terminal, api = Terminal(installation, checkout_in(tmp_path, "charts", "examples")), plane.api
        printed = {}

        def new_pod(name):
            return api.create(build.pod(name, gpus=1))["spec"]["schedulerName"]

        for block in blocks_of("docs/first-hour.md", "sh"):
            if block.startswith(RUN_ELSEWHERE):
                continue
            printed[block] = terminal.run(block)
            if "rollout status" in block:
                installation.settle()
            if "webhook.enabled=true" in block:
                installation.webhook.take_the_api_servers_calls()
                assert new_pod("outside") == "default-scheduler"
            if "unedited.yaml" in block:
                pods = [
                    each["spec"] for each in api.list("Pod", "trial") if each["metadata"]["name"] != "hello"
                ]
                # The stock scheduler would spread the four.
                assert [each["schedulerName"] for each in pods] == ["kube-extender"] * 4
                assert len({each["nodeName"] for each in pods}) == 1
            if "allNamespaces" in block:
                assert new_pod("anywhere") == "kube-extender"
            if "helm uninstall" in block:
                assert new_pod("afterwards") == "default-scheduler"
                api.create(build.pod("left-waiting", schedulerName="kube-extender", gpus=99))

        text = "\n".join(printed.values())
        assert "has enforcement: shadow" in text
        assert "bypass the extender, through default-scheduler: default/earlier" in text
        assert "new GPU pods in " in text
        assert "trial/train: 2 of its 2 pods are placed" in text
        assert {"afterwards", "earlier"} <= api.placements().keys()
        assert "left-waiting" not in api.placements()
