"""Descriptions of Deployments and ReplicaSets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import cast

from wherry.api.kinds import PODS, REPLICA_SETS, Kind
from wherry.api.objects import (
    Object,
    annotations_of,
    conditions_of,
    controller_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.selectors import Selector
from wherry.api.types import Deployment, ReplicaSet
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import T
from wherry.rules.rollouts import birth, current_of

from . import describe_text as text
from .describe_containers import containers
from .describe_pods import placement, spread, volumes
from .describe_text import Lines


def deployment(client: BlockingClient, thing: Object) -> Lines:
    spec, status = thing["spec"], defaultdict(int, thing.get("status", {}))
    yield from text.names(thing)
    yield f"CreationTimestamp:\t{text.date(thing['metadata']['creationTimestamp'])}"
    yield from text.labels_and_annotations(thing)
    yield f"Selector:\t{Selector.of(spec['selector'])}"
    yield (
        f"Replicas:\t{spec['replicas']} desired | {status['updatedReplicas']} updated | "
        f"{status['replicas']} total | {status['availableReplicas']} available | "
        f"{status['unavailableReplicas']} unavailable"
    )
    yield f"StrategyType:\t{dig(spec, 'strategy.type', '')}"
    yield f"MinReadySeconds:\t{spec.get('minReadySeconds', 0)}"
    if rolling := dig(spec, "strategy.rollingUpdate"):
        unavailable, surge = rolling["maxUnavailable"], rolling["maxSurge"]
        yield f"RollingUpdateStrategy:\t{unavailable} max unavailable, {surge} max surge"
    yield from pod_template(spec["template"])
    yield from _conditions(thing)
    if owned := replica_sets_of(client, thing):
        current = current_of(cast(Deployment, thing), owned)
        old = sorted((each for each in owned if each is not current), key=birth)
        yield f"OldReplicaSets:\t{_sizes(old)}"
        yield f"NewReplicaSet:\t{_sizes([current] if current else [])}"


def replica_set(client: BlockingClient, thing: Object) -> Lines:
    spec = thing["spec"]
    yield from text.names(thing)
    yield f"Selector:\t{Selector.of(spec['selector'])}"
    yield from text.labels_and_annotations(thing)
    yield from text.controller(thing)
    yield f"Replicas:\t{dig(thing, 'status.replicas', 0)} current / {spec['replicas']} desired"
    phases = Counter(dig(pod, "status.phase") for pod in _owned(client, PODS, thing))
    yield (
        f"Pods Status:\t{phases['Running']} Running / {phases['Pending']} Waiting / "
        f"{phases['Succeeded']} Succeeded / {phases['Failed']} Failed"
    )
    yield from pod_template(spec["template"])
    yield from _conditions(thing)


def pod_template(template: Object) -> Lines:
    spec = template["spec"]
    yield "Pod Template:"
    labels = [*text.assignments("Labels", labels_of(template))]
    labels += text.annotations(template) if annotations_of(template) else []
    yield from (line if line.startswith("\t") else f"  {line}" for line in labels)
    yield from text.indented(text.fields(spec, {"Service Account": "serviceAccountName"}))
    for title, field in (("Init Containers", "initContainers"), ("Containers", "containers")):
        yield from _nested(containers(title, spec.get(field, ()), {}))
    yield from _nested(volumes(spec))
    yield from text.indented(spread(spec))
    yield from text.indented(text.fields(spec, {"Priority Class Name": "priorityClassName"}))
    yield from (line if line.startswith("\t") else f"  {line}" for line in placement(spec))


def replica_sets_of(client: BlockingClient, thing: Object) -> list[ReplicaSet]:
    return _owned(client, REPLICA_SETS, thing)


def _nested(lines: Lines) -> Lines:
    """In a template, kubectl moves a title in by two, names by one, and details not at all."""
    for line in lines:
        depth = len(line) - len(line.lstrip(" "))
        yield {0: "  ", 2: " "}.get(depth, "") + line


def _owned(client: BlockingClient, kind: Kind[T], owner: Object) -> list[T]:
    selector = Selector.of(owner["spec"]["selector"])
    matching = client.list(kind, namespace=namespace_of(owner), labels=selector).items
    return [each for each in matching if dig(controller_of(each), "uid") == uid_of(owner)]


def _conditions(thing: Object) -> Lines:
    if conditions := conditions_of(thing):
        yield "Conditions:"
        rows = ([f"{each['type']} ", each["status"], each.get("reason", "")] for each in conditions)
        yield from text.table("Type\tStatus\tReason", rows)


def _sizes(replica_sets: Sequence[ReplicaSet]) -> str:
    sizes = (
        f"{name_of(each)} ({dig(each, 'status.replicas', 0)}/{each['spec']['replicas']} "
        "replicas created)"
        for each in replica_sets
    )
    return ", ".join(sizes) or "<none>"
