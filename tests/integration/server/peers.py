"""Callers that do as much or as little as a test wants, over bare sockets."""

import contextlib
import http.client
import socket

from tests.harness.process import LOOPBACK

GET = b"GET /livez HTTP/1.1\r\n\r\n"
# Under uvloop's own 30 s and 60 s timeouts, so that only ours can explain a closed connection.
PATIENCE = 15


def post(size, path=b"/filter"):
    """The head alone."""
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (path, size)


class Peers(contextlib.ExitStack):
    def open(self, port, sent=b"", tls=None):
        peer = self.enter_context(socket.create_connection((LOOPBACK, port), PATIENCE))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # so that bytes arrive in the order sent
        if tls:
            peer = self.enter_context(tls.wrap_socket(peer, server_hostname=LOOPBACK))
        if sent:
            peer.sendall(sent)
        return peer


def status(peer, sent=b""):
    peer.sendall(sent)
    with http.client.HTTPResponse(peer) as reply:
        reply.begin()
        reply.read()
        return reply.status


def rest(peer):
    """What arrives until the other side closes. It is a TimeoutError if it never does."""
    received = bytearray()
    with contextlib.suppress(ConnectionError):
        while piece := peer.recv(2**20):
            received += piece
    return bytes(received)


def is_cut(peer, sent):
    try:
        peer.sendall(sent)
    except OSError:
        return True
    return False
