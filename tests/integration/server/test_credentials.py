"""How we prove who we are to the API server, and check who it is."""

import asyncio
import contextlib
import json
import os
import socket
import ssl
import tomllib
from functools import partial
from pathlib import Path

import pytest
from kubernetes.aio.config import incluster_config
from packaging.requirements import Requirement

from extender.kube.api import Forbidden, NoAnswer
from extender.kube.client import KubeClient
from extender.kube.credentials import load_configuration
from extender.kube.kinds import NODES
from extender.model.errors import InvalidInput
from extender.telemetry.metrics import Metrics
from tests.harness.builders import node
from tests.harness.process import LOOPBACK
from tests.integration.server.issuing import issue
from tests.integration.server.mock_api import MockApi
from tests.unit.saving import SAVED

NODE = node("n")


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch):
    for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBECONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def authority(tmp_path):
    return issue(tmp_path / "ca", "old-cluster")


@contextlib.contextmanager
def serving(leaf):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(leaf / "tls.crt", leaf / "tls.key")
    with MockApi(context) as api:
        api.unlisted_nodes["n"], api.token = NODE, "first"
        yield api


@pytest.fixture
def secure(authority, tmp_path):
    with serving(issue(tmp_path / "leaf", "api", authority, LOOPBACK)) as api:
        yield api


def trusting(api, authority, **user):
    cluster = {"certificate-authority": str(authority / "tls.crt")}
    return api.kubeconfig(authority.parent, user or {"token": "first"}, **cluster)


def read_twice(kubeconfig, between=lambda: None):
    async def read():
        load = partial(load_configuration, kubeconfig)
        client = KubeClient(await load(), load, Metrics())
        try:
            await client.read(NODES, "n")
            between()
            return await client.read(NODES, "n")
        finally:
            await client.close()

    return asyncio.run(read())


@pytest.mark.parametrize("source", ["--kubeconfig", "$KUBECONFIG", "$KUBECONFIG list", "in-cluster"])
def test_the_token_is_sent_and_read_again_after_a_401(secure, authority, tmp_path, monkeypatch, source):
    token = tmp_path / "token"
    token.write_text("first\n")
    kubeconfig = trusting(secure, authority, tokenFile=str(token))
    if source == "in-cluster":
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(secure.port))
        monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
        monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(authority / "tls.crt"))
    elif source != "--kubeconfig":
        absent = f"{tmp_path / 'absent'}{os.pathsep}" if "list" in source else ""
        monkeypatch.setenv("KUBECONFIG", f"{absent}{kubeconfig}")

    def rotate():
        secure.token = "second"
        token.write_text("second\n")

    assert read_twice(kubeconfig if source == "--kubeconfig" else None, rotate) == NODE
    assert [seen.token for seen in secure.seen] == ["first", "first", "second"]


def test_a_token_that_stays_wrong_is_an_error_and_no_loop(secure, authority):
    with pytest.raises(Forbidden):
        read_twice(trusting(secure, authority, token="wrong"))
    assert len(secure.seen) <= 2


def test_the_client_release_that_sent_no_token_is_excluded():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    (client,) = (each for each in map(Requirement, project["dependencies"]) if each.name == "kubernetes")
    assert "36.0.0" not in client.specifier


def test_an_authority_without_key_identifiers_is_trusted_under_strict_defaults(
    secure, authority, monkeypatch
):
    create = ssl.create_default_context

    def as_in_python_3_13(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with (
        pytest.raises(ssl.SSLCertVerificationError),
        socket.create_connection((LOOPBACK, secure.port)) as plain,
    ):
        as_in_python_3_13(cafile=authority / "tls.crt").wrap_socket(plain, server_hostname=LOOPBACK)

    assert read_twice(trusting(secure, authority)) == NODE


def test_a_server_from_another_authority_gets_no_token(secure, tmp_path):
    with pytest.raises(NoAnswer, match="CERTIFICATE_VERIFY_FAILED"):
        read_twice(trusting(secure, issue(tmp_path / "other", "other")))
    assert secure.seen == []


def test_a_server_with_another_name_gets_no_token(authority, tmp_path):
    with serving(issue(tmp_path / "leaf", "api", authority, "127.0.0.2")) as api:
        with pytest.raises(NoAnswer, match="mismatch"):
            read_twice(trusting(api, authority))
        assert api.seen == []


@pytest.mark.parametrize("how", SAVED)
def test_a_kubeconfig_is_read_however_it_was_saved(secure, authority, how):
    kubeconfig = trusting(secure, authority)
    kubeconfig.write_bytes(SAVED[how](kubeconfig.read_text()))
    assert read_twice(kubeconfig) == NODE


def loaded(kubeconfig):
    return asyncio.run(load_configuration(kubeconfig))


def write_kubeconfig(path, name="only", **user):
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{LOOPBACK}:1/{name}"}}],
        "users": [{"name": name, "user": user}, {"name": "unused", "user": {"tokenFile": "absent"}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=2))
    return path


def test_a_token_file_may_lie_beside_the_kubeconfig_and_come_from_powershell(secure, authority, tmp_path):
    (tmp_path / "token").write_bytes(SAVED["PowerShell"]("first\n"))
    assert read_twice(trusting(secure, authority, tokenFile="token")) == NODE


@pytest.mark.parametrize("how", SAVED)
def test_a_token_file_and_a_list_of_kubeconfigs_are_read_however_they_were_saved(tmp_path, monkeypatch, how):
    kubeconfig = write_kubeconfig(tmp_path / "config", tokenFile="token")
    kubeconfig.write_bytes(SAVED[how](kubeconfig.read_text()))
    (tmp_path / "token").write_bytes(SAVED[how]("first\n"))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}{os.pathsep}{kubeconfig}")
    assert loaded(None).identity.authorization == loaded(kubeconfig).identity.authorization == "Bearer first"


def test_a_token_that_was_pasted_with_its_mark_and_line_ending_loses_them(tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "config", token="\ufefffirst\r\n")
    assert loaded(kubeconfig).identity.authorization == "Bearer first"


@pytest.mark.parametrize("raw", [b"", b"secret\nsecret", "secrèt".encode(), b"\xff\xfes"])
def test_an_unusable_token_file_is_named_and_not_shown(tmp_path, raw):
    (tmp_path / "token").write_bytes(raw)
    with pytest.raises(InvalidInput, match="token: the t") as caught:
        loaded(write_kubeconfig(tmp_path / "config", tokenFile="token"))
    assert "secr" not in str(caught.value)


def test_in_a_list_of_kubeconfigs_the_first_sets_the_context_as_for_kubectl(tmp_path, monkeypatch):
    paths = [write_kubeconfig(tmp_path / name / "config", name, tokenFile="token") for name in ("one", "two")]
    for path in paths:
        (path.parent / "token").write_text(path.parent.name)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    configuration = loaded(None)
    assert configuration.route.server.path == "/one"
    assert configuration.identity.authorization == "Bearer one"


@pytest.mark.parametrize("text", ["", "just words", "clusters: []", "current-context: [a"])
def test_an_unusable_kubeconfig_is_named(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InvalidInput, match="config: "):
        loaded(tmp_path / "config")
