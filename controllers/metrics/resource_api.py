"""`metrics.k8s.io`, as metrics-server serves it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from fractions import Fraction

from wherry.api.errors import BadRequest, MethodNotAllowed, NotFound, not_found
from wherry.api.kinds import NODES, PODS, Kind
from wherry.api.metrics import NODE_METRICS, POD_METRICS
from wherry.api.objects import Json, Key, Object, key_of, labels_of, name_of, uid_of
from wherry.api.quantity import format_quantity, parse_quantity
from wherry.api.selectors import Selector, parse_fields, parse_labels
from wherry.api.times import format_time
from wherry.api.types import Node, Pod
from wherry.client.selecting import selected
from wherry.rules.pods import is_finished

from ..context import Context
from ..usage import NodeUsage, PodUsage

NO_SUCH_RESOURCE = "the server could not find the requested resource"
FIELDS = ("metadata.name", "metadata.namespace")


class ResourceApi:
    def __init__(self, context: Context) -> None:
        self._pods, self._nodes = context.informers.of(PODS), context.informers.of(NODES)
        self._usage, self._now = context.usage, context.now

    def answer(self, steps: Sequence[str], query: Mapping[str, str], accept: str) -> Object:
        match steps:
            case []:
                resources = [(e.plural, e.name, e.namespaced) for e in (NODE_METRICS, POD_METRICS)]
                return resource_list(POD_METRICS.api_version, resources, ["get", "list"])
            case ["nodes", *name] if len(name) < 2:
                kind, key = NODE_METRICS, Key("", "".join(name))
            case ["pods"]:
                kind, key = POD_METRICS, Key("", "")
            case ["namespaces", namespace, "pods", *name] if len(name) < 2:
                kind, key = POD_METRICS, Key(namespace, "".join(name))
            case _:
                raise NotFound(NO_SUCH_RESOURCE)
        if query.get("watch") in ("true", "1"):
            raise MethodNotAllowed(f'watch is not supported on resources of kind "{kind.resource}"')
        items = self._find(kind, key, selector_in(query, "labelSelector"), _fields_in(query))
        if key.name and not items:
            raise not_found(kind, str(key))
        if "as=Table" in accept.partition(",")[0]:
            return table(items)
        if key.name:
            return {"kind": kind.name, "apiVersion": kind.api_version, **items[0]}
        listing = {"kind": f"{kind.name}List", "apiVersion": kind.api_version, "metadata": {}}
        return {**listing, "items": items}

    def _find(self, kind: Kind[Object], key: Key, labels: Selector, fields: Selector) -> list[Json]:
        def is_chosen(thing: Object) -> bool:
            named = dict(zip(FIELDS, reversed(key_of(thing)), strict=True))
            return labels.matches(labels_of(thing)) and fields.matches(named)

        of_nodes, of_pods, now = self._usage.nodes, self._usage.pods, self._now()
        if kind == NODE_METRICS:
            nodes = filter(None, [self._nodes.get(key)] if key.name else self._nodes.all())
            found = [node_metrics(n, of_nodes.get(name_of(n)), now) for n in nodes if is_chosen(n)]
        else:
            pods = self._pods_near(key, labels)
            found = [pod_metrics(p, of_pods.get(key_of(p)), now) for p in pods if is_chosen(p)]
        return sorted(filter(None, found), key=key_of)

    def _pods_near(self, key: Key, labels: Selector) -> Iterable[Pod]:
        if key.name:
            return filter(None, [self._pods.get(key)])
        return selected(self._pods, key.namespace, labels) if key.namespace else self._pods.all()


def node_metrics(node: Node, usage: NodeUsage | None, now: datetime) -> Json | None:
    if not usage:
        return None
    return _head(node, usage, now) | {"usage": _amounts(usage.cpu_cores, usage.memory_bytes)}


def pod_metrics(pod: Pod, usage: PodUsage | None, now: datetime) -> Json | None:
    """None unless each container is measured or has done its work: a part would look like less."""
    if not usage or not usage.containers or usage.uid != uid_of(pod) or is_finished(pod):
        return None
    statuses = pod.get("status", {}).get("containerStatuses", ())
    ended = {each["name"] for each in statuses if "terminated" in each.get("state", {})}
    if pod["spec"].get("restartPolicy", "Always") == "Always":
        ended.clear()
    if {each["name"] for each in pod["spec"]["containers"]} - ended - usage.containers.keys():
        return None
    containers = [
        {"name": name, "usage": _amounts(use.cpu_cores, use.memory_bytes)}
        for name, use in usage.containers.items()
    ]
    return _head(pod, usage, now) | {"containers": containers}


def table(items: Sequence[Json]) -> Json:
    def row(item: Json) -> Json:
        parts = [each["usage"] for each in item.get("containers", [item])]
        cpu, memory = (sum(parse_quantity(p[name]) for p in parts) for name in ("cpu", "memory"))
        amounts = _amounts(float(cpu), int(memory))
        partial = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1"}
        return {
            "cells": [name_of(item), *amounts.values(), item["window"]],
            "object": {**partial, "metadata": item["metadata"]},
        }

    formats = {"Name": "name", "cpu": "quantity", "memory": "quantity", "Window": "duration"}
    columns = [
        {"name": name, "type": "string", "format": form, "description": "", "priority": 0}
        for name, form in formats.items()
    ]
    head = {"kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": {}}
    return {**head, "columnDefinitions": columns, "rows": [row(item) for item in items]}


def resource_list(
    api_version: str, resources: Iterable[tuple[str, str, bool]], verbs: Sequence[str]
) -> Json:
    listed = [
        {"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": verbs}
        for name, kind, namespaced in resources
    ]
    head = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version}
    return {**head, "resources": listed}


def selector_in(query: Mapping[str, str], parameter: str) -> Selector:
    try:
        return parse_labels(query.get(parameter, ""))
    except ValueError as error:
        raise BadRequest(f"{parameter}: {error}") from None


def _fields_in(query: Mapping[str, str]) -> Selector:
    try:
        fields = parse_fields(query.get("fieldSelector", ""))
    except ValueError as error:
        raise BadRequest(str(error)) from None
    if other := next((each.key for each in fields.requirements if each.key not in FIELDS), None):
        raise BadRequest(
            f'"{other}" is not a known field selector: only "{FIELDS[0]}", "{FIELDS[1]}"'
        )
    return fields


def _head(thing: Object, usage: NodeUsage | PodUsage, now: datetime) -> Json:
    own = thing["metadata"]
    metadata = {key: own[key] for key in ("name", "namespace", "labels") if key in own}
    return {
        "metadata": {**metadata, "creationTimestamp": format_time(now)},
        "timestamp": format_time(usage.at),
        "window": f"{round(usage.window_seconds, 3):g}s",
    }


def _amounts(cpu_cores: float, memory_bytes: int) -> dict[str, str]:
    cpu = format_quantity(Fraction(round(cpu_cores * 10**9), 10**9))
    return {"cpu": cpu, "memory": format_quantity(memory_bytes, "binary")}
