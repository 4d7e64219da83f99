"""Credential plugins that talk, hang or fail, and credentials that change under a running command."""

import asyncio
import os
import pty
import tempfile
from functools import partial

import pytest
import uvloop
from cryptography.hazmat.primitives import serialization

from extender.kube.api import ApiError, Forbidden
from extender.kube.kinds import NODES
from extender.model.errors import InvalidInput
from tests.integration.kubeconfig.support import CERTIFICATE, NODE, PAST, TOKEN, edit, read_node, with_client

EXPIRED = {"token": "old", "expirationTimestamp": PAST}
# `serve` runs on uvloop, and the tools on asyncio's own loop.
on_both_loops = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@on_both_loops
def test_a_plugins_standard_error_is_shown_however_long(server, capfd, run):
    kubeconfig = server.config(server.plugin("echo code-1234 >&2; head -c 300000 /dev/zero >&2"))
    assert read_node(kubeconfig, run=run) == NODE
    assert "code-1234" in capfd.readouterr().err


@on_both_loops
def test_a_hanging_plugin_is_killed_though_its_child_keeps_the_pipe(server, monkeypatch, run):
    monkeypatch.setattr("extender.kube.exec_plugin.PLUGIN_SECONDS", 0.3)
    # The child writes until the pipe is closed.
    user = server.plugin("(for n in $(seq 3000); do echo; sleep 0.1; done)")
    with pytest.raises(InvalidInput, match="did not finish"):
        read_node(server.config(user), run=run)


def test_a_plugin_that_prints_too_much_is_stopped(server):
    with pytest.raises(InvalidInput, match="more than 1 MiB"):
        read_node(server.config(server.plugin("head -c 9000000 /dev/zero")))


@pytest.fixture
def stdin():
    """Replaces this process's standard input with a descriptor."""
    saved = os.dup(0)
    yield lambda descriptor: os.dup2(descriptor, 0)
    os.dup2(saved, 0)
    os.close(saved)


@pytest.mark.parametrize(("mode", "expected"), [("Never", False), ("IfAvailable", True), ("Always", True)])
def test_a_plugin_gets_the_terminal_as_its_mode_says(server, stdin, mode, expected):
    ends = pty.openpty()
    stdin(ends[1])
    script = 'echo "$KUBERNETES_EXEC_INFO" > told; test -t 0 && echo terminal >> told'
    read_node(server.config(server.plugin(script, interactiveMode=mode)))
    for end in ends:
        os.close(end)
    told = (server.folder / "told").read_text()
    assert ("terminal" in told) == ('"interactive": true' in told) == expected


def test_a_plugin_that_needs_a_terminal_is_not_run_without_one(server, stdin):
    with (server.folder / "token").open() as file:
        stdin(file.fileno())
    with pytest.raises(InvalidInput, match="interactiveMode is Always"):
        read_node(server.config(server.plugin(interactiveMode="Always")))
    assert server.plugin_runs == 0


def test_a_plugin_is_run_once_for_all_callers_when_its_token_expires(server, no_pause):
    async def read_many(client):
        server.answer({"token": "new", "expirationTimestamp": "2999-01-01T00:00:00Z"})
        await asyncio.gather(*(client.read(NODES, "n") for _ in range(4)))
        await client.read(NODES, "n")

    with_client(server.config(server.plugin(status=EXPIRED)), read_many)
    assert server.tokens == ["new"] * 5
    assert server.plugin_runs == 2


def test_a_plugin_that_fails_later_never_makes_us_anonymous(server, no_pause, caplog):
    server.token = "new"
    kubeconfig = server.config(server.plugin("test -e once && exit 1; touch once", EXPIRED))
    with pytest.raises(Forbidden, match="Unauthorized"):
        read_node(kubeconfig)
    assert server.tokens == ["old"]
    assert "exited with 1" in caplog.records[0].error


def test_a_call_keeps_its_deadline_while_a_plugin_hangs(server):
    kubeconfig = server.config(server.plugin("test -e once && exec sleep 20; touch once", EXPIRED))
    with pytest.raises(ApiError, match="not renewed in time"):
        with_client(kubeconfig, lambda client: client.call("GET", "/api/v1/nodes/n", seconds=0.1))
    assert server.seen == []


def test_a_write_can_be_called_off_after_the_wait_for_a_plugin(server):
    def call_off():
        raise LookupError(server.plugin_runs)

    kubeconfig = server.config(server.plugin(status=EXPIRED))
    with pytest.raises(LookupError, match="2"):
        with_client(kubeconfig, lambda client: client.delete_pod("p", "default", "uid", call_off))


def test_a_token_file_is_read_again_without_a_401(server, no_pause, monkeypatch):
    monkeypatch.setattr("extender.kube.identity.TOKEN_FILE_SECONDS", 0)
    read_node(server.config({"tokenFile": "token"}), partial((server.folder / "token").write_text, "new"))
    assert server.tokens == ["from-file", "new"]


def test_a_new_certificate_is_shown_on_a_new_connection(server):
    server.keep_alive = True

    def rotate():
        server.certificate_name = "bob"
        server.answer(server.certificate_status("bob"))

    assert read_node(server.config(server.plugin(status=server.certificate_status("alice"))), rotate) == NODE
    assert [seen.identity["certificate"] for seen in server.seen] == ["alice", "alice", "bob"]


def test_a_running_command_keeps_its_context(server):
    kubeconfig = server.config(TOKEN)

    def switch(file):
        server.token = file["users"][0]["user"]["token"] = "renewed"
        file["users"].append({"name": "admin", "user": {"token": "admin"}})
        file["contexts"].append({"name": "admin", "context": {"cluster": "mock", "user": "admin"}})
        file["current-context"] = "admin"

    read_node(kubeconfig, partial(edit, kubeconfig, switch))
    assert server.tokens == ["inline", "inline", "renewed"]


def test_credentials_that_now_name_another_server_are_not_used(server, other):
    def move():
        server.token = "for-the-other"
        server.config({"token": "for-the-other"}, {"server": other.url})

    with pytest.raises(Forbidden):
        read_node(server.config(TOKEN), move)
    assert server.tokens == ["inline", "inline"]


def test_no_key_stays_on_disk_or_shows_in_a_repr(server, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    async def look(client):
        await client.read(NODES, "n")
        return list(scratch.iterdir()), repr(vars(client._session))

    user = {f"{key}-data": server.encoded(name) for key, name in CERTIFICATE.items()} | {"token": "s3cret"}
    files, shown = with_client(server.config(user), look)
    assert files == []
    assert "s3cret" not in shown
    assert "PRIVATE" not in shown


def test_a_key_with_a_passphrase_is_refused_by_name(server):
    path = server.folder / "alice" / "tls.key"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    path.write_bytes(key.private_bytes(*form, serialization.BestAvailableEncryption(b"words")))
    with pytest.raises(InvalidInput, match="passphrase"):
        read_node(server.config(CERTIFICATE))
