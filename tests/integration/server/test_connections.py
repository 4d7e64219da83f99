"""A port's limits, made small, around an app that answers when the test lets it."""

import asyncio
import contextlib
import gc
import socket
import ssl
import struct
import threading
from concurrent.futures import Future

import pytest
import uvloop
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from extender.server.connections import Connection
from extender.server.limits import MAX_HEAD_BYTES, MAX_HEADERS, Limits
from extender.server.listeners import listening
from extender.server.tls import ServerTls, TlsSettings
from extender.telemetry.metrics import Metrics
from tests.harness.extender import tls_context
from tests.harness.process import LOOPBACK
from tests.harness.waiting import wait_until
from tests.integration.server.peers import GET, PATIENCE, Peers, is_cut, post, rest, status

HELD = b"GET /held HTTP/1.1\r\n\r\n"
LARGE = b"GET /large HTTP/1.1\r\n\r\n"
LARGE_BYTES = 2**25  # more than the kernel's buffers take
HALF_A_HEAD = b"GET /livez HTTP/1.1\r\nCookie: "
CHUNKED = b"POST /filter HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


class Port(Peers):
    """Serves on a thread of its own. `calls` has the path of each request that the app acted on."""

    def __init__(self, certs):
        super().__init__()
        self.calls, self.release = [], threading.Event()
        self._certs = certs

    def serve(self, **limits):
        app, tls, started, stop = FastAPI(), None, Future(), threading.Event()
        app.add_route("/{path}", self._answer, ["GET", "POST"])
        if self._certs:
            files = (self._certs / "server" / name for name in ("tls.crt", "tls.key", "ca.crt"))
            (tls := ServerTls(TlsSettings(*files), Metrics())).load()

        async def run():
            async with listening(app, LOOPBACK, 0, tls, Limits(**{"body_bytes": 2**20} | limits)) as port:
                started.set_result(port)
                await asyncio.to_thread(stop.wait)

        thread = threading.Thread(target=lambda: uvloop.run(run()), daemon=True)
        thread.start()
        self.callback(thread.join, PATIENCE)
        self.callback(stop.set)
        self.callback(self.release.set)
        self.number = started.result(PATIENCE)

    def peer(self, sent=b""):
        return self.open(self.number, sent, self._certs and tls_context(self._certs / "client"))

    async def _answer(self, request: Request):
        with contextlib.suppress(ClientDisconnect):
            await request.body()
            self.calls.append(request.url.path)
        if request.url.path == "/held":
            await asyncio.to_thread(self.release.wait)
        return Response(bytes(LARGE_BYTES) if request.url.path == "/large" else b"ok")


@pytest.fixture(params=["plain", "tls"])
def port(request, certs):
    with Port(certs if request.param == "tls" else None) as made:
        yield made


def connections_in_memory():
    """With their TLS state, which is the larger part."""
    return sum(type(each) in (Connection, ssl.SSLObject) for each in gc.get_objects())


def test_whatever_stalls_or_trickles_is_closed_and_a_connection_in_use_is_not(port):
    port.serve(seconds=1.5)
    used = port.peer()
    idle = port.peer(GET)
    assert status(idle) == 200
    silent = [idle, port.open(port.number), port.peer(), port.peer(HALF_A_HEAD), port.peer(post(2) + b"{")]
    unread, pooled = port.peer(LARGE), port.peer(GET)
    assert status(pooled) == 200
    trickles = {port.peer(HALF_A_HEAD): b"x", port.peer(post(10**6)): b"x", pooled: b"\r\n", unread: b"\r\n"}

    def all_cut():
        assert status(used, GET) == 200
        return all([is_cut(peer, byte) for peer, byte in trickles.items()])  # noqa: C419 (each must send)

    wait_until(all_cut, "the trickles to be cut", PATIENCE)
    assert [rest(peer) for peer in silent] == [b""] * len(silent)


def test_a_flood_pushes_out_only_the_longest_silent_of_its_own_kind(port, caplog):
    port.serve(new=4)
    pooled, busy = port.peer(GET), port.peer(HELD)
    assert status(pooled) == 200
    wait_until(lambda: "/held" in port.calls, "the held call")
    talking = port.peer(HALF_A_HEAD)

    flood = []
    for _ in range(10):
        flood.append(port.open(port.number))
        assert status(port.peer(GET)) == 200  # so a newcomer gets in, and the flood has been accepted
        talking.sendall(b"x")
        assert status(pooled, GET) == 200

    assert [rest(peer) for peer in flood[:-3]] == [b""] * 7
    port.release.set()
    assert (status(busy), status(talking, b"\r\n\r\n")) == (200, 200)
    assert [record.message for record in caplog.records] == [
        "closed the longest-silent connection to make room"
    ]


