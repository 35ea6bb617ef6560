"""The restricted standard: the baseline, and no root, capabilities or unfiltered system calls."""

from wherry.api.objects import dig

from . import baseline
from .subject import Check, Subject, Violation, Violations, named, use

_VOLUME_FIELDS = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def escalation(pod: Subject) -> Violations:
    lacking = pod.lacking("allowPrivilegeEscalation", lambda allowed: allowed is False)
    if lacking and not pod.is_exempt_as_windows:
        detail = "must set securityContext.allowPrivilegeEscalation=false"
        yield Violation(
            "allowPrivilegeEscalation != false", f"{named('container', lacking)} {detail}"
        )


def capabilities(pod: Subject) -> Violations:
    details = list(baseline.added_beyond(pod, ["NET_BIND_SERVICE"]))
    if lacking := pod.lacking("capabilities.drop", lambda dropped: "ALL" in (dropped or ())):
        must = 'must set securityContext.capabilities.drop=["ALL"]'
        details.insert(0, f"{named('container', lacking)} {must}")
    if details and not pod.is_exempt_as_windows:
        yield Violation("unrestricted capabilities", "; ".join(details))


def volumes(pod: Subject) -> Violations:
    found = {
        volume["name"]: field
        for volume in pod.spec.get("volumes", ())
        for field in volume.keys() - _VOLUME_FIELDS
    }
    if found:
        what = named("restricted volume type", sorted(set(found.values())))
        yield Violation("restricted volume types", f"{named('volume', found)} {use(found)} {what}")


def non_root(pod: Subject) -> Violations:
    reason, field = "runAsNonRoot != true", "securityContext.runAsNonRoot"
    if who := pod.setters("runAsNonRoot", lambda wanted: not wanted)[0]:
        yield Violation(reason, f"{' and '.join(who)} must not set {field}=false")
    elif not dig(pod.spec, field) and (lacking := pod.lacking("runAsNonRoot", bool)):
        yield Violation(reason, f"pod or {named('container', lacking)} must set {field}=true")


def root_user(pod: Subject) -> Violations:
    if who := pod.setters("runAsUser", lambda user: user == 0)[0]:
        yield Violation("runAsUser=0", f"{' and '.join(who)} must not set runAsUser=0")


def seccomp(pod: Subject) -> Violations:
    if pod.is_exempt_as_windows:
        return
    field = "securityContext.seccompProfile.type"
    if unconfined := list(baseline.seccomp(pod)):
        yield from unconfined
    elif not dig(pod.spec, field) and (lacking := pod.lacking("seccompProfile.type", bool)):
        must = f'must set {field} to "RuntimeDefault" or "Localhost"'
        yield Violation("seccompProfile", f"pod or {named('container', lacking)} {must}")


# Each check, the version that brought it, and the baseline's check that it takes the place of.
_ADDED: list[tuple[Check, int, Check | None]] = [
    (escalation, 8, None),
    (capabilities, 22, baseline.capabilities),
    (volumes, 0, baseline.host_paths),
    (non_root, 0, None),
    (root_user, 23, None),
    (seccomp, 19, baseline.seccomp),
]


def checks(version: int) -> list[Check]:
    added = {check: replaced for check, since, replaced in _ADDED if since <= version}
    return [each for each in baseline.CHECKS if each not in added.values()] + list(added)
