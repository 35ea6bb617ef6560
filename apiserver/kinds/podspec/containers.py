"""Validation of containers: what holds for all, and what only for init or ephemeral ones."""

from collections.abc import Iterator, Sequence

from wherry.api.objects import Object
from wherry.api.types import PodSpec

from ...field_errors import (
    FieldError,
    duplicate,
    invalid,
    missing,
    not_allowed,
    required,
)
from ..addresses import is_port_name, is_port_number, is_protocol
from ..checks import NEEDED, Needed, chosen_from, each, fields, is_dns_label, one_of, repeats
from .defaults import PROBES
from .environment import check_env, check_env_from
from .mounts import check_mounts
from .probes import check_hooks, check_probes
from .resources import check_claims_exist, check_container_resources
from .security import check_container_security

_HANDLERS = frozenset(["lifecycle", *PROBES])
_NOT_FOR_EPHEMERAL = (
    *("ports", "resources", "resizePolicy"),
    *("livenessProbe", "readinessProbe", "startupProbe", "lifecycle"),
)


def check_containers(spec: PodSpec, volumes: Object, at: str) -> Iterator[FieldError]:
    containers: Sequence[Object] = spec.get("containers") or ()
    if not containers:
        yield required(f"{at}.containers")
    names: set[str] = set()
    lists: Object = spec
    for field, check in _OF_EACH_LIST:
        for index, container in enumerate(lists.get(field) or ()):
            here = f"{at}.{field}[{index}]"
            yield from _common(container, spec, volumes, here)
            if container["name"] in names:
                yield duplicate(f"{here}.name", container["name"])
            elif container["name"] or field != "initContainers":
                names.add(container["name"])
            yield from check(container, spec, here)
    yield from _host_ports(containers, f"{at}.containers")


def _common(container: Object, spec: PodSpec, volumes: Object, at: str) -> Iterator[FieldError]:
    yield from _check_fields(container, at)
    if "volumeMounts" in container or "volumeDevices" in container:
        yield from check_mounts(container, volumes, at)
    if resources := container["resources"]:
        yield from check_container_resources(resources, f"{at}.resources")
        if "claims" in resources:
            yield from check_claims_exist(resources["claims"], spec, f"{at}.resources.claims")
    if "resizePolicy" in container:
        yield from _resize_policy(container["resizePolicy"], spec, f"{at}.resizePolicy")


def _main(container: Object, spec: PodSpec, at: str) -> Iterator[FieldError]:
    if not _HANDLERS.isdisjoint(container):
        yield from check_hooks(container, spec["terminationGracePeriodSeconds"], at)
        yield from check_probes(container, at)


def _init(container: Object, spec: PodSpec, at: str) -> Iterator[FieldError]:
    # They run one at a time, so each need only agree with itself.
    yield from _host_ports([container], at.rpartition("[")[0])
    if container.get("restartPolicy") == "Always":
        yield from check_hooks(container, spec["terminationGracePeriodSeconds"], at)
        yield from check_probes(container, at)
        return
    for field in ("lifecycle", *PROBES):
        if field in container:
            why = "may not be set for init containers without restartPolicy=Always"
            yield not_allowed(f"{at}.{field}", why)


def _ephemeral(container: Object, spec: PodSpec, at: str) -> Iterator[FieldError]:
    if target := container.get("targetContainerName"):
        others = (*(spec.get("containers") or ()), *spec.get("initContainers", ()))
        if all(other["name"] != target for other in others):
            yield missing(f"{at}.targetContainerName", target)
    why = "cannot be set for an Ephemeral Container"
    for field in _NOT_FOR_EPHEMERAL:
        if container[field] if field == "resources" else field in container:
            yield not_allowed(f"{at}.{field}", why)
    for index, mount in enumerate(container.get("volumeMounts", ())):
        for field in ("subPath", "subPathExpr"):
            if field in mount:
                yield not_allowed(f"{at}.volumeMounts[{index}].{field}", why)


def _ports(ports: Sequence[Object], at: str) -> Iterator[FieldError]:
    yield from _check_each_port(ports, at)
    for index, name in repeats(port.get("name") for port in ports):
        if not is_port_name(name, at):
            yield duplicate(f"{at}[{index}].name", name)


def _host_ports(containers: Sequence[Object], at: str) -> Iterator[FieldError]:
    taken = set()
    for index, container in enumerate(containers):
        for place, port in enumerate(container.get("ports", ())):
            if "hostPort" in port:
                address = f"{port['protocol']}/{port.get('hostIP', '')}/{port['hostPort']}"
                if address in taken:
                    yield duplicate(f"{at}[{index}].ports[{place}].hostPort", address)
                taken.add(address)


def _resize_policy(policies: Sequence[Object], spec: PodSpec, at: str) -> Iterator[FieldError]:
    for index, name in repeats(policy["resourceName"] for policy in policies):
        yield duplicate(f"{at}[{index}]", name)
    for policy in policies:
        yield from chosen_from("cpu", "memory")(policy["resourceName"], at)
        yield from chosen_from("NotRequired", "RestartContainer")(policy["restartPolicy"], at)
        if spec["restartPolicy"] == "Never" and policy["restartPolicy"] != "NotRequired":
            why = "must be 'NotRequired' when `restartPolicy` is 'Never'"
            yield invalid(at, policy["restartPolicy"], why)


_check_each_port = each(
    fields(
        name=is_port_name,
        containerPort=Needed(is_port_number),
        hostPort=is_port_number,
        protocol=is_protocol,
    )
)
_check_fields = fields(
    name=Needed(is_dns_label),
    image=NEEDED,
    terminationMessagePolicy=one_of("File", "FallbackToLogsOnError"),
    ports=_ports,
    env=check_env,
    envFrom=check_env_from,
    imagePullPolicy=one_of("Always", "IfNotPresent", "Never"),
    securityContext=check_container_security,
)
_OF_EACH_LIST = (
    ("containers", _main),
    ("initContainers", _init),
    ("ephemeralContainers", _ephemeral),
)
