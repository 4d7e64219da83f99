"""`kube-extender certs`."""

import shutil
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from extender.install.certificates import write_certificates
from extender.model.errors import InvalidInput
from tests.harness.certificates import handshake, hosts_of
from tests.harness.extender import COMMAND
from tests.harness.process import run


@pytest.fixture
def out(tmp_path):
    write_certificates(tmp_path / "out", ["Extender.Example.com.", "[2001:db8::1]"])
    return tmp_path / "out"


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*")}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "extender.example.com", "2001:db8::1"])
def test_mutual_tls_passes_strict_checks_for_each_host(out, host):
    assert handshake(out / "server", out / "client", host) == "kube-scheduler"


def test_the_server_certificate_cannot_pose_as_a_client(out):
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        handshake(out / "server", out / "server", "localhost")


def test_only_the_owner_can_read_a_key(out):
    assert [key.stat().st_mode & 0o777 for key in out.glob("*/tls.key")] == [0o600] * 3


def test_renewal_changes_only_the_leaves_and_keeps_the_earlier_hosts(out):
    with (out / "server/ca.crt").open("a") as bundle:
        bundle.write("# another CA, trusted during a change\n")
    before = contents(out)

    write_certificates(out, ["new.example.com"], days=30)

    changed = {str(path) for path, content in contents(out).items() if before[path] != content}
    assert changed == {"server/tls.crt", "client/tls.crt"}
    leaf = (out / "server/tls.crt").read_text()
    assert {"extender.example.com", "new.example.com"} <= hosts_of(leaf)
    left = x509.load_pem_x509_certificate(leaf.encode()).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(days=29) < left <= timedelta(days=30)
    handshake(out / "server", out / "client", "new.example.com")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda out: shutil.rmtree(out / "ca"), "is missing"),
        (lambda out: (out / "ca/tls.key").write_text("junk"), "not an unencrypted PEM private key"),
        (lambda out: (out / "ca/tls.crt").write_text("junk"), "not a PEM certificate"),
        (lambda out: shutil.copy(out / "client/tls.key", out / "ca"), "is not the key of"),
    ],
    ids=["lost", "bad key", "bad certificate", "wrong key"],
)
def test_a_damaged_ca_is_reported_and_never_replaced(out, damage, cause):
    damage(out)
    before = contents(out)

    with pytest.raises(InvalidInput, match=cause):
        write_certificates(out, [])

    assert contents(out) == before


@pytest.mark.parametrize("host", ["https://extender", "extender:8443", "", "a,b", "bücher.example"])
def test_a_bad_host_is_refused_before_anything_is_written(tmp_path, host):
    with pytest.raises(InvalidInput, match="not a DNS name or an IP address"):
        write_certificates(tmp_path / "out", [host])

    assert not (tmp_path / "out").exists()


def test_a_file_in_place_of_the_directory_is_reported(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(InvalidInput, match="cannot write certificates"):
        write_certificates(tmp_path / "file", [])


def test_flags_come_from_the_environment_but_not_the_address_that_serve_listens_on(tmp_path):
    env = {"KUBE_EXTENDER_OUT": str(tmp_path), "KUBE_EXTENDER_CERT_HOSTS": "a b", "KUBE_EXTENDER_HOST": "c"}

    run(*COMMAND, "certs", env=env)

    assert hosts_of((tmp_path / "server/tls.crt").read_text()) == {"localhost", "127.0.0.1", "a", "b"}
