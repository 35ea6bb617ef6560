"""Descriptions of Deployments, ReplicaSets, StatefulSets and DaemonSets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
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
from .tables import label_list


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
    if replica_sets := owned(client, REPLICA_SETS, thing):
        current = current_of(cast(Deployment, thing), replica_sets)
        old = sorted((each for each in replica_sets if each is not current), key=birth)
        yield f"OldReplicaSets:\t{_sizes(old)}"
        yield f"NewReplicaSet:\t{_sizes([current] if current else [])}"


def replica_set(client: BlockingClient, thing: Object) -> Lines:
    spec = thing["spec"]
    yield from text.names(thing)
    yield f"Selector:\t{Selector.of(spec['selector'])}"
    yield from text.labels_and_annotations(thing)
    yield from text.controller(thing)
    yield f"Replicas:\t{dig(thing, 'status.replicas', 0)} current / {spec['replicas']} desired"
    yield _phases(client, thing)
    yield from pod_template(spec["template"])
    yield from _conditions(thing)


def stateful_set(client: BlockingClient, thing: Object) -> Lines:
    spec = thing["spec"]
    yield from text.names(thing)
    yield f"CreationTimestamp:\t{text.date(thing['metadata']['creationTimestamp'])}"
    yield f"Selector:\t{Selector.of(spec['selector'])}"
    yield from text.labels_and_annotations(thing)
    yield f"Replicas:\t{spec['replicas']} desired | {dig(thing, 'status.replicas', 0)} total"
    titles = {"Update Strategy": "type", "  Partition": "rollingUpdate.partition"}
    yield from text.fields(spec["updateStrategy"], titles)
    yield _phases(client, thing)
    yield from pod_template(spec["template"])
    claims = spec.get("volumeClaimTemplates", ())
    yield from text.section("Volume Claims", chain(*map(_claim_template, claims)), "<none>")


def daemon_set(client: BlockingClient, thing: Object) -> Lines:
    spec, status = thing["spec"], defaultdict(int, thing.get("status", {}))
    yield from text.names(thing)
    yield f"Selector:\t{Selector.of(spec['selector'])}"
    yield f"Node-Selector:\t{label_list(dig(spec, 'template.spec.nodeSelector', {}))}"
    yield from text.labels_and_annotations(thing)
    yield f"Desired Number of Nodes Scheduled: {status['desiredNumberScheduled']}"
    yield f"Current Number of Nodes Scheduled: {status['currentNumberScheduled']}"
    yield f"Number of Nodes Scheduled with Up-to-date Pods: {status['updatedNumberScheduled']}"
    yield f"Number of Nodes Scheduled with Available Pods: {status['numberAvailable']}"
    yield f"Number of Nodes Misscheduled: {status['numberMisscheduled']}"
    yield _phases(client, thing)
    yield from pod_template(spec["template"])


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


def _nested(lines: Lines) -> Lines:
    """In a template, kubectl moves a title in by two, names by one, and details not at all."""
    for line in lines:
        depth = len(line) - len(line.lstrip(" "))
        yield {0: "  ", 2: " "}.get(depth, "") + line


def owned(client: BlockingClient, kind: Kind[T], owner: Object) -> list[T]:
    selector = Selector.of(owner["spec"]["selector"])
    matching = client.list(kind, namespace=namespace_of(owner), labels=selector).items
    return [each for each in matching if dig(controller_of(each), "uid") == uid_of(owner)]


def _phases(client: BlockingClient, owner: Object) -> str:
    phases = Counter(dig(pod, "status.phase") for pod in owned(client, PODS, owner))
    return (
        f"Pods Status:\t{phases['Running']} Running / {phases['Pending']} Waiting / "
        f"{phases['Succeeded']} Succeeded / {phases['Failed']} Failed"
    )


def _claim_template(claim: Object) -> Lines:
    yield f"Name:\t{dig(claim, 'metadata.name', '')}"
    yield f"StorageClass:\t{dig(claim, 'spec.storageClassName', '')}"
    yield f"Labels:\t{label_list(labels_of(claim))}"
    yield f"Annotations:\t{label_list(annotations_of(claim))}"
    yield f"Capacity:\t{dig(claim, 'spec.resources.requests.storage', '<default>')}"
    yield f"Access Modes:\t[{' '.join(dig(claim, 'spec.accessModes', ()))}]"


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
