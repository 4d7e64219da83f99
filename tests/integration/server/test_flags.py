"""Starting `serve`: mistakes, and settings from the environment."""

import socket
import subprocess

import httpx
import pytest
from typer.testing import CliRunner

from extender.cli.app import app
from extender.model.errors import InvalidInput
from tests.harness.extender import COMMAND
from tests.harness.process import LOOPBACK, Process, clean_environment, free_port


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--no-cluster", "or --insecure-http"),
        ("--no-cluster --tls-cert a --tls-key b", "--client-ca"),
        ("--no-cluster --insecure-http --client-name a", "cannot be combined"),
        ("--no-cluster --insecure-http --snapshot a", "only one of"),
        ("--no-cluster --insecure-http --leader-elect", "needs a live cluster"),
        ("--no-cluster --insecure-http --node-selector a:b", "not a selector"),
        ("--snapshot a --insecure-http --scheduler-name ours", "needs a live cluster"),
        ("--kubeconfig a --insecure-http --scheduler-name ours --rescue-scheduler ours", "must differ"),
        ("--kubeconfig a --insecure-http --rescue-scheduler theirs --rescue-lease lease", "NAMESPACE/NAME"),
    ],
)
def test_flags_that_do_not_go_together_are_explained(flags, cause):
    with pytest.raises(InvalidInput, match=cause):
        CliRunner().invoke(app, ["serve", *flags.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--config {missing}", "missing.yaml: No such file"), ("--port {taken}", "cannot listen on 127.0.0.1")],
)
def test_a_failed_start_is_one_line_and_exit_code_two(tmp_path, flags, cause):
    with socket.create_server((LOOPBACK, 0)) as taken:
        words = [
            w.format(missing=tmp_path / "missing.yaml", taken=taken.getsockname()[1]) for w in flags.split()
        ]
        command = [*COMMAND, "serve", "--no-cluster", "--insecure-http", "--ops-port=0", *words]
        done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=60)

    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True)


def test_variables_stand_in_for_flags_and_flags_win(tmp_path):
    port = free_port()
    variables = {
        "NO_CLUSTER": "true",
        "INSECURE_HTTP": "1",
        "PORT": str(port),
        "OPS_PORT": "0",
        "MAX_BODY_MIB": "9",
    }
    environment = {f"KUBE_EXTENDER_{name}": value for name, value in variables.items()}
    process = Process([*COMMAND, "serve", "--max-body-mib=1"], tmp_path / "log", environment).start()
    try:
        process.wait_until(lambda: '"serving"' in process.log.read_text(), "the port")
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=30) as client:
            assert "--no-cluster" in client.post("/bind", json={"PodName": "p", "Node": "n"}).json()["Error"]
        with socket.create_connection((LOOPBACK, port), 30) as connection:
            connection.sendall(b"POST /filter HTTP/1.1\r\nHost: x\r\nContent-Length: 2000000\r\n\r\n")
            assert b" 413 " in connection.recv(1024)
    finally:
        process.kill()


def test_the_kubelets_service_link_is_not_taken_for_the_port():
    environment = clean_environment() | {"KUBE_EXTENDER_PORT": "tcp://kube-extender:8443"}
    command = [*COMMAND, "serve", "--no-cluster"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert "or --insecure-http" in done.stderr  # the next check, so every flag was read
