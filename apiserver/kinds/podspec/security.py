"""Validation of security contexts, of what a pod shares with its node, and of its OS."""

import re
from collections.abc import Iterator, Mapping, Sequence

from wherry.api.objects import Object, dig
from wherry.api.types import PodSpec

from ...field_errors import (
    FieldError,
    duplicate,
    invalid,
    not_allowed,
    not_supported,
    required,
    too_long,
)
from ..checks import MAX_INT32, between, each, fields, is_dns_subdomain, one_of, present, repeats
from .defaults import CONTAINER_LISTS
from .paths import stays_inside

APPARMOR_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
SECCOMP_OF_POD = "seccomp.security.alpha.kubernetes.io/pod"
SECCOMP_PREFIX = "container.seccomp.security.alpha.kubernetes.io/"

_PROFILE_TYPES = ("Localhost", "RuntimeDefault", "Unconfined")
_SYSCTL = r"([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
# Those that would change the node itself, in a pod that shares this namespace with it.
_SYSCTLS_OF_HOST = {
    "hostNetwork": re.compile(r"net\."),
    "hostIPC": re.compile(r"kernel\.(shm|msg|sem$)|fs\.mqueue\."),
}
_LINUX_ONLY = ("appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup")
_LINUX_PODS_ONLY = (
    *(*_LINUX_ONLY, "fsGroup", "fsGroupChangePolicy", "sysctls", "supplementalGroups"),
    *("supplementalGroupsPolicy", "seLinuxChangePolicy"),
)
_LINUX_CONTAINERS_ONLY = (
    *(*_LINUX_ONLY, "capabilities", "readOnlyRootFilesystem", "privileged"),
    *("allowPrivilegeEscalation", "procMount"),
)

_is_id = between(0, MAX_INT32)


def check_container_security(context: Object, at: str) -> Iterator[FieldError]:
    yield from _check_container_fields(context, at)
    if context.get("allowPrivilegeEscalation") is False:
        why = "cannot set `allowPrivilegeEscalation` to false and"
        if context.get("privileged"):
            yield invalid(at, context, f"{why} `privileged` to true")
        if "CAP_SYS_ADMIN" in dig(context, "capabilities.add", ()):
            yield invalid(at, context, f"{why} `capabilities.Add` CAP_SYS_ADMIN")


def check_host_sharing(spec: PodSpec, at: str) -> Iterator[FieldError]:
    if "hostNetwork" in spec:
        yield from _host_network_ports(spec, at)
    if "hostPID" in spec and spec.get("shareProcessNamespace"):
        why = "ShareProcessNamespace and HostPID cannot both be enabled"
        yield invalid(f"{at}.shareProcessNamespace", True, why)
    for index, sysctl in enumerate(spec["securityContext"].get("sysctls", ())):
        for field in present(spec, _SYSCTLS_OF_HOST):
            if _SYSCTLS_OF_HOST[field].match(sysctl["name"].replace("/", ".")):
                here = f"{at}.securityContext.sysctls[{index}].name"
                yield invalid(here, sysctl["name"], f"may not be specified when '{field}' is true")
    own_users = spec.get("hostUsers") is False
    if own_users:
        for field in present(spec, ("hostNetwork", "hostPID", "hostIPC")):
            called = field if field == "hostNetwork" else "H" + field[1:]
            yield not_allowed(f"{at}.{called}", "when `hostUsers` is false")
    any_host_process = "windowsOptions" in spec["securityContext"]
    for container, list_name, index in _containers(spec):
        if own_users and "volumeDevices" in container:
            yield not_allowed(
                f"{at}.{list_name}[{index}].volumeDevices", "when `hostUsers` is false"
            )
        if context := container.get("securityContext"):
            any_host_process |= "windowsOptions" in context
            if context.get("procMount") == "Unmasked" and not own_users:
                here = f"{at}.{list_name}[{index}].securityContext.procMount"
                yield invalid(here, "Unmasked", "`hostUsers` must be false to use `Unmasked`")
    if any_host_process:
        yield from _host_processes(spec, at)


def check_os(spec: PodSpec, at: str) -> Iterator[FieldError]:
    name = spec["os"]["name"]
    of_pod: Sequence[str]
    of_containers: Sequence[str]
    if name == "linux":
        of_pod = of_containers = ["windowsOptions"]
        why = "windows options cannot be set for a linux pod"
    elif name == "windows":
        of_pod, of_containers = _LINUX_PODS_ONLY, _LINUX_CONTAINERS_ONLY
        why = "cannot be set for a windows pod"
        for field in present(spec, ("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace")):
            yield not_allowed(f"{at}.{field}", why)
    elif name:
        yield not_supported(f"{at}.os", name, ["linux", "windows"])
        return
    else:
        yield required(f"{at}.os.name")
        return
    for field in present(spec["securityContext"], of_pod):
        yield not_allowed(f"{at}.securityContext.{field}", why)
    for container, list_name, index in _containers(spec):
        for field in present(container.get("securityContext", {}), of_containers):
            yield not_allowed(f"{at}.{list_name}[{index}].securityContext.{field}", why)


def check_profile_annotations(
    annotations: Mapping[str, str], spec: PodSpec, at: str
) -> Iterator[FieldError]:
    """The annotations that chose profiles before there were fields for them."""
    names = None
    for key, profile in annotations.items():
        if key == SECCOMP_OF_POD or key.startswith(SECCOMP_PREFIX):
            if profile.startswith("localhost/"):
                yield from stays_inside(profile.removeprefix("localhost/"), f"{at}.{key}")
            elif profile not in ("runtime/default", "docker/default", "unconfined"):
                yield invalid(f"{at}.{key}", profile, "must be a valid seccomp profile")
        elif key.startswith(APPARMOR_PREFIX):
            names = names or {container["name"] for container, _, _ in _containers(spec)}
            if (name := key.removeprefix(APPARMOR_PREFIX)) not in names:
                yield invalid(f"{at}[{key}]", name, "container not found")
            if not re.fullmatch("|runtime/default|unconfined|localhost/.*", profile):
                why = f'invalid AppArmor profile name: "{profile}"'
                yield invalid(f"{at}[{key}]", profile, why)


