"""Ingress: which Service answers HTTP requests for which host and path."""

import re
from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import INGRESSES
from wherry.api.names import dns_1035_label
from wherry.api.objects import Object, annotations_of, dig
from wherry.api.types import Ingress
from wherry.rules.ingresses import CLASS_ANNOTATION

from ...field_errors import FieldError, invalid, not_supported, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..addresses import is_ip, is_port_name, is_port_number, parse_ip
from ..checks import Faults, Needed, all_of, each, fields, is_dns_subdomain, obeys
from ..reading import NONE, text_column
from .ingress_class import check_typed_reference
from .notation import MOST_SHOWN

_PATH_TYPES = ("Exact", "ImplementationSpecific", "Prefix")
_WILDCARD = r"\*\.[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_BAD_WILDCARD = (
    "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which "
    "must consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric "
    f"character (e.g. '*.example.com', regex used for validation is '{_WILDCARD}')"
)


def validate(ingress: Ingress, old: Ingress | None) -> Iterator[FieldError]:
    spec = ingress["spec"]
    if "rules" not in spec and "defaultBackend" not in spec:
        yield invalid("spec", None, "either `defaultBackend` or `rules` must be specified")
    yield from _check_spec(spec, "spec")
    annotated = annotations_of(ingress).get(CLASS_ANNOTATION)
    if not old and annotated is not None and annotated != spec.get("ingressClassName", annotated):
        why = "must match `ingressClassName` when both are specified"
        yield invalid(f"annotations.{CLASS_ANNOTATION}", annotated, why)


def validate_status(ingress: Ingress, old: Ingress) -> Faults:
    entries = dig(ingress, "status.loadBalancer.ingress", ())
    return _check_addresses(entries, "status.loadBalancer.ingress")


def warn(ingress: Ingress) -> Iterator[str]:
    if CLASS_ANNOTATION in annotations_of(ingress) and "ingressClassName" not in ingress["spec"]:
        instead = "please use 'spec.ingressClassName' instead"
        yield f'annotation "{CLASS_ANNOTATION}" is deprecated, {instead}'


def _host(text: str, at: str) -> Iterator[FieldError]:
    if "*" not in text:
        yield from is_dns_subdomain(text, at)
        return
    if len(text) > 253:
        yield invalid(at, text, "must be no more than 253 characters")
    if not re.fullmatch(_WILDCARD, text):
        yield invalid(at, text, _BAD_WILDCARD)


def _not_an_ip(text: str, at: str) -> Faults:
    return [invalid(at, text, "must be a DNS name, not an IP address")] if parse_ip(text) else ()


def _path(entry: Object, at: str) -> Iterator[FieldError]:
    type_, path, here = entry["pathType"], entry.get("path", ""), f"{at}.path"
    if type_ is None:
        yield required(f"{at}.pathType", "pathType must be specified")
        return
    if type_ not in _PATH_TYPES:
        yield not_supported(f"{at}.pathType", type_, _PATH_TYPES)
    elif not path.startswith("/") and (path or type_ != "ImplementationSpecific"):
        yield invalid(here, path, "must be an absolute path")
    if type_ in ("Exact", "Prefix"):
        for sequence in ("//", "/./", "/../", "%2f", "%2F"):
            if sequence in path:
                yield invalid(here, path, f"must not contain '{sequence}'")
        for suffix in ("/..", "/."):
            if path.endswith(suffix):
                yield invalid(here, path, f"cannot end with '{suffix}'")
    yield from _backend(entry["backend"], f"{at}.backend")


def _backend(backend: Object, at: str) -> Iterator[FieldError]:
    if "resource" in backend and "service" in backend:
        yield invalid(at, "", "cannot set both resource and service backends")
    elif "resource" in backend:
        yield from check_typed_reference(backend["resource"], f"{at}.resource")
    elif "service" in backend:
        yield from _check_service(backend["service"], f"{at}.service")
        port = backend["service"]["port"]
        if not port:
            yield required(at, "port name or number is required")
        elif len(port) > 1:
            yield invalid(at, "", "cannot set both port name & port number")
        else:
            yield from _check_port(port, f"{at}.service.port")
    else:
        yield invalid(at, "", "resource or service backend is required")


def _shown_hosts(ingress: Ingress, now: datetime) -> str:
    rules = ingress["spec"].get("rules", ())
    hosts = [rule["host"] for rule in rules if "host" in rule]
    more = f" + {len(rules) - MOST_SHOWN} more..." if len(hosts) > MOST_SHOWN else ""
    return (",".join(hosts[:MOST_SHOWN]) + more) or "*"


def _shown_address(ingress: Ingress, now: datetime) -> str:
    entries = dig(ingress, "status.loadBalancer.ingress", ())
    return ",".join(sorted({each.get("ip") or each.get("hostname", "") for each in entries} - {""}))


_check_service = fields(name=Needed(obeys(dns_1035_label)))
_check_port = fields(name=is_port_name, number=is_port_number)
_check_addresses = each(fields(ip=is_ip, hostname=all_of(is_dns_subdomain, _not_an_ip)))
_check_spec = fields(
    defaultBackend=_backend,
    rules=each(fields(host=all_of(_not_an_ip, _host), http=fields(paths=Needed(each(_path))))),
    tls=each(fields(hosts=each(_host), secretName=is_dns_subdomain)),
    ingressClassName=is_dns_subdomain,
)

INGRESS = Resource[Ingress](
    INGRESSES,
    short_names=["ing"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    validate=validate,
    warn=warn,
    generation=lambda ingress: ingress["spec"],
    columns=[
        NAME,
        text_column("Class", "spec.ingressClassName", NONE),
        Column("Hosts", _shown_hosts),
        Column("Address", _shown_address),
        Column("Ports", lambda ingress, _: "80, 443" if "tls" in ingress["spec"] else "80"),
        AGE,
    ],
)
