"""Bare certificates, with neither key identifiers nor key usages, as old clusters have them."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def issue(directory, name, authority=None, address=None):
    """Writes tls.crt and tls.key. With no `authority` directory, they are a CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = subject, key
    if authority:
        issuer = x509.load_pem_x509_certificate((authority / "tls.crt").read_bytes()).subject
        signer = serialization.load_pem_private_key((authority / "tls.key").read_bytes(), None)
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    ).add_extension(x509.BasicConstraints(ca=not authority, path_length=None), True)
    if address:
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        builder = builder.add_extension(names, False)
    pem = serialization.Encoding.PEM
    directory.mkdir()
    (directory / "tls.crt").write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
    (directory / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return directory
