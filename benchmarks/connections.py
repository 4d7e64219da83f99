"""The memory that connections add when they stop talking. Each row has a process of its own."""

import argparse
import contextlib
import resource
import socket
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bed import memory_mib
from tests.harness.extender import Extender, make_certs, tls_context
from tests.harness.process import LOOPBACK

HALF_A_HEAD = b"GET /livez HTTP/1.1\r\nCookie: " + b"x" * 15_000
HALF_A_BODY = b"POST /filter HTTP/1.1\r\nContent-Length: 2000\r\n\r\n" + b" " * 1000
A_REQUEST = b"GET /livez HTTP/1.1\r\n\r\n"
# The port, whether the TLS handshake is made, what is sent, and the row's words for that.
ROWS = (
    ("ops", False, b"", "nothing"),
    ("ops", False, HALF_A_HEAD, "15 kB of a head"),
    ("ops", False, A_REQUEST, "one request"),
    ("main", False, b"", "nothing"),
    ("main", True, b"", "the TLS handshake"),
    ("main", True, HALF_A_HEAD, "15 kB of a head"),
    ("main", True, HALF_A_BODY, "half a body"),
    ("main", True, A_REQUEST, "one request"),
)


def added_mib(served, port, shakes_hands, sent, count):
    address = LOOPBACK, urlsplit(served.ops_url if port == "ops" else served.url).port
    context = tls_context(served.certs / "client")

    def settled_mib(field):
        # Connections are accepted in order, so a reply on each port shows that the rest have been.
        for url in (served.ops_url, served.url):
            with socket.create_connection((LOOPBACK, urlsplit(url).port), 30) as plain:
                last = context.wrap_socket(plain, server_hostname=LOOPBACK) if url == served.url else plain
                with last:
                    last.sendall(A_REQUEST)
                    last.recv(1)
        return memory_mib(served.process, field)

    before = settled_mib("VmRSS")
    with contextlib.ExitStack() as held:
        for _ in range(count):
            peer = held.enter_context(socket.create_connection(address, 30))
            if shakes_hands:
                peer = held.enter_context(context.wrap_socket(peer, server_hostname=LOOPBACK))
            peer.sendall(sent)
        return settled_mib("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=2000)
    count = parser.parse_args().connections
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    print(f"| port | {count:,} connections, silent after | added memory at its peak, MiB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        certs = make_certs(Path(scratch) / "certs")
        for port, shakes_hands, sent, words in ROWS:
            with Extender(Path(scratch) / "log", certs, "--no-cluster") as served:
                added = added_mib(served, port, shakes_hands, sent, count)
            print(f"| {port} | {words} | {added:.0f} |", flush=True)


if __name__ == "__main__":
    main()
