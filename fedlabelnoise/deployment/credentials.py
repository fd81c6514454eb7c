"""A federation's own certificate authority, the server's certificate, and the sites' keys."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

VALID_DAYS = 825


class Certificates(NamedTuple):
    authority: bytes
    server: bytes
    server_key: bytes


def certificates(hosts: Iterable[str]) -> Certificates:
    """Certify the server for `hosts`. The authority's key is thrown away, so it cannot leak."""
    authority, server = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    signs = dict.fromkeys(("digital_signature", "key_cert_sign", "crl_sign"), True)
    others = "content_commitment key_encipherment data_encipherment key_agreement"
    usage = x509.KeyUsage(
        **signs, **dict.fromkeys([*others.split(), "encipher_only", "decipher_only"], False)
    )
    root = (
        _draft("fedlabelnoise authority", authority, authority)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    leaf = (
        _draft("fedlabelnoise server", server, authority)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    )
    pems = (
        each.sign(authority, hashes.SHA384()).public_bytes(Encoding.PEM) for each in (root, leaf)
    )
    key = server.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Certificates(next(pems), next(pems), key)


def node_keys() -> tuple[bytes, bytes]:
    """Make a SuperNode's private and public key, in OpenSSH's formats as Flower reads them."""
    key = ec.generate_private_key(ec.SECP384R1())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private, key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
    return (
        x509.CertificateBuilder(
            issuer_name=_name("fedlabelnoise authority"),
            subject_name=_name(name),
            public_key=public,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=VALID_DAYS - 1),
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(issuer, critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
