"""APIService. One without a Service is Local: it says that the API server has that version."""

from collections.abc import Iterator

from wherry.api import times
from wherry.api.kinds import API_SERVICES
from wherry.api.names import dns_1035_label, path_segment
from wherry.api.objects import Json, Object, condition, conditions_of, dig, with_condition

from ..admission.step import Change, step
from ..field_errors import FieldError, invalid, not_supported, required
from ..kinds.checks import is_dns_subdomain, obeys
from ..kinds.config_map import decoded_size
from ..resource import AGE, NAME, Column, Part, Resource
from ..webhooks.client_config import default_client_config, port_faults

AVAILABLE = "Available"
_STATUSES = ("True", "False", "Unknown")


def available(status: bool, reason: str, message: str) -> Json:
    return {"type": AVAILABLE, "status": str(status), "reason": reason, "message": message}


def prepare(service: Json, old: Object | None) -> None:
    if "service" not in service["spec"]:
        local = available(True, "Local", "Local APIServices are always available")
        conditions = with_condition(conditions_of(service), local, times.now())
        service["status"] = {"conditions": conditions}


def validate(service: Object, old: Object | None) -> Iterator[FieldError]:
    spec, name = service["spec"], service["metadata"].get("name", "")
    group, version = spec.get("group", ""), spec.get("version", "")
    if name and name != f"{version}.{group}":
        why = f'must be `spec.version+"."+spec.group`: "{version}.{group}"'
        yield invalid("metadata.name", name, why)
    if group:
        yield from is_dns_subdomain(group, "spec.group")
    elif version != "v1":
        yield required("spec.group", "only v1 may have an empty group and it better be legacy kube")
    yield from obeys(dns_1035_label)(version, "spec.version")
    for field, most in ("groupPriorityMinimum", 20000), ("versionPriority", 1000):
        if not 0 < (priority := spec.get(field, 0)) <= most:
            yield invalid(f"spec.{field}", priority, f"must be positive and less than {most}")
    yield from _remote_faults(spec) if "service" in spec else _local_faults(spec)


def _local_faults(spec: Object) -> Iterator[FieldError]:
    if bundle := spec.get("caBundle"):
        size = f"{decoded_size([bundle])} bytes"
        yield invalid("spec.caBundle", size, "local APIServices may not have a caBundle")
    if spec.get("insecureSkipTLSVerify"):
        why = "local APIServices may not have insecureSkipTLSVerify"
        yield invalid("spec.insecureSkipTLSVerify", True, why)


def _remote_faults(spec: Object) -> Iterator[FieldError]:
    for field in "namespace", "name":
        if not spec["service"].get(field):
            yield required(f"spec.service.{field}")
    yield from port_faults(spec["service"]["port"], "spec.service.port")
    if spec.get("insecureSkipTLSVerify") and spec.get("caBundle"):
        yield invalid("spec.insecureSkipTLSVerify", True, "may not be true if caBundle is present")


def _validate_status(service: Object, old: Object) -> Iterator[FieldError]:
    for index, each in enumerate(conditions_of(service)):
        if (status := each.get("status", "")) not in _STATUSES:
            yield not_supported(f"status.conditions[{index}].status", status, _STATUSES)


@step("CREATE", "UPDATE", kinds=[API_SERVICES])
async def warn_of_built_in_version(change: Change) -> None:
    spec = change.new["spec"]
    named = spec.get("group", ""), spec["version"]
    built_in = change.call.server.catalog.built_in
    if "service" in spec and any((r.kind.group, r.kind.version) == named for r in built_in):
        change.call.warnings.append("spec.service is ignored: a built-in version stays Local")


def _service_cell(service: Object) -> str:
    named = dig(service, "spec.service")
    return f"{named['namespace']}/{named['name']}" if named else "Local"


def _available_cell(service: Object) -> str:
    found = condition(service, AVAILABLE)
    status, reason = found.get("status", "Unknown"), found.get("reason")
    return f"{status} ({reason})" if reason and status != "True" else str(status)


STATUS = Part[Object]("status", ["status"], _validate_status)
API_SERVICE = Resource[Object](
    API_SERVICES,
    categories=["api-extensions"],
    subresources=[STATUS],
    name_rule=path_segment,
    default=lambda service: default_client_config(service.setdefault("spec", {})),
    prepare=prepare,
    validate=validate,
    columns=[
        NAME,
        Column("Service", lambda service, _: _service_cell(service)),
        Column("Available", lambda service, _: _available_cell(service)),
        AGE,
    ],
)
RESOURCES = [API_SERVICE]