def _containers(spec: Object) -> list[tuple[Object, str, int]]:
    return [
        (container, name, index)
        for name in CONTAINER_LISTS
        for index, container in enumerate(spec.get(name) or ())
    ]


def _host_network_ports(spec: PodSpec, at: str) -> Iterator[FieldError]:
    for index, container in enumerate(spec.get("containers") or ()):
        for place, port in enumerate(container.get("ports", ())):
            if port.get("hostPort", port["containerPort"]) != port["containerPort"]:
                here = f"{at}.containers[{index}].ports[{place}].hostPort"
                why = "must match `containerPort` when `hostNetwork` is true"
                yield invalid(here, port["hostPort"], why)


def _host_processes(spec: PodSpec, at: str) -> Iterator[FieldError]:
    path = "securityContext.windowsOptions.hostProcess"
    of_pod, settings = dig(spec, path), set()
    for container, list_name, index in _containers(spec):
        own = dig(container, path, of_pod)
        settings.add(bool(own))
        if of_pod is not None and own != of_pod:
            why = "pod hostProcess value must be identical if both are specified, was "
            why += str(of_pod).lower()
            yield invalid(f"{at}.{list_name}[{index}].{path}", own, why)
    if True in settings and False in settings:
        why = "If pod contains any hostProcess containers then all containers must be HostProcess"
        yield invalid(at, "", f"{why} containers")
    if True in settings and "hostNetwork" not in spec:
        why = "hostNetwork must be true if pod contains any hostProcess containers"
        yield invalid(f"{at}.hostNetwork", False, why)


def _seccomp(profile: Object, at: str) -> Iterator[FieldError]:
    here, path = f"{at}.localhostProfile", profile.get("localhostProfile")
    if not profile["type"]:
        yield required(f"{at}.type", "type is required when seccompProfile is set")
    elif profile["type"] not in _PROFILE_TYPES:
        yield not_supported(f"{at}.type", profile["type"], _PROFILE_TYPES)
    if profile["type"] != "Localhost":
        if path is not None:
            yield invalid(here, profile, "can only be set when seccomp type is Localhost")
    elif path is None:
        yield required(here, "must be set when seccomp type is Localhost")
    else:
        yield from stays_inside(path, here)


def _app_armor(profile: Object, at: str) -> Iterator[FieldError]:
    here, name = f"{at}.localhostProfile", profile.get("localhostProfile")
    if not profile["type"]:
        yield required(f"{at}.type", "type is required when appArmorProfile is set")
    elif profile["type"] not in _PROFILE_TYPES:
        yield not_supported(f"{at}.type", profile["type"], _PROFILE_TYPES)
    elif profile["type"] != "Localhost":
        if name is not None:
            yield invalid(here, name, "can only be set when AppArmor type is Localhost")
    elif not name:
        yield required(here, "must be set when AppArmor type is Localhost")
    elif name != name.strip():
        yield invalid(here, name, "must not be padded with whitespace")
    elif len(name) > 4095:
        yield too_long(here, 4095)


def _sysctls(sysctls: Sequence[Object], at: str) -> Iterator[FieldError]:
    names = [sysctl["name"] for sysctl in sysctls]
    repeated = dict(repeats(names))
    for index, name in enumerate(names):
        if not name:
            yield required(f"{at}[{index}].name")
        elif len(name) > 253 or not re.fullmatch(_SYSCTL, name):
            why = f"must have at most 253 characters and match regex ^{_SYSCTL}$"
            yield invalid(f"{at}[{index}].name", name, why)
        elif index in repeated:
            yield duplicate(f"{at}[{index}].name", name)


def _not_blank(text: str, at: str) -> Iterator[FieldError]:
    if not text:
        yield invalid(at, text, f"{at.rpartition('.')[2]} cannot be an empty string")


def _windows_user(name: str, at: str) -> Iterator[FieldError]:
    yield from _not_blank(name, at)
    if re.search(r"[\x00-\x1f\x7f]", name):
        yield invalid(at, name, "runAsUserName cannot contain control characters")
    elif name.count("\\") > 1:
        yield invalid(at, name, "runAsUserName cannot contain more than one backslash")
    elif re.search(r'["/:;|=,+*?<>@\[\]]', name.rpartition("\\")[2]):
        why = "runAsUserName's User cannot contain the following characters: "
        yield invalid(at, name, why + '"/\\:;|=,+*?<>@[]')


_windows = fields(
    gmsaCredentialSpecName=is_dns_subdomain,
    gmsaCredentialSpec=_not_blank,
    runAsUserName=_windows_user,
)
_check_container_fields = fields(
    runAsUser=_is_id,
    runAsGroup=_is_id,
    procMount=one_of("Default", "Unmasked"),
    seccompProfile=_seccomp,
    windowsOptions=_windows,
    appArmorProfile=_app_armor,
)
check_pod_security = fields(
    fsGroup=_is_id,
    runAsUser=_is_id,
    runAsGroup=_is_id,
    supplementalGroups=each(_is_id),
    sysctls=_sysctls,
    fsGroupChangePolicy=one_of("Always", "OnRootMismatch"),
    seccompProfile=_seccomp,
    windowsOptions=_windows,
    appArmorProfile=_app_armor,
    supplementalGroupsPolicy=one_of("Merge", "Strict"),
    seLinuxChangePolicy=one_of("Recursive"),
)
