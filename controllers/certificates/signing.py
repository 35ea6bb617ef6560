"""Each signer's rules, and the certificate for a request that meets them.

Only the subject, the key and the alternative names come from the request: never its other
extensions. One authority vouches for the API server and the kubelets, so unlike Kubernetes we
refuse a serving certificate for a name or address by which clients know another of them.
"""

import base64
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wherry.api.extensions import kubelet_host_name
from wherry.api.types import CertificateSigningRequestSpec
from wherry.failure import Failure

from .life_cycle import CLIENT, KUBELET_CLIENT, KUBELET_SERVING

LONGEST, SHORTEST = timedelta(days=365), timedelta(minutes=10)
BACKDATE = timedelta(minutes=5)  # For clients whose clocks are behind.
NODE_PREFIX = "system:node:"


class Refused(Exception):
    """The request breaks its signer's rules, and always will."""


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    key: EllipticCurvePrivateKey

    @classmethod
    def load(cls, certificate: str, key: str) -> Self:
        loaded = serialization.load_pem_private_key(key.encode(), password=None)
        if not isinstance(loaded, EllipticCurvePrivateKey):
            raise Failure("cannot sign certificates: ca.key is not an elliptic-curve key")
        return cls(x509.load_pem_x509_certificate(certificate.encode()), loaded)


def issue(
    spec: CertificateSigningRequestSpec,
    authority: Authority,
    server_names: Collection[str],
    serial: int,
    now: datetime,
) -> str:
    """The value for `status.certificate`. `server_names` are those in the API server's own."""
    request, names = _parse(spec["request"])
    if problems := list(_problems(spec, request.subject, names, server_names)):
        raise Refused("; ".join(problems))
    asked = timedelta(seconds=spec["expirationSeconds"]) if "expirationSeconds" in spec else LONGEST
    ends = min(now + max(min(asked, LONGEST), SHORTEST), authority.certificate.not_valid_after_utc)
    if ends <= now:
        raise Refused("the cluster's certificate authority has expired")
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject,
        subject_name=request.subject,
        public_key=request.public_key(),
        serial_number=serial,
        not_valid_before=now - BACKDATE,
        not_valid_after=ends,
    )
    for extension, critical in _extensions(spec["usages"], names, authority):
        builder = builder.add_extension(extension, critical)
    pem = builder.sign(authority.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return base64.b64encode(pem).decode()


def _parse(encoded: str) -> tuple[x509.CertificateSigningRequest, list[x509.GeneralName]]:
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(encoded))
        values = [each.value for each in request.extensions]
        if not request.is_signature_valid:
            raise Refused("the request is not signed by its own key")
        _ = request.subject  # Parsed only when first asked for.
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.InvalidVersion,
        x509.UnsupportedGeneralNameType,
    ) as error:
        raise Refused(f"unable to parse the request: {error}") from error
    lists = (each for each in values if isinstance(each, x509.SubjectAlternativeName))
    return request, [name for each in lists for name in each]


def _problems(
    spec: CertificateSigningRequestSpec,
    subject: x509.Name,
    names: list[x509.GeneralName],
    server_names: Collection[str],
) -> Iterator[str]:
    signer, usages = spec["signerName"], set(spec.get("usages", ()))
    purpose = "server auth" if signer == KUBELET_SERVING else "client auth"
    required = {purpose} if signer == CLIENT else {purpose, "digital signature"}
    for usage in sorted(required - usages):
        yield f"missing required usage: {usage}"
    for usage in sorted(usages - {purpose, "digital signature", "key encipherment"}):
        yield f"invalid usage for this signer: {usage}"
    groups = [each.value for each in subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)]
    users = [str(each.value) for each in subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    if signer == CLIENT:
        if "system:masters" in groups:
            yield f"use of {CLIENT} signer with system:masters group is not allowed"
        return
    if groups != ["system:nodes"]:
        yield "subject organization is not system:nodes"
    if len(users) != 1 or not users[0].startswith(NODE_PREFIX):
        yield f"subject common name does not begin with {NODE_PREFIX}"
    elif signer == KUBELET_SERVING:
        yield from _serving_problems(users[0].removeprefix(NODE_PREFIX), names, server_names)
    if signer == KUBELET_CLIENT and names:
        yield "subjectAltNames are not allowed"


def _serving_problems(
    node: str, names: list[x509.GeneralName], server_names: Collection[str]
) -> Iterator[str]:
    if not names:
        yield "DNS or IP subjectAltName is required"
    for name in names:
        if isinstance(name, x509.DNSName):
            host = name.value.lower().rstrip(".")
            own = host == kubelet_host_name(node) or not host.endswith(kubelet_host_name(""))
            usual = host in ("localhost", "kubernetes") or host.startswith("kubernetes.default")
            if "*" in host or usual or host in server_names or not own:
                yield f"the name {name.value!r} could stand for the API server or another node"
        elif isinstance(name.value, IPv4Address | IPv6Address):
            address = getattr(name.value, "ipv4_mapped", None) or name.value
            if address.is_loopback or address.is_unspecified or str(address) in server_names:
                yield f"the address {address} could stand for the API server"
        else:
            yield "only DNS and IP subjectAltNames are allowed"


def _extensions(
    usages: Collection[str], names: list[x509.GeneralName], authority: Authority
) -> Iterator[tuple[x509.ExtensionType, bool]]:
    """Each with whether it is critical."""
    yield x509.BasicConstraints(ca=False, path_length=None), True
    yield x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), False
    serving = "server auth" in usages
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if serving else ExtendedKeyUsageOID.CLIENT_AUTH
    yield x509.ExtendedKeyUsage([purpose]), False
    signs, enciphers = "digital signature" in usages, "key encipherment" in usages
    if signs or enciphers:
        key_usage = x509.KeyUsage(
            digital_signature=signs,
            key_encipherment=enciphers,
            content_commitment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=False,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        yield key_usage, True
    if names:
        yield x509.SubjectAlternativeName(names), False
