"""Proxies, redirects, throttling and the framing of a watch."""

import asyncio
import contextlib
import select
import socket
import socketserver
import threading

import pytest
import uvloop
from yarl import URL

from extender.cluster.state import Cluster
from extender.kube.api import ApiError, NoAnswer, TooManyRequests
from extender.kube.client import finished_lines
from extender.kube.kinds import NODES, PODS
from extender.kube.proxies import proxy_for
from extender.kube.read_once import check_access, connected, read_cluster
from extender.model.errors import InvalidInput
from tests.harness.process import LOOPBACK, free_port
from tests.integration.kubeconfig.support import CERTIFICATE, NODE, TOKEN, read_node, with_client

THROTTLED = (429, {"Retry-After": "0"})


@pytest.mark.parametrize(
    ("no_proxy", "server", "direct"),
    [
        ("10.0.0.0/8", "10.1.2.3:6443", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("fd00::/8", "[fd00::1]", True),
        ("fd00::1", "[fd00::1]:6443", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("api.test:443", "api.test", True),
        ("api.test:6443", "api.test", False),
        ("other, *.Corp.test", "api.corp.test", True),
        ("*.corp.test", "corp.test", False),
        (".corp.test", "corp.test", False),
        ("corp.test", "api.corp.test", True),
        ("corp.test,", "notcorp.test.", False),
        ("corp.test", "notcorp.test", False),
        ("other,*", "api.test", True),
        ("", "127.0.0.2", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, no_proxy, server, direct):
    monkeypatch.setenv("HTTPS_PROXY", f"{LOOPBACK}:1")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(URL(f"https://{server}")) == (None if direct else URL(f"http://{LOOPBACK}:1"))


@contextlib.contextmanager
def proxy(greet, server):
    """Joins each client to `server`, whatever it asked for, if `greet` says so."""

    def handle(client, *_):
        if not greet(client):
            return
        with socket.create_connection((LOOPBACK, server.port)) as upstream, contextlib.suppress(OSError):
            peers = {client: upstream, upstream: client}
            while (ready := select.select(peers, [], [], 10)[0]) and (data := ready[0].recv(2**16)):
                peers[ready[0]].sendall(data)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), handle) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{LOOPBACK}:{listener.server_address[1]}"
        finally:
            listener.shutdown()


def socks(client):
    client.recv(99)
    client.sendall(b"\5\0")
    client.recv(99)
    client.sendall(b"\5\0\0\1" + bytes(6))
    return True


def socks_that_hangs_up(client):
    client.recv(99)
    client.sendall(b"\5\0")
    client.recv(99)
    return False


def http(status):
    def greet(client):
        client.recv(2**16)
        client.sendall(f"HTTP/1.1 {status} Words\r\n\r\n".encode())
        return status == 200

    return greet


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize(("scheme", "greet"), [("socks5", socks), ("http", http(200))])
def test_a_proxy_reaches_a_server_that_we_cannot(server, scheme, greet, run):
    with proxy(greet, server) as address:
        cluster = {"server": f"https://{LOOPBACK}:{free_port()}", "proxy-url": f"{scheme}://{address}"}
        assert read_node(server.config(CERTIFICATE, cluster), run=run) == NODE
    assert server.seen[0].identity == {"certificate": "alice"}


def test_the_server_is_verified_through_socks(server):
    with proxy(socks, server) as address, pytest.raises(NoAnswer, match="mismatch"):
        read_node(server.config(TOKEN, {"server": "https://localhost:1", "proxy-url": f"socks5://{address}"}))
    assert server.seen == []


def test_tls_server_name_is_checked_and_is_refused_through_socks(server):
    with pytest.raises(NoAnswer, match="mismatch"):
        read_node(server.config(TOKEN, {"tls-server-name": "api.test"}))
    with pytest.raises(InvalidInput, match="tls-server-name is not supported"):
        read_node(server.config(TOKEN, {"tls-server-name": "a", "proxy-url": f"socks5://{LOOPBACK}:1"}))


@pytest.mark.parametrize(
    ("scheme", "greet"), [("http", http(407)), ("socks5", http(407)), ("socks5", socks_that_hangs_up)]
)
def test_a_proxy_that_refuses_is_an_error_without_its_password(server, scheme, greet):
    with proxy(greet, server) as address, pytest.raises(NoAnswer) as caught:
        read_node(server.config(TOKEN, {"proxy-url": f"{scheme}://ann:secret@{address}"}))
    assert "secret" not in str(caught.value)


def test_a_redirect_is_followed_only_on_the_same_server(server, plain):
    server.next_replies = [(307, {"Location": "/moved/nodes/n"})]
    assert read_node(server.config(TOKEN)) == NODE
    server.next_replies = [(307, {"Location": f"{plain.url}/api/v1/nodes/n"})]
    with pytest.raises(ApiError, match="redirect to another server"):
        read_node(server.config(TOKEN))
    assert plain.seen == []


def test_a_throttled_list_is_retried(plain):
    plain.objects["nodes"], plain.next_replies = [NODE], [THROTTLED] * 2

    async def listed():
        async with connected(plain.config()) as client:
            return await read_cluster(client, Cluster())

    assert NODES in asyncio.run(listed())
    assert len(plain.lists_of("nodes")) == 3

    plain.next_replies = [THROTTLED]
    with_client(plain.config(), lambda client: check_access(client, [NODES]))
    assert len(plain.lists_of("nodes")) == 5


@pytest.mark.parametrize(("retry_after", "requests"), [("0", 11), ("31", 1)])
def test_retries_end(plain, retry_after, requests):
    plain.next_replies = [(429, {"Retry-After": retry_after})] * 20
    with pytest.raises(TooManyRequests):
        with_client(plain.config(), lambda client: client.get("/api/v1/nodes/n"))
    assert len(plain.seen) == requests


def test_a_watch_joins_an_event_from_many_chunks(plain):
    events = [{"n": 1}, {"long": "x" * 2**20}, {"n": 3}]
    plain.play("pods", events)

    async def watch(client):
        return [event async for batch in client.watch(PODS, "1", 60) for event in batch]

    assert with_client(plain.config(), watch) == events


def test_an_unfinished_event_is_not_copied_for_each_chunk():
    class Uncopied(bytearray):
        def __add__(self, _):
            raise AssertionError("copied")

        __bytes__ = split = __add__

    unfinished = Uncopied(b"ab")
    assert finished_lines(unfinished, b"cd") == []
    assert unfinished == b"abcd"
