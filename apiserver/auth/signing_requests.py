"""The kind CertificateSigningRequest. One party asks, another approves, and a third signs.

The spec never changes, a decision is never taken back, and a certificate is written once.
"""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.kinds import CERTIFICATE_SIGNING_REQUESTS
from wherry.api.names import dns_label, dns_subdomain, path_segment
from wherry.api.objects import Json, Object, clone, conditions_of, dig
from wherry.api.times import format_time, human_duration, now

from ..field_errors import (
    FieldError,
    duplicate,
    invalid,
    not_allowed,
    not_supported,
    required,
    too_long,
)
from ..resource import AGE, NAME, Column, Part, Resource

USAGES = (
    *("any", "cert sign", "client auth", "code signing", "content commitment", "crl sign"),
    *("data encipherment", "decipher only", "digital signature", "email protection"),
    *("encipher only", "ipsec end system", "ipsec tunnel", "ipsec user", "key agreement"),
    *("key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime"),
    *("server auth", "signing", "timestamping"),
)
MOST_SIGNER_BYTES = 571
_DECISIONS = ("Approved", "Denied")
_FINAL = (*_DECISIONS, "Failed")


class Subject(NamedTuple):
    common_names: list[str]
    organizations: list[str]


def read_subject(encoded: str) -> Subject:
    """Of a request in PEM, in base64. Raises ValueError unless its own key signed it."""
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.x509.oid import NameOID

    pem = base64.b64decode(encoded)
    # With two blocks, we and a signer might each read another.
    if pem.count(b"-----BEGIN") != 1 or b"-----BEGIN CERTIFICATE REQUEST-----" not in pem:
        raise ValueError("PEM block type must be CERTIFICATE REQUEST")
    try:
        request = x509.load_pem_x509_csr(pem)
        subject, is_signed = request.subject, request.is_signature_valid
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise ValueError("the PEM block is not a readable PKCS#10 request") from error
    if not is_signed:
        raise ValueError("the request is not signed by its own key")
    return Subject(
        [str(each.value) for each in subject.get_attributes_for_oid(NameOID.COMMON_NAME)],
        [str(each.value) for each in subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)],
    )


def _keep_spec(request: Json, old: Object | None) -> None:
    if old is not None:
        request["spec"] = clone(old["spec"])


def _validate(request: Object, old: Object | None) -> Iterator[FieldError]:
    if old is not None:
        return
    spec = dig(request, "spec", {})
    try:
        read_subject(spec.get("request") or "")
    except ValueError as error:
        yield invalid("spec.request", spec.get("request") or "", str(error))
    if not spec.get("usages"):
        yield required("spec.usages")
    seen = set()
    for index, usage in enumerate(spec.get("usages") or ()):
        if usage not in USAGES:
            yield not_supported(f"spec.usages[{index}]", usage, USAGES)
        if usage in seen:
            yield duplicate(f"spec.usages[{index}]", usage)
        seen.add(usage)
    yield from _validate_signer("spec.signerName", spec.get("signerName") or "")
    if (seconds := dig(spec, "expirationSeconds", 600)) < 600:
        why = "may not specify a duration less than 600 seconds (10 minutes)"
        yield invalid("spec.expirationSeconds", seconds, why)


def _validate_signer(field: str, signer: str) -> Iterator[FieldError]:
    domain, _, path = signer.partition("/")
    if not signer:
        yield required(field)
    elif signer == "kubernetes.io/legacy-unknown":
        yield invalid(field, signer, "the legacy signerName is not allowed via this API version")
    elif signer.count("/") != 1:
        form = "must be a fully qualified domain and path of the form 'example.com/signer-name'"
        yield invalid(field, signer, form)
    elif len(signer) > MOST_SIGNER_BYTES:
        yield too_long(field, MOST_SIGNER_BYTES)
    else:
        for labels, rule in (domain, dns_label), (path, dns_subdomain):
            for label in labels.split("."):
                for problem in rule(label):
                    yield invalid(field, labels, f'validating label "{label}": {problem}')
        if "." not in domain:
            why = "should be a domain with at least two segments separated by dots"
            yield invalid(field, domain, why)


