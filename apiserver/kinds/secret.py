"""Secret. No fault or warning here quotes a value: they end up in terminals and logs."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator

from wherry.api.kinds import SECRETS
from wherry.api.objects import Json, annotations_of
from wherry.api.types import Secret

from ..field_errors import FieldError, invalid, required, too_long
from ..resource import AGE, NAME, Column, Resource
from .checks import immutable, is_config_key
from .config_map import MOST_DATA_BYTES, check_frozen, decoded_size
from .reading import text_column, text_fields

_ACCOUNT_ANNOTATION = "kubernetes.io/service-account.name"
_JSON_KEYS = {
    "kubernetes.io/dockercfg": ".dockercfg",
    "kubernetes.io/dockerconfigjson": ".dockerconfigjson",
}


def default(secret: Json) -> None:
    secret.setdefault("type", "Opaque")
    for key, text in secret.pop("stringData", {}).items():
        secret.setdefault("data", {})[key] = b64encode(text.encode()).decode()


def validate(secret: Secret, old: Secret | None) -> Iterator[FieldError]:
    if old is not None:
        yield from immutable(secret["type"], old["type"], "type")
        yield from check_frozen(secret, old, ["data"])
    data = secret.get("data", {})
    for key in data:
        yield from is_config_key(key, f"data[{key}]")
    if decoded_size(data.values()) > MOST_DATA_BYTES:
        yield too_long("data", MOST_DATA_BYTES)
    yield from _what_its_type_needs(secret)


def _what_its_type_needs(secret: Secret) -> Iterator[FieldError]:
    data = secret.get("data", {})
    match secret["type"]:
        case "kubernetes.io/service-account-token":
            if not annotations_of(secret).get(_ACCOUNT_ANNOTATION):
                yield required(f"metadata.annotations[{_ACCOUNT_ANNOTATION}]")
        case "kubernetes.io/basic-auth" if "username" not in data and "password" not in data:
            yield from (required("data[username]"), required("data[password]"))
        case "kubernetes.io/ssh-auth" if not data.get("ssh-privatekey"):
            yield required("data[ssh-privatekey]")
        case "kubernetes.io/tls":
            yield from (required(f"data[{k}]") for k in ("tls.crt", "tls.key") if k not in data)
        case other if key := _JSON_KEYS.get(other):
            if key not in data:
                yield required(f"data[{key}]")
            elif problem := _json_problem(b64decode(data[key] or "")):
                yield invalid(f"data[{key}]", "<secret contents redacted>", problem)


def _json_problem(content: bytes) -> str:
    try:
        parsed = json.loads(content.decode(errors="replace"))
    except json.JSONDecodeError as error:
        return f"not valid JSON at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        return "not valid JSON"
    return "" if parsed is None or isinstance(parsed, dict) else "must be a JSON object"


def warn(secret: Secret) -> Iterator[str]:
    if secret["type"] == "kubernetes.io/tls":
        data = secret.get("data", {})
        chain, key = (b64decode(data.get(name) or "") for name in ("tls.crt", "tls.key"))
        if problem := _key_pair_problem(chain, key):
            yield f"tls: {problem}"


def _key_pair_problem(chain: bytes, key: bytes) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import InvalidVersion, load_pem_x509_certificate

    try:
        certified = load_pem_x509_certificate(chain).public_key()
    except (ValueError, UnsupportedAlgorithm, InvalidVersion):
        return "failed to find any PEM data in certificate input"
    try:  # Testing an RSA key's primes would hold up every other request.
        held = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return "failed to find any PEM data in key input"
    return "" if held == certified else "private key does not match public key"


SECRET = Resource[Secret](
    SECRETS,
    default=default,
    validate=validate,
    warn=warn,
    columns=[
        NAME,
        text_column("Type", "type"),
        Column("Data", lambda secret, _: len(secret.get("data", ()))),
        AGE,
    ],
    fields=text_fields("type"),
    encrypted=True,
)
