"""Validation of environment variables, and of the downward API, which volumes use as well."""

import re
from collections.abc import Iterator, Sequence

from wherry.api.names import dns_subdomain
from wherry.api.objects import Object

from ...field_errors import FieldError, invalid, not_supported, required
from ..checks import (
    Check,
    Faults,
    Needed,
    each,
    fields,
    is_config_key,
    is_dns_subdomain,
    is_qualified_name,
    present,
)
from ..metadata import check_name_prefix

_OF_METADATA = ("metadata.name", "metadata.namespace", "metadata.uid")
_MAPS = ("metadata.annotations", "metadata.labels")
_FOR_VARIABLES = (
    *(*_OF_METADATA, "spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_KNOWN = (*_MAPS, *_FOR_VARIABLES, "spec.restartPolicy", "spec.schedulerName", "status.phase")
_SUBSCRIPTED = re.compile(r"(.+?)\['(.*)'\]", re.DOTALL)
_RESOURCES = [
    f"{side}.{name}"
    for side in ("limits", "requests")
    for name in ("cpu", "ephemeral-storage", "memory")
]
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
_JUST_ONE = "may not have more than one field specified at a time"


def check_env(variables: Sequence[Object], at: str) -> Iterator[FieldError]:
    for index, variable in enumerate(variables):
        if not variable["name"]:
            yield required(f"{at}[{index}].name")
        elif not variable["name"].isidentifier() or not variable["name"].isascii():
            yield from _is_variable_name(variable["name"], f"{at}[{index}].name")
        if "valueFrom" in variable:
            yield from _value_from(variable, f"{at}[{index}].valueFrom")


def check_env_from(sources: Sequence[Object], at: str) -> Iterator[FieldError]:
    yield from _check_each_source(sources, at)
    for source in sources:
        if not (given := present(source, ("configMapRef", "secretRef"))):
            yield invalid(at, "", "must specify one of: `configMapRef` or `secretRef`")
        elif len(given) > 1:
            yield invalid(at, "", _JUST_ONE)


def _is_variable_name(name: str, at: str) -> Faults:
    if name.isascii() and name.isprintable() and "=" not in name:
        return ()
    why = "a valid environment variable name must consist only of printable ASCII characters"
    return [invalid(at, name, f"{why} other than '='")]


def _value_from(variable: Object, at: str) -> Iterator[FieldError]:
    source = variable["valueFrom"]
    yield from _check_source(source, at)
    if not source:
        listed = "`fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"
        yield invalid(at, "", f"must specify one of: {listed}")
    elif "value" in variable:
        yield invalid(at, "", "may not be specified when `value` is not empty")
    elif len(source) > 1:
        yield invalid(at, "", _JUST_ONE)


def _field_ref(allowed: Sequence[str]) -> Check:
    def check(reference: Object, at: str) -> Iterator[FieldError]:
        version, path = reference["apiVersion"], reference["fieldPath"]
        if version == "v1" and path in allowed:
            return
        subscripted = _SUBSCRIPTED.fullmatch(path) if path.endswith("']") else None
        if not path:
            yield required(f"{at}.fieldPath")
        elif problem := _unconvertible(version, path, subscripted):
            yield invalid(f"{at}.fieldPath", path, f"error converting fieldPath: {problem}")
        elif subscripted:
            key = subscripted[2]
            yield from is_qualified_name(
                key.lower() if "annotations" in subscripted[1] else key, at
            )
        elif path != "spec.host" or "spec.nodeName" not in allowed:
            yield not_supported(f"{at}.fieldPath", path, sorted(allowed))

    return check


def _unconvertible(version: str, path: str, subscripted: re.Match[str] | None) -> str:
    if version != "v1":
        return f"unsupported pod version: {version}"
    if subscripted:
        return "" if subscripted[1] in _MAPS else f"field label does not support subscript: {path}"
    return "" if path in (*_KNOWN, "spec.host") else f"field label not supported: {path}"


def check_resource_ref(reference: Object, at: str) -> Iterator[FieldError]:
    resource = reference["resource"]
    huge = resource.startswith(("limits.hugepages-", "requests.hugepages-"))
    if not resource:
        yield required(f"{at}.resource")
    elif resource not in _RESOURCES and not huge:
        yield not_supported(f"{at}.resource", resource, _RESOURCES)
    elif (divisor := reference.get("divisor", "0")) != "0":
        name = "hugepages" if huge else resource.partition(".")[2]
        if name == "cpu" and divisor not in ("1m", "1"):
            why = "only divisor's values 1m and 1 are supported with the cpu resource"
            yield invalid(f"{at}.divisor", resource, why)
        elif name != "cpu" and divisor not in _BYTE_DIVISORS:
            called = "local ephemeral storage" if name == "ephemeral-storage" else name
            why = f"only divisor's values {', '.join(_BYTE_DIVISORS)} are supported with the"
            yield invalid(f"{at}.divisor", resource, f"{why} {called} resource")


def _is_source_name(name: str, at: str) -> Faults:
    """Kubernetes checks it as a prefix, and so lets it end in a dash."""
    return check_name_prefix(name, dns_subdomain, at)


def _key_ref(reference: Object, at: str) -> Iterator[FieldError]:
    yield from is_dns_subdomain(reference.get("name", ""), f"{at}.name")
    yield from _check_key(reference, at)


check_file_field_ref = _field_ref((*_MAPS, *_OF_METADATA))
_check_key = fields(key=Needed(is_config_key))
_check_source = fields(
    fieldRef=_field_ref(_FOR_VARIABLES),
    resourceFieldRef=check_resource_ref,
    configMapKeyRef=_key_ref,
    secretKeyRef=_key_ref,
)
_check_named = fields(name=Needed(_is_source_name))
_check_each_source = each(
    fields(prefix=_is_variable_name, configMapRef=_check_named, secretRef=_check_named)
)
