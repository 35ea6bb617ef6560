"""Keys, authorities and certificates, as PEM. All keys are P-256."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
RENEWAL_MARGIN = LIFETIME / 3
# Kubeconfigs and pods hold copies of an authority that we cannot reach, so it must not run out.
AUTHORITY_LIFETIME = timedelta(days=36500)
CLOCK_SLACK = timedelta(days=1)  # A virtual machine's clock lags after its host has slept.


@dataclass(frozen=True)
class Pair:
    certificate: bytes
    key: bytes

    def __bytes__(self) -> bytes:
        return self.certificate + b"\n" + self.key


def split_pairs(joined: bytes) -> list[Pair]:
    """The reverse of `bytes`, also for several that were joined by line breaks."""
    parts = [part + b"\n" for part in joined.strip().split(b"\n\n")]
    return [Pair(*each) for each in zip(parts[::2], parts[1::2], strict=True)]


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())


def new_authority(name: str) -> Pair:
    key = new_key()
    subject = _subject(name, None)
    draft = _draft(subject, key, is_authority=True).issuer_name(subject)
    return Pair(_signed(draft, key), key)


def issue(
    authority: Pair,
    name: str,
    *,
    group: str | None = None,
    hosts: Sequence[str] = (),
    client: bool = False,
) -> Pair:
    """A certificate that serves `hosts`, if any, and may log in if it is a `client`'s."""
    key = new_key()
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    draft = _draft(_subject(name, group), key, is_authority=False).issuer_name(issuer)
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH] if client else []
    if hosts:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    return Pair(_signed(draft, authority.key), key)


def is_due(certificate: bytes, now: datetime) -> bool:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc - now < RENEWAL_MARGIN


def renewed(certificate: bytes, authorities: Sequence[Pair], now: datetime) -> bytes:
    """With new dates and nothing else changed, if it is due and one of these issued it."""
    if not is_due(certificate, now):
        return certificate
    old = x509.load_pem_x509_certificate(certificate)
    for authority in authorities:
        with suppress(ValueError, TypeError, InvalidSignature):
            old.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.certificate))
            break
    else:
        return certificate
    is_authority = old.subject == old.issuer
    new = x509.CertificateBuilder(
        issuer_name=old.issuer,
        subject_name=old.subject,
        public_key=old.public_key(),
        serial_number=x509.random_serial_number(),
        extensions=list(old.extensions),
    )
    new = new.not_valid_before(now - CLOCK_SLACK)
    new = new.not_valid_after(now + (AUTHORITY_LIFETIME if is_authority else LIFETIME))
    return new.sign(_load(authority.key), hashes.SHA256()).public_bytes(pem.Encoding.PEM)


def _draft(subject: x509.Name, key: bytes, *, is_authority: bool) -> x509.CertificateBuilder:
    public, now = _load(key).public_key(), datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SLACK)
        .not_valid_after(now + (AUTHORITY_LIFETIME if is_authority else LIFETIME))
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )


def _signed(draft: x509.CertificateBuilder, key: bytes) -> bytes:
    signer = _load(key)
    # Python 3.13 refuses a certificate that does not identify its signer's key.
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = draft.add_extension(signed_by, critical=False).sign(signer, hashes.SHA256())
    return certificate.public_bytes(pem.Encoding.PEM)


def _subject(name: str, group: str | None) -> x509.Name:
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _load(key: bytes) -> ec.EllipticCurvePrivateKey:
    return cast(ec.EllipticCurvePrivateKey, pem.load_pem_private_key(key, None))
