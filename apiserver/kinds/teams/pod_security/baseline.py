"""The baseline standard: nothing that is known to let a pod take over its node."""

from collections.abc import Collection, Iterator

from wherry.api.objects import Object, annotations_of, dig

from ...podspec.defaults import PROBES, containers_in
from .subject import (
    Check,
    Subject,
    Violation,
    Violations,
    assignment,
    distinct,
    named,
    plural,
    quoted,
    use,
)

_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_CONFINED = ("RuntimeDefault", "Localhost")
_HANDLERS = (*PROBES, "lifecycle.postStart", "lifecycle.preStop")
# Each with the version that first allowed it.
_SELINUX_TYPES = {"container_t": 0, "container_init_t": 0, "container_kvm_t": 0}
_SELINUX_TYPES |= {"container_engine_t": 31}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}


def app_armor(pod: Subject) -> Violations:
    who, types = pod.setters("appArmorProfile.type", lambda type_: type_ not in _CONFINED)
    annotated = sorted(
        assignment(key, value)
        for key, value in annotations_of(pod.pod).items()
        if key.startswith("container.apparmor.security.beta.kubernetes.io/")
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    if values := sorted(set(types)) + annotated:
        who += [plural("annotation", annotated)] if annotated else []
        detail = f"{' and '.join(who)} must not set AppArmor profile type to {quoted(values)}"
        yield Violation(plural("forbidden AppArmor profile", values), detail)


def capabilities(pod: Subject) -> Violations:
    for detail in added_beyond(pod, _CAPABILITIES):
        yield Violation("non-default capabilities", detail)


def added_beyond(pod: Subject, allowed: Collection[str]) -> Iterator[str]:
    at = "securityContext.capabilities.add"
    if found := pod.found(lambda container: set(dig(container, at, ())).difference(allowed)):
        yield f"{named('container', found)} must not include {quoted(distinct(found))} in {at}"


def host_namespaces(pod: Subject) -> Violations:
    if shared := [each for each in ("hostNetwork", "hostPID", "hostIPC") if pod.spec.get(each)]:
        yield Violation("host namespaces", ", ".join(f"{each}=true" for each in shared))


def host_paths(pod: Subject) -> Violations:
    if names := [each["name"] for each in pod.spec.get("volumes", ()) if "hostPath" in each]:
        yield Violation("hostPath volumes", named("volume", names))


def host_ports(pod: Subject) -> Violations:
    found = pod.found(lambda each: filter(None, (p.get("hostPort") for p in each.get("ports", ()))))
    if ports := distinct(found):
        what = f"{plural('hostPort', ports)} {', '.join(ports)}"
        yield Violation("hostPort", f"{named('container', found)} {use(found)} {what}")


def probed_hosts(pod: Subject) -> Violations:
    def hosts_of(container: Object) -> Iterator[str]:
        paths = (f"{each}.{how}.host" for each in _HANDLERS for how in ("httpGet", "tcpSocket"))
        return filter(None, (dig(container, path) for path in paths))

    if pod.version >= 34 and (found := pod.found(hosts_of)):
        what = named("probe or lifecycle host", distinct(found))
        yield Violation(
            "probe or lifecycle host", f"{named('container', sorted(found))} {use(found)} {what}"
        )


def privileged(pod: Subject) -> Violations:
    if who := pod.setters("privileged", bool)[0]:
        yield Violation("privileged", f"{who[0]} must not set securityContext.privileged=true")


def proc_mount(pod: Subject) -> Violations:
    who, types = pod.setters("procMount", lambda type_: type_ != "Default")
    if who:
        detail = f"{who[0]} must not set securityContext.procMount to {quoted(sorted(set(types)))}"
        yield Violation("procMount", detail)


def se_linux(pod: Subject) -> Violations:
    def has_bad_type(options: Object) -> bool:
        return "type" in options and _is_unknown(pod, _SELINUX_TYPES, options["type"])

    who, found = pod.setters(
        "seLinuxOptions", lambda each: has_bad_type(each) or "user" in each or "role" in each
    )
    if who:
        types = sorted({each["type"] for each in found if has_bad_type(each)})
        what = [named("type", types)] if types else []
        what += [
            f"{key} may not be set"
            for key in ("user", "role")
            if any(key in each for each in found)
        ]
        detail = f"set forbidden securityContext.seLinuxOptions: {'; '.join(what)}"
        yield Violation("seLinuxOptions", f"{' and '.join(who)} {detail}")


def seccomp(pod: Subject) -> Violations:
    if pod.version < 19:
        yield from _seccomp_by_annotation(pod)
        return
    who, types = pod.setters("seccompProfile.type", lambda type_: type_ not in _CONFINED)
    if who:
        detail = f"must not set securityContext.seccompProfile.type to {quoted(sorted(set(types)))}"
        yield Violation("seccompProfile", f"{' and '.join(who)} {detail}")


def _seccomp_by_annotation(pod: Subject) -> Violations:
    keys = {"seccomp.security.alpha.kubernetes.io/pod"} | {
        f"container.seccomp.security.alpha.kubernetes.io/{each['name']}"
        for each in containers_in(pod.spec)
    }
    bad = sorted(
        assignment(key, value)
        for key, value in annotations_of(pod.pod).items()
        if key in keys
        and value not in ("runtime/default", "docker/default")
        and not value.startswith("localhost/")
    )
    if bad:
        yield Violation("seccompProfile", f"forbidden {plural('annotation', bad)} {', '.join(bad)}")


def sysctls(pod: Subject) -> Violations:
    names = (each["name"] for each in dig(pod.spec, "securityContext.sysctls", ()))
    if unsafe := [name for name in names if _is_unknown(pod, _SYSCTLS, name)]:
        yield Violation("forbidden sysctls", ", ".join(unsafe))


def host_process(pod: Subject) -> Violations:
    if who := pod.setters("windowsOptions.hostProcess", bool)[0]:
        detail = "must not set securityContext.windowsOptions.hostProcess=true"
        yield Violation("hostProcess", f"{' and '.join(who)} {detail}")


def _is_unknown(pod: Subject, allowed_since: dict[str, int], name: str) -> bool:
    return name not in allowed_since or allowed_since[name] > pod.version


CHECKS: list[Check] = [
    *(app_armor, capabilities, host_namespaces, host_paths, host_ports, probed_hosts),
    *(privileged, proc_mount, se_linux, seccomp, sysctls, host_process),
]
