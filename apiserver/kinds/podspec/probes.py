"""Validation of probes and life-cycle hooks. Each has exactly one handler."""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api.objects import Object

from ...field_errors import FieldError, invalid, not_allowed, required
from ..addresses import is_port, is_port_number
from ..checks import (
    NEEDED,
    Check,
    Faults,
    fields,
    not_negative,
    obeys,
    one_of,
    positive,
    present,
    shaped,
)
from .defaults import PROBES

_is_header_name = obeys(
    shaped(
        "[-A-Za-z0-9]+",
        "a valid HTTP header must consist of alphanumeric characters or '-'",
        "X-Header-Name",
    )
)


def check_probes(container: Object, at: str) -> Iterator[FieldError]:
    for name in present(container, PROBES):
        probe, here = container[name], f"{at}.{name}"
        yield from _one_handler(probe, _OF_PROBES, here)
        yield from _check_timing(probe, here)
        if name != "readinessProbe" and probe["successThreshold"] != 1:
            yield invalid(f"{here}.successThreshold", probe["successThreshold"], "must be 1")
        if name == "readinessProbe" and "terminationGracePeriodSeconds" in probe:
            seconds, why = (
                probe["terminationGracePeriodSeconds"],
                "must not be set for readinessProbes",
            )
            yield invalid(f"{here}.terminationGracePeriodSeconds", seconds, why)


def check_hooks(container: Object, grace_seconds: int, at: str) -> Iterator[FieldError]:
    def sleep(action: Object, at: str) -> Iterator[FieldError]:
        if not 0 <= action["seconds"] <= grace_seconds:
            why = "must be non-negative and less than terminationGracePeriodSeconds"
            yield invalid(at, action["seconds"], f"{why} ({grace_seconds})")

    hooks = container.get("lifecycle", {})
    for name in present(hooks, ("postStart", "preStop")):
        yield from _one_handler(hooks[name], {**_OF_BOTH, "sleep": sleep}, f"{at}.lifecycle.{name}")


def _one_handler(holder: Object, checks: Mapping[str, Check], at: str) -> Iterator[FieldError]:
    given = present(holder, checks)
    if not given:
        yield required(at, "must specify a handler type")
        return
    yield from checks[given[0]](holder[given[0]], f"{at}.{given[0]}")
    for name in given[1:]:
        yield not_allowed(f"{at}.{name}", "may not specify more than 1 handler type")


def _headers(headers: Sequence[Object], at: str) -> Faults:
    return (fault for header in headers for fault in _is_header_name(header["name"], at))


_OF_BOTH = {
    "exec": fields(command=NEEDED),
    "httpGet": fields(port=is_port, scheme=one_of("HTTP", "HTTPS"), httpHeaders=_headers),
    "tcpSocket": fields(port=is_port),
}
_OF_PROBES = {**_OF_BOTH, "grpc": fields(port=is_port_number)}
_check_timing = fields(
    initialDelaySeconds=not_negative,
    timeoutSeconds=not_negative,
    periodSeconds=not_negative,
    successThreshold=not_negative,
    failureThreshold=not_negative,
    terminationGracePeriodSeconds=positive,
)
