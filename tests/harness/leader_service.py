"""Stands in for the Service that selects the leader label."""

import contextlib
import selectors
import socket
import socketserver
import threading

from tests.harness.api import CACHED
from tests.harness.process import LOOPBACK

LEADER_LABEL = "kube-extender.io/leader"


class LeaderService(socketserver.ThreadingTCPServer):
    """A context manager. As with kube-proxy, a connection stays with the pod that it first reached."""

    request_queue_size = 1024

    def __init__(self, api, ports_by_pod):
        super().__init__((LOOPBACK, 0), None)
        self.url = f"https://{LOOPBACK}:{self.server_address[1]}"
        self._api = api
        self._ports = ports_by_pod
        self._endpoints = []
        self._closing = threading.Event()
        self._workers = [threading.Thread(target=job) for job in (self.serve_forever, self._follow_label)]

    def __enter__(self):
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.shutdown()
        for worker in self._workers:
            worker.join()
        self.server_close()

    def labelled(self, **params):
        pods = self._api.list("Pod", labelSelector=LEADER_LABEL, **params)
        return sorted(pod["metadata"]["name"] for pod in pods)

    def finish_request(self, request, client_address):
        for pod in self._endpoints[:1]:
            with (
                contextlib.suppress(OSError),
                socket.create_connection((LOOPBACK, self._ports[pod]), timeout=30) as upstream,
            ):
                self._splice({request: upstream, upstream: request})

    def _follow_label(self):
        while not self._closing.wait(0.25):
            self._endpoints = self.labelled(**CACHED)

    def _splice(self, peers):
        for end in peers:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with selectors.DefaultSelector() as selector:
            for end, peer in peers.items():
                selector.register(end, selectors.EVENT_READ, peer)
            while not self._closing.is_set():
                for key, _ in selector.select(0.2):
                    if not (data := key.fileobj.recv(2**16)):
                        return
                    key.data.sendall(data)
