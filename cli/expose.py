"""`wherry expose`: a Service for a workload or a pod, from its selector and its ports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from wherry.api.kinds import DEPLOYMENTS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES
from wherry.api.objects import Json, Object, dig, labels_of
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import Files, Recursive
from .problems import Problems
from .targets import Selection, Target, existing
from .writing import Writing

app = typer.Typer()

_EXPOSABLE = (DEPLOYMENTS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES)


def _option(flag: str, metavar: str, help: str, *aliases: str) -> Any:
    return typer.Option(flag, *aliases, metavar=metavar, help=help)


@dataclass(frozen=True)
class Wishes:
    name: Annotated[str, _option("--name", "NAME", "If not the object's own.")] = ""
    port: Annotated[str, _option("--port", "PORT", "If not the containers' ports.")] = ""
    target_port: Annotated[str, _option("--target-port", "PORT", "The pods', if another.")] = ""
    protocol: Annotated[str, _option("--protocol", "NAME", "TCP, UDP or SCTP.")] = ""
    type: Annotated[str, _option("--type", "TYPE", "ClusterIP, NodePort or LoadBalancer.")] = ""
    selector: Annotated[str, _option("--selector", "LABELS", "If not the object's own.")] = ""
    labels: Annotated[str, _option("--labels", "LABELS", "If not the object's own.", "-l")] = ""
    cluster_ip: Annotated[str, _option("--cluster-ip", "IP", "None makes it headless.")] = ""
    external_ip: Annotated[str, _option("--external-ip", "IP", "One more address for it.")] = ""
    affinity: Annotated[str, _option("--session-affinity", "MODE", "None or ClientIP.")] = ""


@verb(app, "expose")
def expose(
    connection: Connection,
    wishes: Wishes,
    writing: Writing,
    words: Annotated[list[str] | None, typer.Argument(metavar="KIND NAME | KIND/NAME")] = None,
    files: Files = None,
    recursive: Recursive = False,
) -> None:
    """Make a Service for a Deployment, ReplicaSet, ReplicationController, pod or Service.

    Examples:
      wherry expose deployment web --port=80 --target-port=8080
      wherry expose pod/web --type=NodePort --name=outside
    """
    with Problems() as problems:
        for target in existing(connection, Selection(words, files, recursive), problems):
            with problems.noted():
                service = service_for(target, wishes)
                if writing.sends or connection.chosen_namespace:
                    service["metadata"]["namespace"] = target.key.namespace
                result: Object = service
                if writing.sends:
                    options = writing.options("kubectl-expose")
                    result = connection.client.create(SERVICES, service, **options)
                writing.report(Target(SERVICES, service), result, "exposed")


def service_for(target: Target, wishes: Wishes) -> Json:
    if target.kind not in _EXPOSABLE:
        raise Failure(f"cannot expose a {target.kind.name}.{target.kind.group}".rstrip("."))
    metadata = {
        "name": wishes.name or target.key.name[:63],
        "labels": _labels("--labels", wishes.labels) or labels_of(target.thing),
    }
    spec = {
        "selector": _labels("--selector", wishes.selector) or _selector_of(target),
        "ports": _ports(target, wishes),
        "type": wishes.type,
        "clusterIP": wishes.cluster_ip,
        "externalIPs": wishes.external_ip and [wishes.external_ip],
        "sessionAffinity": wishes.affinity,
    }
    service: Json = {"apiVersion": "v1", "kind": "Service", "status": {"loadBalancer": {}}}
    for part, values in (("metadata", metadata), ("spec", spec)):
        service[part] = {key: value for key, value in values.items() if value}
    return service


def _selector_of(target: Target) -> Mapping[str, str]:
    selector = (
        labels_of(target.thing) if target.kind == PODS else dig(target.thing, "spec.selector", {})
    )
    why = f"the {target.kind.name.lower()} has no {'labels' if target.kind == PODS else 'selector'}"
    why += " and cannot be exposed"
    if target.kind in (DEPLOYMENTS, REPLICA_SETS):
        why = "a Service cannot select by matchExpressions"
        selector = {} if "matchExpressions" in selector else dig(selector, "matchLabels", {})
    if not selector:
        raise Failure(f"couldn't retrieve selectors via --selector flag or introspection: {why}")
    return dict(selector)


def _ports(target: Target, wishes: Wishes) -> list[Json]:
    spec = dig(target.thing, "spec.template.spec") or target.thing["spec"]
    declared = [
        (port.get("containerPort", port.get("port")), port.get("protocol", "TCP"))
        for holder in spec.get("containers", [spec])
        for port in holder.get("ports", ())
    ]
    if wishes.port:
        if not isinstance(number := _number_or_name(wishes.port), int):
            raise Failure(f"invalid value {wishes.port!r} for --port: it must be a number")
        declared = [each for each in declared if each[0] == number] or [(number, "TCP")]
    if not declared and wishes.cluster_ip != "None":
        raise Failure("couldn't find port via --port flag or introspection")
    chosen = dict.fromkeys((port, wishes.protocol or protocol) for port, protocol in declared)
    return [
        {
            "port": port,
            "protocol": protocol,
            "targetPort": _number_or_name(wishes.target_port) or port,
        }
        | ({"name": f"port-{index}"} if len(chosen) > 1 else {})
        for index, (port, protocol) in enumerate(chosen, 1)
    ]


def _number_or_name(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else text


def _labels(flag: str, text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(",") if text]
    if not all(key and equals for key, equals, _ in pairs):
        raise Failure(f"invalid value {text!r} for {flag}: write KEY=VALUE,KEY=VALUE")
    return {key: value for key, _, value in pairs}
