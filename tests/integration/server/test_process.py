"""The running process: connections, the policy, logs and shutdown."""

import contextlib
import http.client
import json
import signal
import socket
import time
from urllib.parse import urlsplit

from extender.server.limits import Limits
from tests.harness.builders import pod
from tests.harness.extender import Extender, tls_context
from tests.harness.process import LOOPBACK
from tests.harness.waiting import wait_until

REQUEST = json.dumps({"Pod": pod("p"), "Nodes": {"items": []}}).encode()
UVICORN_IDLE_SECONDS, GO_IDLE_SECONDS = 5, 90


def connect(served):
    context = tls_context(served.certs / "client")
    port = urlsplit(served.url).port
    return contextlib.closing(http.client.HTTPSConnection(LOOPBACK, port, timeout=30, context=context))


def status_of(connection):
    with connection.getresponse() as response:
        response.read()
        return response.status


def refuses_connections(served):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, urlsplit(served.url).port)) != 0


def test_an_idle_connection_outlives_the_clients_pool_and_takes_a_large_body(served):
    with connect(served) as connection:
        connection.request("POST", "/filter", REQUEST)
        assert status_of(connection) == 200
        first = connection.sock

        time.sleep(UVICORN_IDLE_SECONDS + 0.5)
        connection.request("POST", "/filter", REQUEST + b" " * 2**24)
        assert (status_of(connection), connection.sock) == (200, first)
    assert Limits().seconds > GO_IDLE_SECONDS


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    with connect(served) as connection:
        connection.request("POST", "/filter", headers={"Content-Length": str(2**30)})
        assert status_of(connection) == 413


def test_a_new_policy_applies_and_a_bad_one_leaves_it_running(served):
    picky = pod("p", gpus=1, annotations={"acme.io/vram": "40Gi"})

    def refused():
        return not served.filter(picky, ["l4-c"])["NodeNames"]

    assert not refused()
    served.write_policy({"gpu": {"memoryAnnotations": ["acme.io/vram"]}})
    wait_until(refused, "the new policy")

    served.write_policy({"gpus": {}})
    wait_until(lambda: served.metric("reload_failed", file="policy"), "the alert")
    assert refused()
    assert "gpus: unknown key" in served.process.log.read_text()

    served.write_policy({})
    wait_until(lambda: not refused(), "the mended policy")
    assert served.metric("reload_failed", file="policy") == 0


def test_every_log_line_is_json_whatever_a_caller_sends(served):
    served.call("bind", {"PodName": "two\nlines", "Node": "cpu-a"})

    entries = [json.loads(line) for line in served.process.log.read_text().splitlines()]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
    assert "default/two\nlines" in [entry.get("pod") for entry in entries]


def test_a_call_under_way_is_finished_before_a_clean_exit(certs, tmp_path):
    with Extender(tmp_path / "log", certs, "--no-cluster") as served, connect(served) as connection:
        headers = {"Content-Length": str(len(REQUEST)), "Expect": "100-continue"}
        connection.request("POST", "/filter", headers=headers)
        assert b" 100 " in connection.sock.recv(1024)  # the verb is now waiting for its body

        served.process.signal(signal.SIGTERM)
        wait_until(lambda: refuses_connections(served), "the port to close")
        connection.send(REQUEST)

        assert status_of(connection) == 200
        wait_until(lambda: not served.process.running, "the exit")
        assert served.process.stop() == 0
