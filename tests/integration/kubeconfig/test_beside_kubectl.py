"""The real kubectl is the judge: given one kubeconfig, the server must see the same user from both."""

import json
import os
import subprocess

import pytest

from extender.model.errors import InvalidInput
from tests.integration.kubeconfig.support import CERTIFICATE, NODE, TOKEN, edit, read_node

BASIC = {"username": "ann", "password": "secret"}
AS = {"as": "bob", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"a.io/b% c": ["x", "y"]}}
INSECURE = {"insecure-skip-tls-verify": True}

ACCEPTED = {
    "impersonation": lambda s: s.config(TOKEN | AS),
    "exec and token": lambda s: s.config(s.plugin() | TOKEN),
    "exec and tokenFile": lambda s: s.config(s.plugin() | {"tokenFile": "token"}),
    "exec and certificate": lambda s: s.config(s.plugin() | CERTIFICATE),
    "exec and password": lambda s: s.config(s.plugin() | BASIC),
    "token and tokenFile": lambda s: s.config(TOKEN | {"tokenFile": "token"}),
    "token and a missing tokenFile": lambda s: s.config(TOKEN | {"tokenFile": "absent"}),
    "token and certificate": lambda s: s.config(TOKEN | CERTIFICATE),
    "a username alone": lambda s: s.config({"username": "ann"}),
    "a password in the URL": lambda s: s.config(TOKEN, {"server": s.url.replace("//", "//a:b@")}),
    "a path and a query in the URL": lambda s: s.config(TOKEN, {"server": f"{s.url.upper()}/behind/?a=b"}),
    "a relative plugin": lambda s: s.config(s.plugin()),
    "a plugin's token and certificate": lambda s: s.config(
        s.plugin(status={"token": "both"} | s.certificate_status("bob"))
    ),
    "empty CA data": lambda s: s.config(TOKEN, {"certificate-authority-data": ""}),
    "empty user keys": lambda s: s.config(
        CERTIFICATE | dict.fromkeys(("client-certificate-data", "client-key-data", "token", "as"), "")
    ),
    "inline certificates": lambda s: s.config(
        {f"{key}-data": s.encoded(name) for key, name in CERTIFICATE.items()},
        {"certificate-authority": None, "certificate-authority-data": s.encoded("ca/tls.crt")},
    ),
    "insecure with no CA": lambda s: s.config(TOKEN, INSECURE | {"certificate-authority": ""}),
    "unknown keys": lambda s: s.config(TOKEN | {"origin": 1, "As": "x"}, {"colour": "red"}),
}

REFUSED = {
    "it exited with 1": lambda s: s.config(s.plugin("cat answer; exit 1")),
    "only one of certificate-authority and insecure": lambda s: s.config(TOKEN, INSECURE),
    "only one of token and username": lambda s: s.config(TOKEN | BASIC),
    "only one of exec and auth-provider": lambda s: s.config(
        s.plugin() | {"auth-provider": {"name": "oidc"}}
    ),
    "need a user in `as`": lambda s: s.config(TOKEN | {"as-groups": ["a"]}),
    "has a line break": lambda s: s.config(TOKEN | {"as": "a\nb"}),
    "'gcp' is not supported": lambda s: s.config({"auth-provider": {"name": "gcp"}}),
    "needs a private key": lambda s: s.config({"client-certificate": "alice/tls.crt"}),
    "exec.apiVersion": lambda s: s.config(s.plugin(apiVersion="v9")),
    "its apiVersion is": lambda s: s.config(s.plugin(apiVersion="client.authentication.k8s.io/v1beta1")),
    "neither a token nor a certificate": lambda s: s.config(s.plugin(status={})),
    "only one of clientCertificateData": lambda s: s.config(s.plugin(status={"clientKeyData": "secret"})),
    "its output is not JSON": lambda s: s.config(s.plugin("echo secret; exit")),
    "No such file or directory\nask ops": lambda s: s.config(s.plugin(command="./no", installHint="ask ops")),
    "proxy-url must be": lambda s: s.config(TOKEN, {"proxy-url": "ftp://a:secret@127.0.0.1:1"}),
    "server must be": lambda s: s.config(TOKEN, {"server": "https://a:secret@127.0.0.1:port"}),
    "there is no user 'mock'": lambda s: edit(s.config(), lambda file: file["users"].clear()),
    "more than one user": lambda s: edit(
        s.config(TOKEN), lambda file: file["users"].append({"name": "mock", "user": {"token": "secret"}})
    ),
}


