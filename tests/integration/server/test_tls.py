"""Who reaches the verbs, and certificates that change while serving."""

import shutil
import socket
import ssl
from urllib.parse import urlsplit

import httpx
import pytest

from tests.harness.extender import Extender, tls_context
from tests.harness.process import LOOPBACK
from tests.harness.waiting import wait_until
from tests.integration.server.issuing import issue

BINDING = {"PodName": "absent", "Node": "cpu-a"}


def bind_as(served, identity):
    """The status of a bind on a new connection."""
    context = ssl.create_default_context(cafile=served.certs / "client" / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(identity / "tls.crt", identity / "tls.key")
    with httpx.Client(verify=context, trust_env=False, timeout=30) as client:
        return client.post(f"{served.url}/bind", json=BINDING).status_code


def assert_refused(served, identity):
    before = served.metric("requests_total")
    with pytest.raises(httpx.TransportError):
        bind_as(served, identity)
    assert bind_as(served, served.certs / "client") == 200
    assert served.metric("requests_total") == before + 1


def presented(served):
    context = tls_context(served.certs / "client")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection((LOOPBACK, urlsplit(served.url).port), 30) as plain,
        context.wrap_socket(plain, server_hostname=LOOPBACK) as connection,
    ):
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(True))


@pytest.fixture(scope="module")
def any_name(certs, tmp_path_factory):
    """Without --client-name, so that only the handshake stands in the way."""
    directory = tmp_path_factory.mktemp("any-name")
    with Extender(directory / "log", shutil.copytree(certs, directory / "certs"), "--no-cluster") as running:
        yield running


def test_a_caller_without_a_certificate_reaches_no_verb(any_name):
    assert_refused(any_name, None)


def test_the_servers_own_certificate_is_no_client_certificate(any_name):
    assert_refused(any_name, any_name.certs / "server")


def test_the_right_name_from_another_authority_is_refused(any_name, tmp_path):
    assert_refused(any_name, issue(tmp_path / "leaf", "kube-scheduler", issue(tmp_path / "ca", "other")))


def test_another_name_from_the_same_authority_is_refused_by_client_name(served, any_name, tmp_path):
    neighbour = issue(tmp_path / "leaf", "neighbour", served.certs / "ca")

    assert_refused(served, neighbour)
    assert bind_as(any_name, neighbour) == 200


def test_probes_need_no_certificate_and_their_port_has_no_verbs(served):
    with httpx.Client(base_url=served.ops_url, trust_env=False, timeout=30) as client:
        assert {client.get(path).status_code for path in ("/livez", "/readyz", "/healthz", "/metrics")} == {
            200
        }
        assert client.post("/bind", json=BINDING).status_code == 404


def test_a_certificate_is_swapped_under_load_and_a_mismatched_pair_is_ignored(any_name, tmp_path):
    served, mounted = any_name, any_name.certs / "server"
    old = presented(served)
    new = issue(tmp_path / "new", "kube-extender", served.certs / "ca", LOOPBACK)

    def under_load(condition):
        assert "--no-cluster" in served.call("bind", BINDING)["Error"]  # on a connection that stays open
        assert bind_as(served, served.certs / "client") == 200
        return condition

    shutil.copy(new / "tls.crt", mounted)
    wait_until(lambda: under_load(served.metric("reload_failed", file="tls")), "the alert")
    assert presented(served) == old

    shutil.copy(new / "tls.key", mounted)
    wait_until(lambda: under_load(presented(served) == (new / "tls.crt").read_text()), "the new certificate")
    assert served.metric("reload_failed", file="tls") == 0
