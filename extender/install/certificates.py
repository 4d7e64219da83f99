"""A private CA and the two leaves of mutual TLS, laid out as Kubernetes TLS Secrets are.

    ca/      tls.crt tls.key           signs the leaves; needed again only to renew them
    server/  ca.crt tls.crt tls.key    for the extender
    client/  ca.crt tls.crt tls.key    for kube-scheduler

kube-scheduler reads its CA file once, so the CA is long-lived and only the leaves are renewed.
"""

import ipaddress
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from extender.model.defaults import CA_DAYS, LEAF_DAYS
from extender.model.errors import InvalidInput, excerpt

CLIENT_NAME = "kube-scheduler"

_LOOPBACK = ("localhost", "127.0.0.1")
_CLOCK_SKEW = timedelta(hours=1)  # valid at once, even on a node whose clock is behind
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = re.compile(rf"(\*\.)?({_DNS_LABEL}\.)*{_DNS_LABEL}")


@dataclass(frozen=True)
class _Authority:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey


def write_certificates(out: Path, hosts: Sequence[str], *, days: int = LEAF_DAYS) -> None:
    """Create the certificates, or renew the leaves, keeping the CA, the keys and the earlier hosts."""
    names = [_alternative_name(host) for host in (*_LOOPBACK, *hosts)]
    try:
        names = list(dict.fromkeys([*_earlier_names(out / "server" / "tls.crt"), *names]))
        authority = _authority(out)
        _write_leaf(out / "server", authority, "kube-extender", ExtendedKeyUsageOID.SERVER_AUTH, names, days)
        _write_leaf(out / "client", authority, CLIENT_NAME, ExtendedKeyUsageOID.CLIENT_AUTH, [], days)
    except OSError as error:
        raise InvalidInput(f"cannot write certificates to {out}: {error.strerror}") from error


def _alternative_name(host: str) -> x509.GeneralName:
    name = host.strip().lower().removesuffix(".")
    try:
        return x509.IPAddress(ipaddress.ip_address(name.strip("[]")))
    except ValueError:
        if len(name) <= 253 and _DNS_NAME.fullmatch(name):
            return x509.DNSName(name)
    raise InvalidInput(f"host {excerpt(host)} is not a DNS name or an IP address; give no scheme or port")


def _earlier_names(path: Path) -> list[x509.GeneralName]:
    if not path.exists():
        return []
    values = (extension.value for extension in _read_certificate(path).extensions)
    return [name for value in values if isinstance(value, x509.SubjectAlternativeName) for name in value]


def _authority(out: Path) -> _Authority:
    certificate_path, key_path = out / "ca" / "tls.crt", out / "ca" / "tls.key"
    if not any((out / part / "tls.crt").exists() for part in ("ca", "server", "client")):
        return _new_authority(certificate_path, key_path)
    for path in (certificate_path, key_path):
        if not path.exists():
            raise InvalidInput(
                f"{out} holds certificates but {path} is missing, so they cannot be renewed; "
                "restore it, or start a new CA in an empty directory"
            )
    certificate, key = _read_certificate(certificate_path), _read_key(key_path)
    if certificate.public_key() != key.public_key():
        raise InvalidInput(f"{key_path} is not the key of {certificate_path}")
    if certificate.not_valid_after_utc <= datetime.now(UTC):
        raise InvalidInput(f"{certificate_path} has expired; start a new CA in an empty directory")
    return _Authority(certificate, key)


def _new_authority(certificate_path: Path, key_path: Path) -> _Authority:
    key = _key_at(key_path)
    name = "kube-extender-ca"
    certificate = (
        _template(name, key, datetime.now(UTC) + timedelta(days=CA_DAYS), is_ca=True)
        .issuer_name(_subject(name))
        .sign(key, hashes.SHA256())
    )
    _replace(certificate_path, _pem(certificate))
    return _Authority(certificate, key)


def _write_leaf(
    directory: Path,
    authority: _Authority,
    name: str,
    usage: x509.ObjectIdentifier,
    hosts: Sequence[x509.GeneralName],
    days: int,
) -> None:
    # With the key kept, a renewal is one rename, and no reader ever sees a mismatched pair.
    key = _key_at(directory / "tls.key")
    expiry = min(datetime.now(UTC) + timedelta(days=days), authority.certificate.not_valid_after_utc)
    builder = (
        _template(name, key, expiry, is_ca=False)
        .issuer_name(authority.certificate.subject)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), False)
        .add_extension(x509.ExtendedKeyUsage([usage]), False)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), False)
    _trust(directory / "ca.crt", authority.certificate)
    _replace(directory / "tls.crt", _pem(builder.sign(authority.key, hashes.SHA256())))


def _trust(bundle: Path, certificate: x509.Certificate) -> None:
    """Add the CA to a bundle, which during a change of CA also holds the other one."""
    present = bundle.read_bytes() if bundle.exists() else b""
    if _pem(certificate) not in present:
        _replace(bundle, _pem(certificate) + present)


def _template(
    name: str, key: ec.EllipticCurvePrivateKey, expiry: datetime, *, is_ca: bool
) -> x509.CertificateBuilder:
    # Python 3.13 refuses a chain that lacks key usages or key identifiers.
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .not_valid_after(expiry)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _key_at(path: Path) -> ec.EllipticCurvePrivateKey:
    if path.exists():
        return _read_key(path)
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    _replace(path, pem, mode=0o600)
    return key


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{path} is not an unencrypted PEM private key") from error
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InvalidInput(f"{path} is not an ECDSA key, so this command did not write it")
    return key


def _read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError as error:
        raise InvalidInput(f"{path} is not a PEM certificate") from error


def _replace(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Write by rename: a running extender may be reading the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).chmod(mode)
    Path(file.name).replace(path)