def _stamp_conditions(request: Json, old: Object) -> None:
    moment = format_time(now())
    before = {(each.get("type"), each.get("status")): each for each in conditions_of(old)}
    for each in dig(request, "status.conditions", ()):
        same = before.get((each.get("type"), each.get("status")), {})
        each["lastUpdateTime"] = each.get("lastUpdateTime") or moment
        each["lastTransitionTime"] = (
            each.get("lastTransitionTime") or same.get("lastTransitionTime") or moment
        )


def _keep_decision(request: Json, old: Object) -> None:
    """A signer writes the status, but the decision in it stays as its approver worded it."""
    _stamp_conditions(request, old)
    decided = {each["type"]: each for each in conditions_of(old) if each["type"] in _DECISIONS}
    conditions = dig(request, "status.conditions", [])
    conditions[:] = [clone(decided.get(each.get("type"), each)) for each in conditions]


def _validate_conditions(request: Object, old: Object) -> Iterator[FieldError]:
    seen = Counter[str]()
    for index, each in enumerate(conditions_of(request)):
        field, type_ = f"status.conditions[{index}]", each.get("type") or ""
        allowed = ["True"] if type_ in _FINAL else ["False", "True", "Unknown"]
        if not type_:
            yield required(f"{field}.type")
        if not each.get("status"):
            yield required(f"{field}.status")
        elif each["status"] not in allowed:
            yield not_supported(f"{field}.status", each["status"], allowed)
        seen[type_] += 1
        if type_ in _DECISIONS and all(seen[decision] for decision in _DECISIONS):
            why = "Approved and Denied conditions are mutually exclusive"
            yield invalid("status.conditions", type_, why)
        if seen[type_] > 1:
            yield duplicate(f"{field}.type", type_)
    for type_ in _types(old):
        if type_ in _FINAL and not seen[type_]:
            why = f'updates may not remove a condition of type "{type_}"'
            yield not_allowed("status.conditions", why)


def _validate_status(request: Object, old: Object) -> Iterator[FieldError]:
    yield from _validate_conditions(request, old)
    for type_ in _DECISIONS:
        if type_ in _types(request) and type_ not in _types(old):
            why = f'updates may not add a condition of type "{type_}"'
            yield not_allowed("status.conditions", why)
    field = "status.certificate"
    certificate, before = dig(request, field, ""), dig(old, field, "")
    if certificate == before:
        return
    if before:
        yield not_allowed(field, "updates may not modify existing certificate content")
    elif not _holds_certificates(certificate):
        why = "must contain at least one CERTIFICATE PEM block"
        yield invalid(field, "<certificate data>", why)


def _holds_certificates(encoded: str) -> bool:
    from cryptography import x509

    try:
        return bool(x509.load_pem_x509_certificates(base64.b64decode(encoded)))
    except (ValueError, x509.InvalidVersion):
        return False


def _types(request: Object) -> Sequence[str]:
    return [each.get("type") or "" for each in conditions_of(request)]


def _state(request: Object, _: datetime) -> str:
    types = _types(request)
    words = [next((each for each in _DECISIONS if each in types), "Pending")]
    words += ["Failed"] if "Failed" in types else []
    words += ["Issued"] if dig(request, "status.certificate") else []
    return ",".join(words)


def _duration(request: Object, _: datetime) -> str:
    seconds = dig(request, "spec.expirationSeconds")
    return human_duration(timedelta(seconds=seconds)) if seconds else "<none>"


SIGNING_REQUEST = Resource[Object](
    CERTIFICATE_SIGNING_REQUESTS,
    short_names=["csr"],
    subresources=[
        Part(
            "approval", ["metadata", "status.conditions"], _validate_conditions, _stamp_conditions
        ),
        Part("status", ["metadata", "status"], _validate_status, _keep_decision),
    ],
    name_rule=path_segment,
    prepare=_keep_spec,
    validate=_validate,
    columns=[
        NAME,
        AGE,
        Column("SignerName", lambda request, _: dig(request, "spec.signerName", "<none>")),
        Column("Requestor", lambda request, _: dig(request, "spec.username", "")),
        Column("RequestedDuration", _duration),
        Column("Condition", _state),
    ],
    fields={"spec.signerName": lambda request: dig(request, "spec.signerName", "")},
)
