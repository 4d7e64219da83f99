"""TLS whose files can be replaced while connections are open."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from extender.model.errors import InvalidInput
from extender.model.parsing.documents import decode_text, read_file
from extender.telemetry.metrics import Metrics

_MAX_PEM_MIB = 1  # the most that a Secret holds


@dataclass(frozen=True)
class TlsSettings:
    certificate: Path
    key: Path
    client_ca: Path
    client_names: tuple[str, ...] = ()


class ServerTls:
    def __init__(self, settings: TlsSettings, metrics: Metrics, is_mutual: bool = True) -> None:
        self.settings = settings
        self.client_names = settings.client_names if is_mutual else ()
        self._is_mutual = is_mutual
        self._metrics = metrics
        self._current: ssl.SSLContext | None = None
        # The listener keeps this context for life, and each handshake switches to the current one.
        self.listening = _new_context(is_mutual)
        self.listening.sni_callback = self._switch

    def load(self) -> None:
        settings, context = self.settings, _new_context(self._is_mutual)
        leaf, authorities = _certificates(settings.certificate)[0], _certificates(settings.client_ca)
        if leaf.not_valid_after_utc < datetime.now(UTC):
            raise InvalidInput(f"{settings.certificate}: expired on {leaf.not_valid_after_utc:%Y-%m-%d}")
        context.load_verify_locations(cadata=b"".join(ca.public_bytes(Encoding.DER) for ca in authorities))
        read_file(settings.key, _MAX_PEM_MIB)  # for its error, which names the file
        try:
            context.load_cert_chain(settings.certificate, settings.key, password="")
        except OSError as error:
            raise InvalidInput(
                f"{settings.key} must be the unencrypted key of {settings.certificate}, "
                f"both in plain ASCII PEM: {error.strerror}"
            ) from None
        self._current = context
        expiry = self._metrics.certificate_expiry
        expiry.labels("server").set(leaf.not_valid_after_utc.timestamp())
        expiry.labels("client_ca").set(max(ca.not_valid_after_utc for ca in authorities).timestamp())

    def _switch(self, connection: Any, _server_name: str | None, _context: Any) -> None:
        connection.context = self._current


def _new_context(is_mutual: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED if is_mutual else ssl.CERT_NONE
    # A resumed session would skip the check against a new CA, and kube-scheduler never resumes.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context


def _certificates(path: Path) -> list[x509.Certificate]:
    raw = read_file(path, _MAX_PEM_MIB)
    try:
        return x509.load_pem_x509_certificates(decode_text(raw).encode())
    except ValueError:
        raise InvalidInput(f"{path}: not a PEM certificate") from None
