"""What is valid in a pod or its template, but unlikely to do what its author meant."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from wherry.api.names import dns_label
from wherry.api.objects import Object, annotations_of, dig, name_of
from wherry.api.quantity import milli

from ..checks import repeats
from ..ignored import ignored_in
from .placement import PREFERRED, REQUIRED, pod_affinity_terms
from .security import APPARMOR_PREFIX, SECCOMP_OF_POD, SECCOMP_PREFIX

_OLD_NODE_LABELS = {
    "beta.kubernetes.io/arch": 'deprecated since v1.14; use "kubernetes.io/arch" instead',
    "beta.kubernetes.io/os": 'deprecated since v1.14; use "kubernetes.io/os" instead',
    "beta.kubernetes.io/instance-type": (
        'deprecated since v1.17; use "node.kubernetes.io/instance-type" instead'
    ),
    "failure-domain.beta.kubernetes.io/region": (
        'deprecated since v1.17; use "topology.kubernetes.io/region" instead'
    ),
    "failure-domain.beta.kubernetes.io/zone": (
        'deprecated since v1.17; use "topology.kubernetes.io/zone" instead'
    ),
    "node-role.kubernetes.io/master": 'use "node-role.kubernetes.io/control-plane" instead',
}
_FILE_SOURCES = {"configMap": "ConfigMap", "secret": "Secret", "downwardAPI": "DownwardAPI"}
_NO_SELECTOR = "a null labelSelector results in matching no pod"


def warn_of_name(thing: Object, used_in: str) -> Iterator[str]:
    if problems := dns_label(name_of(thing)):
        yield (
            f"metadata.name: this is used in {used_in}, which can result in surprising behavior; "
            f"a DNS label is recommended: [{' '.join(problems)}]"
        )


def warn_of_pod(pod: Object, prefix: str) -> Iterator[str]:
    """Of a pod, or with its path and a dot as `prefix`, of a template."""
    spec, at = pod["spec"], f"{prefix}spec"
    if "nodeSelector" in spec or "affinity" in spec or "topologySpreadConstraints" in spec:
        yield from _placement(spec, at)
    for key in annotations_of(pod):
        if advice := _old_annotation(key):
            yield f"{prefix}metadata.annotations[{key}]: {advice}"
    if "hostAliases" in spec:
        for index, address in repeats(alias["ip"] for alias in spec["hostAliases"]):
            yield f'{at}.hostAliases[{index}].ip: duplicate ip "{address}"'
    if "imagePullSecrets" in spec:
        yield from _pull_secrets(spec["imagePullSecrets"], f"{at}.imagePullSecrets")
    for volume in spec.get("volumes", ()):
        if "projected" not in volume:
            yield from _overlapping_files(volume)
        elif {} in (volume["projected"].get("sources") or ()):
            yield f'volume "{volume["name"]}" (Projected) has no sources provided'
    for field in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(field, ())):
            if container["resources"] or "env" in container:
                yield from _container(container, f"{at}.{field}[{index}]")
    yield from _ports(spec["containers"], f"{at}.containers")
    if spec["terminationGracePeriodSeconds"] < 0:
        why = "must be >= 0; negative values are invalid and will be treated as 1"
        yield f"{at}.terminationGracePeriodSeconds: {why}"
    yield from ignored_in("Pod", pod, prefix)


def _placement(spec: Object, at: str) -> Iterator[str]:
    for key in spec.get("nodeSelector", {}).keys() & _OLD_NODE_LABELS.keys():
        yield f"{at}.nodeSelector[{key}]: {_OLD_NODE_LABELS[key]}"
    for term, path in _node_terms(dig(spec, "affinity.nodeAffinity", {})):
        for index, expression in enumerate(term.get("matchExpressions", ())):
            if advice := _OLD_NODE_LABELS.get(key := expression["key"]):
                here = f"{at}.affinity.nodeAffinity.{path}.matchExpressions[{index}].key"
                yield f"{here}: {key} is {advice}"
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        here = f"{at}.topologySpreadConstraints[{index}]"
        if advice := _OLD_NODE_LABELS.get(key := constraint["topologyKey"]):
            yield f"{here}.topologyKey: {key} is {advice}"
        if "labelSelector" not in constraint:
            yield f"{here}.labelSelector: {_NO_SELECTOR}"
    for term, path in pod_affinity_terms(spec):
        if "labelSelector" not in term:
            yield f"{at}.{path}.labelSelector: {_NO_SELECTOR}"


def _node_terms(affinity: Object) -> Iterator[tuple[Object, str]]:
    for index, term in enumerate(dig(affinity, f"{REQUIRED}.nodeSelectorTerms", ())):
        yield term, f"{REQUIRED}.nodeSelectorTerms[{index}]"
    for index, term in enumerate(affinity.get(PREFERRED, ())):
        yield term["preference"], f"{PREFERRED}[{index}].preference"


def _old_annotation(key: str) -> str:
    if key == "scheduler.alpha.kubernetes.io/critical-pod":
        return 'non-functional in v1.16+; use the "priorityClassName" field instead'
    if key == SECCOMP_OF_POD or key.startswith(SECCOMP_PREFIX):
        return 'non-functional in v1.27+; use the "seccompProfile" field instead'
    if key.startswith(APPARMOR_PREFIX):
        return 'deprecated since v1.30; use the "appArmorProfile" field instead'
    return ""


def _overlapping_files(volume: Object) -> Iterator[str]:
    """Two files at one path, or one where another needs a folder."""
    for field, called in _FILE_SOURCES.items():
        if not (source := volume.get(field)):
            continue
        if name := source.get("name") or source.get("secretName"):
            called += f' "{name}"'
        paths = sorted(item["path"].rstrip("/") + "/" for item in source.get("items", ()))
        for outer, inner in pairwise(paths):
            if inner.startswith(outer):
                clash = f'"{inner[:-1]}" with "{outer[:-1]}"'
                yield f'volume "{volume["name"]}" ({called}): overlapping paths: {clash}'


def _pull_secrets(secrets: Sequence[Object], at: str) -> Iterator[str]:
    names = [secret.get("name", "") for secret in secrets]
    for index, name in repeats(names):
        yield f'{at}[{index}].name: duplicate name "{name}"'
    for index, name in enumerate(names):
        if not name:
            yield f'{at}[{index}].name: invalid empty name ""'


def _container(container: Object, at: str) -> Iterator[str]:
    for name in ("memory", "ephemeral-storage"):
        for side in ("limits", "requests"):
            amount = container["resources"].get(side, {}).get(name, "")
            if amount.endswith(("m", "e-3")) and milli(amount) % 1000:
                here = f"{at}.resources.{side}[{name}]"
                yield f'{here}: fractional byte value "{amount}" is invalid, must be an integer'
    variables = container.get("env", ())
    for index, name in repeats(variable["name"] for variable in variables):
        value = variables[index].get("value", "")
        if value == f"$({name})" or f"$({name})" not in value:
            why = "which may be dropped when using apply"
            yield f'{at}.env[{index}]: hides previous definition of "{name}", {why}'


def _ports(containers: Sequence[Object], at: str) -> Iterator[str]:
    first: dict[object, tuple[int, int]] = {}
    for index, container in enumerate(containers):
        for place, port in enumerate(container.get("ports", ())):
            if "hostIP" in port and "hostPort" not in port:
                yield f"{at}[{index}].ports[{place}]: hostIP set without hostPort"
            key = (
                port["containerPort"],
                port["protocol"],
                port.get("hostIP"),
                port.get("hostPort"),
            )
            if (earlier := first.setdefault(key, (index, place))) != (index, place):
                other = f"{at}[{earlier[0]}].ports[{earlier[1]}]"
                yield f"{at}[{index}].ports[{place}]: duplicate port definition with {other}"
            if (
                "name" in port
                and (earlier := first.setdefault(port["name"], (index, place)))[0] != index
            ):
                yield (
                    f'{at}[{index}].ports[{place}]: duplicate port name "{port["name"]}" with '
                    f"{at}[{earlier[0]}].ports[{earlier[1]}], services and probes that select "
                    f"ports by name will use {at}[{earlier[0]}].ports[{earlier[1]}]"
                )
