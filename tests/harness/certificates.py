"""Checks on certificates that need no server."""

import contextlib
import ssl

from cryptography import x509

from tests.harness.extender import tls_context


def hosts_of(pem):
    extensions = x509.load_pem_x509_certificate(pem.encode()).extensions
    return {str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value}


def handshake(server_directory, client_directory, host):
    """Run mutual TLS in memory, as strictly as Python 3.13 does, and return the client's common name."""
    contexts = tls_context(server_directory, ssl.Purpose.CLIENT_AUTH), tls_context(client_directory)
    for context in contexts:
        context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = contexts[0].wrap_bio(up, down, server_side=True)
    client = contexts[1].wrap_bio(down, up, server_hostname=host)
    for side in (client, server) * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return dict(pair for part in server.getpeercert()["subject"] for pair in part)["commonName"]
