"""The kubeadm example, through the real kubeadm and kube-scheduler."""

import pytest
import yaml

from tests.e2e.delivery.node import RunningPod
from tests.e2e.delivery.support import container_of, files_of, not_tested, write_files
from tests.harness import builders as build
from tests.harness.extender import Extender
from tests.harness.in_process.cli import scheduler_config_text
from tests.harness.paths import ROOT
from tests.harness.process import run

EXAMPLE = ROOT / "examples" / "kubeadm"
NAME = "kube-extender"


@pytest.fixture
def static_pod(tools, tmp_path):
    if not tools.path("kubeadm").exists():
        not_tested("there is no kubeadm for this platform")
    kubeadm = tools.path("kubeadm")
    version = run(kubeadm, "version", "-o=short").strip()
    api_version = "kubeadm.k8s.io/v1beta3" if version.startswith("v1.30.") else "kubeadm.k8s.io/v1beta4"
    # With the socket and the version named, kubeadm looks for neither a runtime nor the latest release.
    node = {
        "kind": "InitConfiguration",
        "patches": {"directory": str(EXAMPLE / "patches")},
        # kubeadm refuses loopback here, and this phase neither binds nor dials the address.
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "control-plane", "criSocket": f"unix://{tmp_path}/unused.sock"},
    }
    cluster = {"kind": "ClusterConfiguration", "kubernetesVersion": version}
    config = tmp_path / "kubeadm.yaml"
    config.write_text(yaml.safe_dump_all({"apiVersion": api_version} | part for part in (node, cluster)))
    out = tmp_path / "dry-run"
    out.mkdir()

    phase = ("init", "phase", "control-plane", "scheduler")
    run(kubeadm, *phase, "--dry-run", f"--config={config}", env={"KUBEADM_INIT_DRYRUN_DIR": str(out)})
    return yaml.safe_load(next(out.rglob("kube-scheduler.yaml")).read_text())


def test_the_patched_default_scheduler_needs_the_extender_only_for_gpu_pods(
    static_pod, helm, control_plane, api, tmp_path
):
    chart = helm.render(yaml.safe_load((EXAMPLE / "values.yaml").read_text()))
    for side in ("server", "client"):
        write_files(tmp_path / side, files_of(chart["Secret", f"{NAME}-{side}-tls"]))
    config = scheduler_config_text(
        f"--url=https://{chart['Service', NAME]['spec']['clusterIP']}:8443",
        "--profile=default-scheduler",
        "--gpu-pods-only",
        "--kubeconfig=/etc/kubernetes/scheduler.conf",
    )
    host_files = {
        "/etc/kubernetes/scheduler.conf": control_plane.kubeconfig,
        "/etc/kubernetes/kube-extender/client": tmp_path / "client",
        "/etc/kubernetes/kube-extender/scheduler": write_files(
            tmp_path / "scheduler", {"config.yaml": config}
        ),
    }
    volumes = {
        volume["name"]: host_files[volume["hostPath"]["path"]] for volume in static_pod["spec"]["volumes"]
    }
    mounts = {m["mountPath"]: volumes[m["name"]] for m in static_pod["spec"]["containers"][0]["volumeMounts"]}
    api.create_all([build.gpu_node("small-cards", card="T4", cpu=256), build.gpu_node("large-cards", cpu=4)])

    extender = Extender(tmp_path / "serve.log", tmp_path, "--kubeconfig", control_plane.kubeconfig)
    scheduler = RunningPod(control_plane, static_pod, mounts, None, extender.url)
    try:
        scheduler.process.wait_until(scheduler.passes_all, "the static pod's probes")
        own_pod = chart["Deployment", NAME]["spec"]["template"]
        api.create({"kind": "Pod", "metadata": {"name": "extender"}, "spec": own_pod["spec"]})
        api.create(build.pod("train", gpus=1, cpu=1, annotations={"kube-extender.io/gpu-models": "A100"}))
        api.wait_refused("train", containing="connection refused")
        api.wait_bound("extender")

        extender.start()

        assert api.wait_bound("train") == "large-cards"
    finally:
        scheduler.process.kill()
        extender.close()


def test_the_example_admits_the_control_plane_and_starts_no_second_scheduler(helm):
    values = yaml.safe_load((EXAMPLE / "values.yaml").read_text())

    chart = helm.render(values | {"tls": {"source": "certManager"}})

    assert [name for _, name in chart if "scheduler" in name] == []
    assert "--behind-scheduler=default-scheduler" in container_of(chart["Deployment", NAME])["args"]
    assert chart["NetworkPolicy", NAME]["spec"]["ingress"][0]["from"] == values["networkPolicy"]["schedulers"]
