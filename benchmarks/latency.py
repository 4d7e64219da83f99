"""A client that times filter + prioritize over one kept-alive TLS connection."""

import http.client
import time
from urllib.parse import urlsplit

import orjson

from benchmarks import objects
from tests.harness import builders
from tests.harness.dra_builders import claiming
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
    def __init__(self, url, certs, nodes, by_annotation=False, offered=CANDIDATES, template=None):
        """With a claim `template`, the pods ask for their GPUs by that."""
        self._offered, self._template = offered, template
        self._by_annotation = by_annotation
        address = urlsplit(url)
        context = tls_context(certs / "client")
        self._connection = http.client.HTTPSConnection(
            address.hostname, address.port, timeout=30, context=context
        )
        self._nodes = nodes
        self._calls = 0

    def cycle(self):
        """Seconds for each verb: a new GPU pod with a zone constraint, and the next nodes in turn."""
        self._calls += 1
        spec = {} if self._by_annotation else ZONE_CONSTRAINT
        pod = objects.fat_pod(
            10**6 + self._calls, gpus=0 if self._template else 1, app="app-1", namespace="team-1", **spec
        )
        if self._template:
            pod = claiming(pod, template=self._template)
        if self._by_annotation:
            pod["metadata"]["annotations"]["kube-extender.io/spread"] = orjson.dumps(SPREAD_RULE).decode()
        names = [
            objects.node_name((self._calls * self._offered + n) % self._nodes) for n in range(self._offered)
        ]
        body = orjson.dumps({"Pod": pod, "Nodes": None, "NodeNames": names})
        filter_seconds, filtered = self._post("/filter", body)
        prioritize_seconds, scores = self._post("/prioritize", body)
        if filtered["NodeNames"] != names or not any(entry["Score"] for entry in scores):
            raise RuntimeError(f"unexpected answer: {str(filtered)[-300:]} {scores[:3]}")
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
