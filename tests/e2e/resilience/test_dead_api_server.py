"""Commands that keep running must stop when asked, also if the API server has frozen without a goodbye."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.e2e.rebalance.cluster import paused
from tests.e2e.rebalance.rebalancer import Rebalancer, evict_all
from tests.harness.builders import gpu_node, pod
from tests.harness.extender import COMMAND, Extender
from tests.harness.process import LOOPBACK, Process
from tests.harness.waiting import DEFAULT_TIMEOUT, wait_until
from tests.integration.server.peers import PATIENCE

# Calls for such a Lease wait 200 s, and others 30 s, so no exit within PATIENCE comes from their timeouts.
LONG_LEASE = "--lease-seconds=600"
# With this, a socket that is left open makes uvloop hang as it closes.
STRICT = {"PYTHONWARNINGS": "error::ResourceWarning"}


@pytest.fixture
def cleanup():
    with ExitStack() as made:
        yield made


@pytest.fixture
def new_extender(control_plane, certs, api, cleanup):
    def make(*flags, env=None):
        log = control_plane.new_path("extender", ".log")
        served = Extender(log, certs, "--kubeconfig", control_plane.kubeconfig, *flags)
        served.process = Process(served.process.command, log, env)
        cleanup.callback(served.close)
        return served

    return make


def electing(control_plane):
    return "--leader-elect", LONG_LEASE, f"--lease-name={control_plane.new_path('lease').name}"


def exit_codes(*processes, number=signal.SIGTERM):
    for process in processes:
        process.signal(number)
    wait_until(
        lambda: not any(process.running for process in processes),
        lambda: f"the exit of {[process.command for process in processes if process.running]}",
        PATIENCE,
    )
    return [process.stop() for process in processes]


def test_synced_commands_stop_and_a_bind_under_way_is_answered(control_plane, api, new_extender, cleanup):
    api.create(gpu_node("only"))
    waiting = api.create(pod("waiting"))
    alone = new_extender("--watch-timeout=600", env=STRICT)
    leader = new_extender(*electing(control_plane), "--bind-timeout=2")
    command = [*COMMAND, "top", "--watch", "--json", f"--kubeconfig={control_plane.kubeconfig}"]
    top = Process(command, control_plane.new_path("top", ".log")).start()
    cleanup.callback(top.kill)
    rebalancer, meters = cleanup.enter_context(Rebalancer(control_plane)).start(evict_all(), LONG_LEASE)
    leader.start()
    wait_until(lambda: leader.metric("leader") and meters.read("leader"), "the Leases to be taken")
    top.wait_until(lambda: "models" in top.log.read_text(), "the first map")
    leader.filter(waiting, ["only"])
    alone.start()

    with paused(control_plane.apiserver), ThreadPoolExecutor() as pool:
        under_way = pool.submit(leader.bind, waiting, "only")
        wait_until(lambda: leader.metric("holds", state="binding"), "the bind to be under way")
        assert exit_codes(alone.process, leader.process, rebalancer) == [0, 0, 0]
        assert exit_codes(top, number=signal.SIGINT) == [0]

    assert "did not confirm" in under_way.result()


def test_commands_stop_during_their_first_contact(control_plane, new_extender, cleanup, tmp_path):
    extenders = new_extender(env=STRICT), new_extender(*electing(control_plane))
    (policy := tmp_path / "policy.json").write_text(json.dumps(evict_all()))
    # It takes connections and never answers, like a frozen API server, but shows us when each has come.
    mute = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    mute.settimeout(DEFAULT_TIMEOUT)
    kubeconfig = control_plane.write_kubeconfig(server=f"https://{LOOPBACK}:{mute.getsockname()[1]}")
    once = [*COMMAND, "rebalance", f"--policy={policy}", f"--kubeconfig={kubeconfig}"]
    repeating = [*once, "--interval=1s", f"--host={LOOPBACK}", "--ops-port=0"]
    rebalancers = [Process(each, control_plane.new_path("rebalancer", ".log")) for each in (once, repeating)]

    with paused(control_plane.apiserver):
        for process in rebalancers:
            cleanup.callback(process.start().kill)
        for served in extenders:
            assert served.start(until="/livez").probe("/readyz") == 503
        for _ in rebalancers:
            cleanup.enter_context(mute.accept()[0])

        assert exit_codes(*(served.process for served in extenders), *rebalancers) == [0, 0, 1, 0]
