"""A container's variables, `$(VAR)` expansion, and the downward API's values. Pure."""

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from wherry.api.kinds import CONFIG_MAPS, SECRETS, Kind
from wherry.api.objects import Object, annotations_of, dig, labels_of, namespace_of
from wherry.api.quantity import milli, whole
from wherry.api.types import Container, EnvVarSource, Pod, ResourceFieldSelector
from wherry.rules.resources import Amounts, amounts, container_amounts

from .facts import containers_by_name

Reference = tuple[Kind[Object], str]  # A ConfigMap or a Secret in the pod's namespace.
REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")


class ConfigError(Exception):
    """The pod asks for something that is missing or impossible. The message names it."""


@dataclass(frozen=True)
class Surroundings:
    """What a pod's variables and files may draw on."""

    pod: Pod
    node_address: str = ""
    pod_address: str = ""
    allocatable: Amounts = field(default_factory=dict)
    objects: Mapping[Reference, Object | None] = field(default_factory=dict, repr=False)
    service_links: Mapping[str, str] = field(default_factory=dict)

    def data(self, kind: Kind[Object], name: str, optional: bool) -> dict[str, bytes]:
        if not (thing := self.objects.get((kind, name))):
            if optional:
                return {}
            raise ConfigError(f'{kind.name.lower()} "{name}" not found')
        text, encoded = (
            ({}, thing.get("data"))
            if kind is SECRETS
            else (thing.get("data"), thing.get("binaryData"))
        )
        return {key: value.encode() for key, value in (text or {}).items()} | {
            key: base64.b64decode(value or "") for key, value in (encoded or {}).items()
        }


def variables(container: Container, around: Surroundings) -> dict[str, str]:
    """`env` wins over `envFrom`, and both over Services. A value may refer to those before it."""
    env = dict(around.service_links)
    for source in container.get("envFrom", ()):
        for kind, ref in _sources(source, "Ref"):
            for key, raw in around.data(kind, ref["name"], ref.get("optional", False)).items():
                env[source.get("prefix", "") + key] = raw.decode(errors="replace")
    for entry in container.get("env", ()):
        if "valueFrom" not in entry:
            env[entry["name"]] = expand(entry.get("value", ""), env)
        elif (value := _value_from(entry["valueFrom"], container, around)) is not None:
            env[entry["name"]] = value
    if broken := next((name for name, value in env.items() if "\0" in value), None):
        raise ConfigError(f"the value of the variable {broken} contains a NUL byte")
    return env


def references(container: Container) -> set[Reference]:
    """The objects that `variables` will ask for."""
    found = [pair for each in container.get("envFrom", ()) for pair in _sources(each, "Ref")]
    for entry in container.get("env", ()):
        found += _sources(entry.get("valueFrom", {}), "KeyRef")
    return {(kind, ref["name"]) for kind, ref in found}


def expand(text: str, env: Mapping[str, str]) -> str:
    """`$(NAME)` becomes its value, or stays if there is none. `$$` becomes `$`."""
    return REFERENCE.sub(lambda ref: "$" if ref[1] is None else env.get(ref[1], ref[0]), text)


def field_value(path: str, around: Surroundings) -> str:
    pod = around.pod
    for name, values in ("labels", labels_of(pod)), ("annotations", annotations_of(pod)):
        if path == f"metadata.{name}":
            quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
            return "\n".join(f"{key}={value}" for key, value in sorted(quoted.items()))
        if path.startswith(prefix := f"metadata.{name}['"):
            return values.get(path.removeprefix(prefix).removesuffix("']"), "")
    if path in ("status.podIP", "status.podIPs"):
        return around.pod_address
    if path in ("status.hostIP", "status.hostIPs"):
        return around.node_address
    if isinstance(value := dig(pod, path, ""), str):
        return value
    raise ConfigError(f"unsupported fieldPath: {path}")


def resource_value(selector: ResourceFieldSelector, own: str, around: Surroundings) -> str:
    """Rounded up. A container with no limit has its pod's, or else all that the node offers."""
    name = selector.get("containerName") or own
    if not (container := containers_by_name(around.pod).get(name)):
        raise ConfigError(f"container {name} not found")
    side, _, resource = selector["resource"].partition(".")
    amount = container_amounts(container, "limits" if side == "limits" else "requests")[resource]
    if side == "limits" and not amount:
        shared = amounts(dig(around.pod, "spec.resources.limits", {}))
        amount = shared[resource] or around.allocatable.get(resource, 0)
    parse = milli if resource == "cpu" else whole
    return str(math.ceil(amount / (parse(selector.get("divisor", "1")) or parse("1"))))


def _sources(source: Object, suffix: str) -> Iterator[tuple[Kind[Object], Object]]:
    kinds: dict[str, Kind[Object]] = {"configMap": CONFIG_MAPS, "secret": SECRETS}
    for prefix, kind in kinds.items():
        if ref := source.get(prefix + suffix):
            yield kind, ref


def _value_from(source: EnvVarSource, container: Container, around: Surroundings) -> str | None:
    if "fieldRef" in source:
        return field_value(source["fieldRef"]["fieldPath"], around)
    if "resourceFieldRef" in source:
        return resource_value(source["resourceFieldRef"], container["name"], around)
    for kind, ref in _sources(source, "KeyRef"):
        optional = ref.get("optional", False)
        if (raw := around.data(kind, ref["name"], optional).get(ref["key"])) is not None:
            return raw.decode(errors="replace")
        if not optional:
            where = f"{kind.name} {namespace_of(around.pod)}/{ref['name']}"
            raise ConfigError(f"couldn't find key {ref['key']} in {where}")
    return None
