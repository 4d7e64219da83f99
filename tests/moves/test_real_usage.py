"""LowNodeUtilization on what stand-ins for metrics-server and Prometheus report."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.harness.process import LOOPBACK, free_port
from tests.moves.rebalancer import assert_as_planned, name_of, policy
from tests.moves.scene import app, small_nodes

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
def web(scene):
    """The names of four pods on the node `hot`. By their requests, every node is idle."""
    scene.given(small_nodes("hot", "cold"), app("web", {"hot": 4}))
    return [each["metadata"]["name"] for each in scene.pods("web")]


def low_utilization(resource, source, provider):
    args = {"thresholds": {resource: 25}, "targetThresholds": {resource: 70}, "metricsUtilization": source}
    return policy("LowNodeUtilization", args, metricsProviders=[provider])


def by_prometheus(port, secret=None):
    address = {"url": f"http://{LOOPBACK}:{port}/"}
    if secret:
        address["authToken"] = {"secretReference": {"namespace": "default", "name": secret}}
    source = {"source": "Prometheus", "prometheus": {"query": QUERY}}
    return low_utilization("MetricResource", source, {"source": "Prometheus", "prometheus": address})


def vector(*samples):
    result = [{"metric": {"instance": name}, "value": [0, value]} for name, value in samples]
    return 200, {"status": "success", "data": {"resultType": "vector", "result": result}}


def node_samples(**usages):
    return 200, {"items": [{"metadata": {"name": name}, "usage": usage} for name, usage in usages.items()]}


def cpu(amount):
    return {"cpu": amount, "memory": "1024Ki"}


def assert_idle(plan, cause):
    assert plan["moves"] == []
    assert cause in "\n".join(plan["notes"])


def test_metrics_server(scene, rebalancer, proxy, web):
    measured = low_utilization("cpu", {"source": "KubernetesMetrics"}, {"source": "KubernetesMetrics"})
    assert_idle(rebalancer.plan(measured), "real usage is not known: metrics-server")  # none is installed

    pods = [
        {"metadata": {"namespace": "default", "name": name}, "containers": [{"usage": cpu("750m")}] * 2}
        for name in web
    ]
    proxy.replies[POD_METRICS] = 200, {"items": pods}
    for reply, cause in [
        ((503, {"message": "overloaded"}), "overloaded"),
        ((200, []), "an unreadable reply"),
        ((200, {"items": [{"metadata": {}}]}), "an unreadable reply"),
        (node_samples(hot=cpu("plenty"), cold=cpu("0")), "is not a quantity"),
        (node_samples(hot=cpu("9"), cold={"memory": "1Gi"}), "1 node(s) have no usage sample"),
    ]:
        proxy.replies[NODE_METRICS] = reply
        assert_idle(rebalancer.plan(measured), cause)

    proxy.replies[NODE_METRICS] = node_samples(hot=cpu("9000000000n"), cold=cpu("100000u"))
    planned = rebalancer.plan(measured)["moves"]
    assert [move["reason"].split(": ")[1][:13] for move in planned] == ["cpu is at 90%", "cpu is at 75%"]
    assert_as_planned(rebalancer.apply(measured), planned)
    assert scene.spread("web") == {"hot": 2, "cold": 2}


def test_prometheus(scene, rebalancer, prometheus, web):
    port = prometheus.server_port
    assert_idle(rebalancer.plan(by_prometheus(free_port())), "Prometheus: no answer")
    for prometheus.reply, cause in [
        ((400, {"status": "error", "error": "parse error"}), "status 400"),
        ((200, b"<html>\xff"), "must give a vector"),
        ((200, {"data": {"resultType": "scalar", "result": [0, "1"]}}), "must give a vector"),
        ((200, b" " * (32 * 2**20 + 1)), "over 32 MiB"),
        (vector(("hot", "90"), ("cold", "0")), "values from 0 to 1"),
        (vector(("hot", "+Inf"), ("cold", "0")), "values from 0 to 1"),
        (vector(("hot", "0.9"), ("cold", "0.9"), ("cold", "0")), "one sample for each"),
        (vector(("hot", "0.9"), ("cold", "NaN")), "1 node(s) have no usage sample"),
    ]:
        assert_idle(rebalancer.plan(by_prometheus(port)), cause)
    assert prometheus.asked == ("/api/v1/query", {"query": [QUERY]}, None)

    prometheus.reply = vector(("hot", "0.9"), ("cold", "0.1"))
    for name, key in (("token", "prometheusAuthToken"), ("other", "token")):
        scene.api.create({"kind": "Secret", "metadata": {"name": name}, "stringData": {key: "sesame\n"}})
    assert_idle(rebalancer.plan(by_prometheus(port, "absent")), "not found")
    assert_idle(rebalancer.plan(by_prometheus(port, "other")), "no readable key prometheusAuthToken")
    (move,) = rebalancer.apply(by_prometheus(port, "token"))
    assert (move["result"], move["landedOn"], prometheus.asked[2]) == ("moved", "cold", "Bearer sesame")
    assert scene.evicted() == [name_of(move)]
