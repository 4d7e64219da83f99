"""Which cluster a command reaches, inside a pod and outside."""

import contextvars
import sys

import pytest
import yaml
from kubernetes.aio.config import incluster_config
from typer.testing import CliRunner

from extender.cli import kubectl
from extender.cli.app import app
from extender.model.errors import InvalidInput
from tests.harness.in_process.cli import invoke
from tests.harness.process import LOOPBACK
from tests.integration.kubeconfig.support import NODE, TOKEN, edit, read_node


@pytest.fixture
def pod_cluster(other, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(other.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(other.folder / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(other.folder / "ca" / "tls.crt"))
    return other


@pytest.fixture
def kubectl_extender_top(monkeypatch):
    def run():
        monkeypatch.setattr(sys, "argv", ["kubectl-extender", "top"])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        with pytest.raises(SystemExit) as ended:
            contextvars.copy_context().run(kubectl.main)
        return ended.value.code

    return run


@pytest.mark.parametrize("source", ["$KUBECONFIG", "~/.kube/config"])
def test_for_the_kubectl_plugin_a_file_wins(server, pod_cluster, kubectl_extender_top, monkeypatch, source):
    kubeconfig = server.config(TOKEN, {"certificate-authority": str(server.folder / "ca" / "tls.crt")})
    if source == "$KUBECONFIG":
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    else:
        (usual := server.folder.parent / ".kube").mkdir()
        kubeconfig.rename(usual / "config")
    assert kubectl_extender_top() == 0
    assert set(server.tokens) == {"inline"}
    assert pod_cluster.seen == []


@pytest.mark.parametrize("name", ["", "absent"])
def test_with_no_file_the_kubectl_plugin_uses_the_pod(pod_cluster, kubectl_extender_top, monkeypatch, name):
    monkeypatch.setenv("KUBECONFIG", name and str(pod_cluster.folder / name))
    assert kubectl_extender_top() == 0
    assert set(pod_cluster.tokens) == {"from-file"}


def test_a_broken_file_does_not_lead_to_the_pod(server, pod_cluster, kubectl_extender_top, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(edit(server.config(), lambda file: file.pop("clusters"))))
    assert kubectl_extender_top() == 2
    assert pod_cluster.seen == []


def test_serve_and_the_rebalancer_keep_the_service_account(server, pod_cluster, monkeypatch, caplog):
    monkeypatch.setenv("KUBECONFIG", str(server.config(TOKEN)))
    assert read_node(None) == NODE
    assert (pod_cluster.tokens, server.seen) == (["from-file"], [])
    assert "not $KUBECONFIG" in caplog.text


def test_the_flag_wins_over_the_pod(server, pod_cluster):
    assert read_node(server.config(TOKEN)) == NODE
    assert (server.tokens, pod_cluster.seen) == (["inline"], [])


def test_a_broken_entry_that_is_not_used_does_no_harm(server):
    broken = {"name": "old", "user": {"auth-provider": {"name": "gcp"}}}
    assert read_node(edit(server.config(TOKEN), lambda file: file["users"].insert(0, broken))) == NODE


def two_contexts(server, other):
    """The current context leads to `other`, and `lab` to `server`."""

    def add_lab(file):
        lab = yaml.safe_load(server.config(TOKEN, authority(server)).read_text())
        for section in ("clusters", "users"):
            file[section].append(lab[section][0] | {"name": "lab"})
        file["contexts"].append({"name": "lab", "context": {"cluster": "lab", "user": "lab"}})

    return edit(other.config(TOKEN, authority(other)), add_lab)


def authority(server):
    return {"certificate-authority": str(server.folder / "ca" / "tls.crt")}


@pytest.mark.parametrize("command", ["top", "explain", "schedule", "snapshot", "doctor"])
def test_context_chooses_the_cluster(server, other, command):
    kubeconfig = two_contexts(server, other)

    invoke(command, "--kubeconfig", kubeconfig, "--context", "lab")

    assert server.seen
    assert other.seen == []
    with pytest.raises(InvalidInput, match="there is no context 'absent'"):
        invoke(command, "--kubeconfig", kubeconfig, "--context", "absent")


def test_outside_a_pod_the_usual_file_is_read_but_not_by_a_server(server, monkeypatch, tmp_path):
    (tmp_path / ".kube").mkdir()
    server.config(TOKEN, authority(server)).rename(tmp_path / ".kube" / "config")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    assert read_node(None) == NODE
    with pytest.raises(InvalidInput, match="no cluster to read"):
        CliRunner().invoke(
            app, ["serve", "--insecure-http", "--port=0", "--ops-port=0"], catch_exceptions=False
        )
