"""A client that times filter + prioritize over one kept-alive TLS connection."""

import http.client
import time
from urllib.parse import urlsplit

import orjson

from benchmarks import objects
from tests.harness import builders
from tests.harness.extender import tls_context

CANDIDATES = 500
ZONE_CONSTRAINT = {"topologySpreadConstraints": [builders.spread_constraint({"app": "app-1"})]}
# Counts a fiftieth of the cluster's pods, looking in every namespace.
SPREAD_RULE = {
    "topologyKey": builders.ZONE,
    "maxSkew": 1,
    "maxPerDomain": 100_000,
    "labelSelector": {"matchLabels": {"team": "team-1"}},
    "namespaceSelector": {},
}


class Caller:
    def __init__(self, url, certs, nodes, by_annotation=False):
        self._by_annotation = by_annotation
        address = urlsplit(url)
        context = tls_context(certs / "client")
        self._connection = http.client.HTTPSConnection(
            address.hostname, address.port, timeout=30, context=context
        )
        self._nodes = nodes
        self._calls = 0

    def cycle(self):
        """Seconds for each verb: a new GPU pod with a zone constraint, and the next 500 nodes."""
        self._calls += 1
        spec = {} if self._by_annotation else ZONE_CONSTRAINT
        pod = objects.fat_pod(10**6 + self._calls, gpus=1, app="app-1", namespace="team-1", **spec)
        if self._by_annotation:
            pod["metadata"]["annotations"]["kube-extender.io/spread"] = orjson.dumps(SPREAD_RULE).decode()
        names = [objects.node_name((self._calls * CANDIDATES + n) % self._nodes) for n in range(CANDIDATES)]
        body = orjson.dumps({"Pod": pod, "Nodes": None, "NodeNames": names})
        filter_seconds, filtered = self._post("/filter", body)
        prioritize_seconds, scores = self._post("/prioritize", body)
        if filtered["NodeNames"] != names or not any(entry["Score"] for entry in scores):
            raise RuntimeError(f"unexpected answer: {filtered.get('Error')}")
        return filter_seconds, prioritize_seconds

    def _post(self, path, body):
        started = time.perf_counter()
        self._connection.request("POST", path, body, {"Content-Type": "application/json"})
        reply = self._connection.getresponse().read()
        return time.perf_counter() - started, orjson.loads(reply)


def probe(url, certs, nodes, started, stop, results, seconds):
    """For a process of its own: call until told to stop, then report every verb's time."""
    caller, times = Caller(url, certs, nodes), []
    caller.cycle()
    started.set()
    deadline = time.monotonic() + seconds
    while not stop.wait(0.01) and time.monotonic() < deadline:
        times.extend(caller.cycle())
    results.put(times)
