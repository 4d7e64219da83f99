"""What production does to an extender. Each has struck when its block begins, and is over after it."""

import math
import signal
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from extender.install.certificates import write_certificates
from tests.harness.extender import tls_context
from tests.harness.process import LOOPBACK
from tests.harness.replicas import assert_stands_by, binds_sent_by, wait_binds, wait_leads
from tests.harness.waiting import wait_until


@contextmanager
def killed(replicas):
    extender = replicas.leader().extender
    extender.process.kill()
    yield
    extender.start()


@contextmanager
def api_server_restarted(replicas):
    replicas.plane.apiserver.kill()
    try:
        yield
    finally:
        replicas.plane.restart_apiserver()


@contextmanager
def watch_cut(replicas):
    proxy = replicas.leader().proxy
    proxy.faults.watch_delay = math.inf  # so that the cut loses events
    yield
    wait_binds(replicas.leader(), 10)
    proxy.cut_watches()
    proxy.faults.watch_delay = 0


@contextmanager
def watch_silenced(replicas):
    """Needs a short --watch-timeout. The dead connections stay open: the extender has to give them up."""
    leader = replicas.leader()
    leader.proxy.faults.silent = True
    yield
    wait_until(lambda: leader.extender.metric("cache_stale"), "the cache to be reported stale")
    leader.proxy.faults.silent = False


@contextmanager
def watch_expired(replicas):
    leader = replicas.leader()
    proxy, lists = leader.proxy, leader.proxy.seen["list", "pods"]
    proxy.faults.list_delay = math.inf
    proxy.expire_watches("event")
    yield
    wait_until(lambda: proxy.seen["list", "pods"] > lists, "a new list")
    proxy.faults.list_delay = 0


@contextmanager
def certificates_rotated(replicas):
    extender = replicas.leader().extender
    old = _served_serial(extender)
    write_certificates(replicas.certs, [LOOPBACK], days=30)
    wait_until(lambda: _served_serial(extender) != old, "the new certificate to be served")
    yield


def _served_serial(extender):
    with (
        socket.create_connection((LOOPBACK, urlsplit(extender.url).port), timeout=30) as plain,
        tls_context(extender.certs / "client").wrap_socket(plain, server_hostname=LOOPBACK) as secured,
    ):
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True)).serial_number


@contextmanager
def frozen(replica):
    replica.extender.process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        replica.extender.process.signal(signal.SIGCONT)


@contextmanager
def leader_frozen_past_its_lease(replicas):
    old = replicas.leader()
    new = replicas.other_than(old)
    with frozen(old):
        yield
        wait_leads(new)
        replicas.wait_label_on(new)
        wait_binds(new, 10)
    assert_stands_by(old)


@contextmanager
def lease_moved_and_back_during_a_slow_list(replicas):
    first = replicas.leader()
    second = replicas.other_than(first)
    with frozen(first):
        first.proxy.faults.watch_delay = first.proxy.faults.list_delay = math.inf
        wait_leads(second)
    lists = first.proxy.seen["list", "pods"]
    wait_binds(second, 10)
    sent = binds_sent_by(first)
    second.extender.process.stop()
    yield
    # The list for the takeover: the first has the Lease again, but has seen none of the second's binds.
    wait_until(lambda: first.proxy.seen["list", "pods"] > lists, "a new list")
    assert replicas.lease_holder() == replicas.name_of(first)
    assert_stands_by(first)
    assert binds_sent_by(first) == sent
    first.proxy.heal()


_ON_ONE_REPLICA = (
    killed,
    api_server_restarted,
    watch_cut,
    watch_silenced,
    watch_expired,
    certificates_rotated,
)
_ON_TWO_REPLICAS = (leader_frozen_past_its_lease, lease_moved_and_back_during_a_slow_list)


def every_fault(*in_each_run):
    """Parametrizes a test. A burst is costly, so the faults that are not named here are `long`."""
    marked = (
        pytest.param(fault, marks=() if fault in in_each_run else pytest.mark.long)
        for fault in (*_ON_ONE_REPLICA, *_ON_TWO_REPLICAS)
    )
    return pytest.mark.parametrize("fault", list(marked))


def scene_for(fault, start_replicas, *flags):
    if fault in _ON_TWO_REPLICAS:
        return start_replicas(*flags, lease_seconds=3)
    return start_replicas(*flags, "--watch-timeout=2")