def test_a_flood_that_falls_silent_after_a_request_is_bounded_too(port):
    port.serve(pooled=2)
    new, flood = port.peer(), []
    for _ in range(6):
        flood.append(port.peer(GET))
        assert status(flood[-1]) == 200

    assert [rest(peer) for peer in flood[:3]] == [b""] * 3
    assert [status(peer, GET) for peer in (new, *flood[3:])] == [200] * 4


def test_newcomers_wait_while_every_connection_is_being_answered(port, caplog):
    port.serve(connections=3)
    busy = []
    for _ in range(3):
        busy.append(port.peer(HELD))
        wait_until(lambda: len(port.calls) == len(busy), "the held call")
    waiting = threading.Thread(target=lambda: status(port.peer(GET)))
    waiting.start()
    wait_until(lambda: "have to wait" in caplog.text, "the port to be full", PATIENCE)
    assert "/livez" not in port.calls

    port.release.set()
    assert [status(peer) for peer in busy] == [200] * 3
    busy[0].close()
    waiting.join(PATIENCE)
    assert "/livez" in port.calls


def test_an_oversized_or_broken_head_reaches_no_route_and_each_kind_is_logged_once(port, caplog):
    port.serve()
    long = b"x" * (MAX_HEAD_BYTES + 100)
    refused = [
        HALF_A_HEAD + long,
        HALF_A_HEAD + long + b"\r\n\r\n",
        b"GET /" + long,
        b"GET /livez HTTP/1.1\r\n" + b"a: b\r\n" * (MAX_HEADERS + 1) + b"\r\n",
        CHUNKED + b"0\r\nTrailer: " + long,
        b"nonsense\r\n",
        b"more nonsense\r\n",
    ]
    assert [rest(port.peer(sent))[:12] for sent in refused] == [b"HTTP/1.1 400"] * len(refused)
    assert (port.calls, len(caplog.records)) == ([], 2)

    peer = port.peer()
    assert [status(peer, HALF_A_HEAD + long[:15_000] + b"\r\n\r\n") for _ in range(3)] == [200] * 3
    assert status(peer, CHUNKED + b"1\r\nx\r\n" * MAX_HEAD_BYTES + b"0\r\n\r\n") == 200


def test_the_largest_unfinished_body_makes_room_for_others(port):
    port.serve(body_bytes=1000)
    small, large = port.peer(post(400) + b" " * 300), port.peer(post(900) + b" " * 650)
    assert status(port.peer(GET)) == 200

    assert status(small, b" " * 100) == 200
    assert rest(large) == b""
    assert [status(small, post(900) + b" " * 900) for _ in range(3)] == [200] * 3


def test_a_connection_goes_on_after_a_reply_that_did_not_wait_for_the_body(port):
    port.serve()
    peer = port.peer()

    assert [status(peer, post(2**19, b"/no/route") + bytes(2**19)), status(peer, GET)] == [404, 200]


def test_of_pipelined_requests_only_the_first_is_answered(port):
    port.serve()

    received = rest(port.peer(GET * 100))

    assert (received.count(b"HTTP/1.1 200"), port.calls) == (1, ["/livez"])
    assert b"connection: close" in received


def test_a_peer_that_does_not_read_cannot_pile_up_replies(port):
    port.serve()
    peer, other = port.peer(), port.peer()
    for _ in range(4):
        peer.sendall(LARGE)
        assert [status(other, GET) for _ in range(2)] == [200] * 2  # so that the requests arrive apart

    # TLS has a second buffer, and we see only that one.
    assert rest(peer).count(b"HTTP/1.1 200") == port.calls.count("/large") <= 2


def test_a_connection_that_failed_or_was_reset_is_freed_without_the_garbage_collector(port):
    port.serve()
    gc.collect()
    gc.disable()  # as `serve` does, which also exempts what has lived for a while
    port.callback(gc.enable)
    before = connections_in_memory()
    rest(port.open(port.number, b"neither TLS nor HTTP\r\n"))
    peers = [port.open(port.number), port.peer(HALF_A_HEAD), port.peer(GET)]
    assert status(peers[-1]) == 200
    assert connections_in_memory() >= before + len(peers)

    for peer in peers:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    wait_until(lambda: connections_in_memory() == before, "the connections to be freed", PATIENCE)
