"""LowNodeUtilization on what stand-ins for metrics-server and Prometheus report."""

import asyncio
import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from extender.kube.api import ApiError
from extender.kube.read_once import connected
from extender.kube.usage import from_metrics_server, from_prometheus
from tests.e2e.rebalance.cluster import app, small_nodes
from tests.e2e.rebalance.rebalancer import name_of
from tests.harness.process import LOOPBACK, free_port
from tests.harness.rebalance_policies import policy_document

NODE_METRICS, POD_METRICS = (("GET", f"/apis/metrics.k8s.io/v1beta1/{kind}") for kind in ("nodes", "pods"))
QUERY = 'avg by (instance) (busy{mode!="idle"}) + 0'


class _Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked = url.path, parse_qs(url.query), self.headers["Authorization"]
        status, body = self.server.reply
        self.send_response(status)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def prometheus():
    with HTTPServer((LOOPBACK, 0), _Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def web(cluster):
    """The names of four pods on the node `hot`. By their requests, every node is idle."""
    cluster.given(small_nodes("hot", "cold"), app("web", {"hot": 4}))
    return [each["metadata"]["name"] for each in cluster.pods("web")]


def low_utilization(resource, source, provider):
    args = {"thresholds": {resource: 25}, "targetThresholds": {resource: 70}, "metricsUtilization": source}
    return policy_document({"LowNodeUtilization": args}, metricsProviders=[provider])


def by_prometheus(port, secret):
    token = {"secretReference": {"namespace": "default", "name": secret}}
    address = {"url": f"http://{LOOPBACK}:{port}/", "authToken": token}
    source = {"source": "Prometheus", "prometheus": {"query": QUERY}}
    return low_utilization("MetricResource", source, {"source": "Prometheus", "prometheus": address})


def vector(*samples):
    result = [{"metric": {"instance": name}, "value": [0, value]} for name, value in samples]
    return 200, {"status": "success", "data": {"resultType": "vector", "result": result}}


def node_samples(**usages):
    return 200, {"items": [{"metadata": {"name": name}, "usage": usage} for name, usage in usages.items()]}


def cpu(amount):
    return {"cpu": amount, "memory": "1024Ki"}


def read(rebalancer, source, *arguments):
    async def ask():
        async with connected(rebalancer.kubeconfig) as client:
            return await source(client, *arguments)

    return asyncio.run(ask())


def test_metrics_server(cluster, rebalancer, proxy, web):
    measured = low_utilization("cpu", {"source": "KubernetesMetrics"}, {"source": "KubernetesMetrics"})
    plan = rebalancer.plan(measured)  # none is installed
    assert plan["moves"] == []
    assert "real usage is not known: metrics-server" in plan["notes"][0]

    pods = [
        {"metadata": {"namespace": "default", "name": name}, "containers": [{"usage": cpu("750m")}] * 2}
        for name in web
    ]
    proxy.replies[POD_METRICS] = 200, {"items": pods}
    for reply, cause in [
        ((503, {"message": "overloaded"}), "overloaded"),
        ((200, []), "an unreadable reply"),
        ((200, {"items": [{"metadata": {}}]}), "an unreadable reply"),
        (node_samples(hot=cpu("plenty")), "is not a quantity"),
    ]:
        proxy.replies[NODE_METRICS] = reply
        with pytest.raises(ApiError, match=cause):
            read(rebalancer, from_metrics_server)
    proxy.replies[NODE_METRICS] = node_samples(hot=cpu("9"), cold={"memory": "1Gi"})
    assert read(rebalancer, from_metrics_server).nodes == {"hot": {"cpu": 9000, "memory": 2**20}}

    proxy.replies[NODE_METRICS] = node_samples(hot=cpu("9000000000n"), cold=cpu("100000u"))
    moves = rebalancer.apply(measured)
    assert [re.search(r"\d+%", move["reason"])[0] for move in moves] == ["90%", "75%"]
    assert cluster.spread("web") == {"hot": 2, "cold": 2}


def test_prometheus(cluster, rebalancer, prometheus, web):
    def ask(secret=None, port=prometheus.server_port):
        return read(rebalancer, from_prometheus, f"http://{LOOPBACK}:{port}", QUERY, secret)

    for prometheus.reply, cause in [
        ((400, {"status": "error", "error": "parse error"}), "status 400"),
        ((200, b"<html>\xff"), "must give a vector"),
        ((200, {"data": {"resultType": "scalar", "result": [0, "1"]}}), "must give a vector"),
        ((200, b" " * (32 * 2**20 + 1)), "over 32 MiB"),
        (vector(("hot", "90")), "values from 0 to 1"),
        (vector(("hot", "+Inf")), "values from 0 to 1"),
        (vector(("cold", "0.9"), ("cold", "0")), "one sample for each"),
    ]:
        with pytest.raises(ApiError, match=cause):
            ask()
    with pytest.raises(ApiError, match="no answer"):
        ask(port=free_port())
    prometheus.reply = vector(("hot", "0.9"), ("cold", "NaN"))
    assert ask().nodes == {"hot": {"MetricResource": 0.9}}
    assert prometheus.asked == ("/api/v1/query", {"query": [QUERY]}, None)

    for name, key in (("token", "prometheusAuthToken"), ("other", "token")):
        cluster.api.create({"kind": "Secret", "metadata": {"name": name}, "stringData": {key: "sesame\n"}})
    for name, cause in (("absent", "not found"), ("other", "no readable key prometheusAuthToken")):
        with pytest.raises(ApiError, match=cause):
            ask(("default", name))
    prometheus.reply = vector(("hot", "0.9"), ("cold", "0.1"))
    (move,) = rebalancer.apply(by_prometheus(prometheus.server_port, "token"))
    assert (move["result"], move["landedOn"], prometheus.asked[2]) == ("moved", "cold", "Bearer sesame")
    assert cluster.evicted() == [name_of(move)]