@pytest.fixture
def kubectl(tools, tmp_path):
    def run(kubeconfig):
        return subprocess.run(
            [tools.path("kubectl"), "get", "--raw", "/api/v1/nodes/n"],
            env={"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path), "PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=False,
        ).returncode

    return run


@pytest.mark.parametrize("case", ACCEPTED)
def test_the_server_sees_the_same_user(server, kubectl, case):
    kubeconfig = ACCEPTED[case](server)
    assert kubectl(kubeconfig) == 0
    runs = server.plugin_runs
    assert read_node(kubeconfig) == NODE

    theirs, ours = server.seen
    assert ours == theirs
    assert ours.identity
    assert server.plugin_runs == 2 * runs


@pytest.mark.parametrize("cause", REFUSED)
def test_what_kubectl_refuses_is_refused_by_name(server, kubectl, cause):
    kubeconfig = REFUSED[cause](server)
    assert kubectl(kubeconfig) != 0
    with pytest.raises(InvalidInput, match=cause) as caught:
        read_node(kubeconfig)
    assert "secret" not in str(caught.value)
    assert server.seen == []


@pytest.mark.parametrize("kind", ["token", "tokenFile", "password", "exec"])
def test_no_credential_goes_over_plain_http(plain, kubectl, kind, caplog):
    users = {"token": TOKEN, "tokenFile": {"tokenFile": "token"}, "password": BASIC, "exec": plain.plugin()}
    kubeconfig = plain.config(users[kind] | {"as": "bob"})
    assert kubectl(kubeconfig) == 0
    assert read_node(kubeconfig) == NODE

    assert [seen.identity for seen in plain.seen] == [{"impersonate-user": ["bob"]}] * 2
    assert plain.plugin_runs == 0
    assert "credentials are not sent" in caplog.text


def test_a_relative_path_starts_from_the_file_of_its_own_entry(server, kubectl, tmp_path, monkeypatch):
    users = server.config(CERTIFICATE)
    (server.folder / "ca").rename(tmp_path / "ca")
    clusters = server.kubeconfig(tmp_path, **{"certificate-authority": "ca/tls.crt"})
    both = f"{edit(clusters, lambda file: file.pop('users'))}{os.pathsep}{users}"
    monkeypatch.setenv("KUBECONFIG", both)
    assert kubectl(both) == 0
    assert read_node(None) == NODE
    assert [seen.identity for seen in server.seen] == [{"certificate": "alice"}] * 2


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_told_the_same(server, kubectl, provide):
    user = server.plugin(
        'printf "%s\\n" "$KUBERNETES_EXEC_INFO" "$1" "$2" "$REGION" "${EMPTY-unset}" > told',
        args=["two words", ""],
        env=[{"name": "REGION", "value": "north"}, {"name": "EMPTY", "value": ""}],
        provideClusterInfo=provide,
        interactiveMode="Never",
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "version": 2}}
    kubeconfig = server.config(user, {"tls-server-name": "127.0.0.1", "extensions": [extension]})

    def told():
        info, *rest = filter(None, (server.folder / "told").read_text().splitlines())
        return json.loads(info), rest

    assert kubectl(kubeconfig) == 0
    theirs = told()
    read_node(kubeconfig)
    assert server.plugin_runs == 2
    assert told() == theirs
    assert ("cluster" in theirs[0]["spec"]) == provide
