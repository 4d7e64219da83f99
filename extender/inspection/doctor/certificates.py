"""Whether the two ends of the mutual TLS would accept each other."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import NameOID

from extender.inspection.doctor.findings import Finding

FILES = ("ca.crt", "tls.crt", "tls.key")
_SOON = timedelta(days=14)  # time for a person to renew it
_RENEW = "run `helm upgrade` or `kube-extender certs` again; with cert-manager, look at its Certificate"


class Expected(NamedTuple):
    host: str | None  # that kube-scheduler dials
    client_names: list[str]


def check_certificates(
    ends: Mapping[str, Mapping[str, bytes]], expected: Expected, now: datetime
) -> list[Finding]:
    """`ends` has the files of `server` and, if they are known, of `client`."""
    chains, trusted, findings = {}, {}, []
    for end, files in ends.items():
        try:
            chains[end], trusted[end] = (
                x509.load_pem_x509_certificates(files[n]) for n in ("tls.crt", "ca.crt")
            )
            key = load_pem_private_key(files["tls.key"], password=None)
        except (KeyError, ValueError, TypeError, UnsupportedAlgorithm):
            return [Finding("fault", f"the {end} needs {', '.join(FILES)} as unencrypted PEM", _RENEW)]
        if key.public_key() != chains[end][0].public_key():
            findings.append(Finding("fault", f"the {end}'s key is not that of its certificate", _RENEW))
        findings += _dates(f"the {end}'s certificate", chains[end][0], now)
    findings += _names(chains, expected)
    if "client" not in ends:
        return [
            *findings,
            Finding("unchecked", "kube-scheduler's certificate is not in the release", "give --certs"),
        ]
    for end, other in ("server", "client"), ("client", "server"):
        if issuers := [ca for ca in trusted[other] if any(_issued(each, ca) for each in chains[end])]:
            findings += _dates(
                f"the CA of the {end}", max(issuers, key=lambda ca: ca.not_valid_after_utc), now
            )
        else:
            mend = f"put its CA in the {other}'s ca.crt, then restart kube-scheduler"
            findings.append(Finding("fault", f"the {other} does not trust the {end}'s certificate", mend))
    until = min(chain[0].not_valid_after_utc for chain in chains.values())
    return findings or [Finding("ok", f"server and client trust each other until {until:%Y-%m-%d}")]


def why_untrusted(served: bytes, authorities: bytes, host: str) -> str | None:
    """For a client that has these CAs and dials this host."""
    try:
        chain, trusted = map(x509.load_pem_x509_certificates, (served, authorities))
    except ValueError:
        return "the server's certificate or the caBundle is not PEM"
    if not any(_issued(each, ca) for each in chain for ca in trusted):
        return "the caBundle does not hold the CA of the server's certificate"
    return None if _covers(chain[0], host) else f"the server's certificate does not cover {host}"


def _dates(what: str, certificate: x509.Certificate, now: datetime) -> Iterator[Finding]:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if now < start:
        yield Finding("fault", f"{what} is not valid before {start:%Y-%m-%d %H:%M} UTC", "check the clocks")
    elif now > end:
        yield Finding("fault", f"{what} expired on {end:%Y-%m-%d}", _RENEW)
    elif end - now < min(_SOON, (end - start) / 4):  # short-lived ones are renewed later than that
        yield Finding("warning", f"{what} expires on {end:%Y-%m-%d}", _RENEW)


def _names(chains: Mapping[str, list[x509.Certificate]], expected: Expected) -> Iterator[Finding]:
    if (host := expected.host) and not _covers(chains["server"][0], host):
        mend = f"add it with `certs --host {host}` or the chart's tls.extraHosts"
        yield Finding(
            "fault", f"the server's certificate does not cover {host}, which kube-scheduler dials", mend
        )
    if expected.client_names and "client" in chains:
        names = [
            str(n.value) for n in chains["client"][0].subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        ]
        if not set(names) & set(expected.client_names):
            text = f"the extender does not admit the client's name, {', '.join(names) or 'which is empty'}"
            yield Finding("fault", text, "add it to the chart's tls.clientNames")


def _covers(certificate: x509.Certificate, host: str) -> bool:
    hosts = {
        str(name.value).lower()
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    }
    return not hosts.isdisjoint((host.lower(), "*." + host.lower().partition(".")[2]))


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True
