"""The real process, with the limits that it sets for itself."""

import resource
import sys
from urllib.parse import urlsplit

import pytest

from extender.model.parsing.documents import MIB
from extender.server.limits import MAX_HEAD_BYTES, Limits
from tests.harness.extender import Extender, tls_context
from tests.harness.waiting import wait_until
from tests.integration.server.peers import GET, PATIENCE, Peers, is_cut, post, rest, status

SOFT_FILES, HARD_FILES = 64, 400
SCHEMA = b"GET /openapi.json HTTP/1.1\r\n\r\n"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")


@pytest.fixture(scope="module")
def cramped(certs, tmp_path_factory):
    """With too few file descriptors for the usual limits."""
    served = Extender(tmp_path_factory.mktemp("cramped") / "log", certs, "--no-cluster", "--max-body-mib=1")
    script = f'ulimit -Sn {SOFT_FILES}; ulimit -Hn {HARD_FILES}; exec "$@"'
    served.process.command[:0] = ["sh", "-c", script, "sh"]
    served.main, served.ops = urlsplit(served.url).port, urlsplit(served.ops_url).port
    served.tls = tls_context(certs / "client")
    with served:
        yield served


@pytest.fixture
def peers():
    with Peers() as made:
        yield made


def test_a_flood_on_both_ports_locks_nobody_out(cramped, peers):
    scheduler = peers.open(cramped.main, SCHEMA, cramped.tls)
    assert status(scheduler) == 200

    for port in (cramped.main, cramped.ops) * Limits().new:
        peers.open(port)

    assert status(peers.open(cramped.ops, GET)) == 200
    assert status(peers.open(cramped.main, SCHEMA, cramped.tls)) == 200
    assert status(scheduler, SCHEMA) == 200
    assert cramped.process.log.read_text().count("longest-silent") == 2


def test_a_port_recovers_from_running_out_of_file_descriptors(cramped, peers):
    resource.prlimit(cramped.process.pid, resource.RLIMIT_NOFILE, (3, HARD_FILES))
    try:
        probe = peers.open(cramped.ops, GET)
        wait_until(lambda: "new connections have to wait" in cramped.process.log.read_text(), "the warning")
    finally:
        resource.prlimit(cramped.process.pid, resource.RLIMIT_NOFILE, (HARD_FILES, HARD_FILES))

    assert status(probe) == 200


def test_the_ops_port_takes_no_large_body(cramped, peers):
    peer = peers.open(cramped.ops, post(2**30, b"/metrics"))

    assert status(peer) == 405
    wait_until(lambda: is_cut(peer, bytes(MAX_HEAD_BYTES)), "the body to be refused", PATIENCE)


def test_unfinished_bodies_share_twice_the_limit_of_one_and_a_cut_logs_no_bad_request(cramped, peers):
    sizes = MIB - 1, MIB // 2 + 1000, MIB // 2 + 1000
    largest, *others = (peers.open(cramped.main, post(MIB) + bytes(size), cramped.tls) for size in sizes)

    assert rest(largest) == b""
    wait_until(lambda: cramped.metric("requests_total", outcome="invalid"), "the verb to end")
    assert "bad request" not in cramped.process.log.read_text()
    assert [status(peer, bytes(MIB - sizes[1])) for peer in others] == [400, 400]  # read, and not JSON
