"""A container's security context and resources, as settings for the kernel. Pure.

Unlike Kubernetes, a container gets at most the capabilities that its node has, since the node is
itself a container, and no OOM score is below zero, since lowering one takes a capability.
"""

from collections.abc import Collection

from wherry.api.objects import Json, dig
from wherry.api.types import Container, Pod
from wherry.rules.resources import amounts, container_amounts, qos_class

from .environment import ConfigError
from .plan import long_name
from .runtime import Image, Limits, Security

CPU_PERIOD_MICROS = 100_000
LEAST_CPU_QUOTA_MICROS = 1000
LEAST_CPU_SHARES, MOST_CPU_SHARES = 2, 262_144


def security(pod: Pod, container: Container, image: Image, available: Collection[str]) -> Security:
    context: Json = {
        **pod["spec"].get("securityContext", {}),
        **container.get("securityContext", {}),
    }
    if context.get("runAsNonRoot"):
        _refuse_root(pod, container, context.get("runAsUser"), image)
    user = str(context.get("runAsUser", ""))
    if (group := context.get("runAsGroup")) is not None:
        user = f"{user or image.user.partition(':')[0] or 0}:{group}"
    privileged = context.get("privileged", False)
    wanted, drop = _capabilities(container, "add"), _capabilities(container, "drop")
    if privileged or "ALL" in wanted:
        wanted, drop = set(available) - (set() if privileged else drop), {"ALL"}
    groups = [context.get("fsGroup"), *context.get("supplementalGroups", ())]
    return Security(
        user=user,
        groups=[each for each in groups if each is not None],
        add=sorted(wanted.intersection(available) - drop),
        drop=sorted(drop & {"ALL", *available}),
        read_only_root=context.get("readOnlyRootFilesystem", False),
        no_new_privileges=context.get("allowPrivilegeEscalation") is False,
        unmasked=privileged or context.get("procMount") == "Unmasked",
        seccomp="Unconfined" if privileged else dig(context, "seccompProfile.type", "Unconfined"),
        seccomp_profile=dig(context, "seccompProfile.localhostProfile", ""),
    )


def withheld(container: Container, available: Collection[str]) -> str:
    """What the container asks for and does not get, in words."""
    wanted = _capabilities(container, "add")
    if dig(container, "securityContext.privileged") or "ALL" in wanted:
        return f"gets no devices, and only the node's capabilities: {', '.join(sorted(available))}"
    if missing := sorted(wanted.difference(available)):
        return f"runs without {', '.join(missing)}, which the node itself lacks"
    return ""


def limits(pod: Pod, container: Container, node_memory_bytes: int) -> Limits:
    """A request is a weight and a limit is a ceiling: 250m is 256 shares, or 25 ms in each 100."""
    requests = container_amounts(container, "requests")
    ceilings = {**amounts(dig(pod, "spec.resources.limits", {}))}
    ceilings |= +container_amounts(container, "limits")
    quota = ceilings.get("cpu", 0) * CPU_PERIOD_MICROS // 1000
    # The kernel kills the highest score first: those who asked for the least of the node.
    burstable = 1000 - 1000 * requests["memory"] // max(node_memory_bytes, 1)
    scores = {"Guaranteed": 0, "Burstable": max(3, min(burstable, 999)), "BestEffort": 1000}
    return Limits(
        cpu_shares=max(LEAST_CPU_SHARES, min(requests["cpu"] * 1024 // 1000, MOST_CPU_SHARES)),
        cpu_quota_micros=max(quota, LEAST_CPU_QUOTA_MICROS) if quota else 0,
        memory_bytes=ceilings.get("memory", 0),
        oom_score=scores[qos_class(pod["spec"])],
    )


def _capabilities(container: Container, change: str) -> set[str]:
    names = dig(container, f"securityContext.capabilities.{change}", ())
    return {name.upper().removeprefix("CAP_") for name in names}


def _refuse_root(pod: Pod, container: Container, user: int | None, image: Image) -> None:
    where = f'(pod: "{long_name(pod)}", container: {container["name"]})'
    if user == 0:
        raise ConfigError(f"container's runAsUser breaks non-root policy {where}")
    if user is not None:
        return
    own = image.user.partition(":")[0] or "0"
    if not own.isdecimal():
        raise ConfigError(
            f"container has runAsNonRoot and image has non-numeric user ({own}), "
            f"cannot verify user is non-root {where}"
        )
    if int(own) == 0:
        raise ConfigError(f"container has runAsNonRoot and image will run as root {where}")
