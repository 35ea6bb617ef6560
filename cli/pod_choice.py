"""Which pod and container a verb that reaches into one means, and the flags that say so."""

from dataclasses import dataclass
from typing import Annotated

import typer

from wherry.api.kinds import PODS
from wherry.api.objects import Key, Object, dig, name_of
from wherry.api.selectors import Selector
from wherry.client.protocol import Filter
from wherry.failure import Failure

from .connection import Connection
from .flags import seconds
from .following import deadline_after, snapshots
from .logs import DEFAULT_CONTAINER, containers_meant, dullness

Container = Annotated[
    str, typer.Option("--container", "-c", metavar="NAME", help="If not the default one.")
]
PodTimeout = Annotated[
    str,
    typer.Option("--pod-running-timeout", metavar="DURATION", help="How long to wait for a pod."),
]


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    from .completion import objects

    return objects(ctx, ["pods"], incomplete)


Subject = Annotated[str, typer.Argument(metavar="POD|KIND/NAME", autocompletion=_complete)]


@dataclass(frozen=True)
class Chosen:
    named: Object  # The pod itself, or what selects it.
    pod: Object


def choose_pod(connection: Connection, subject: str, timeout: str) -> Chosen:
    """Of a Deployment or a Service, the pod that is most likely to answer."""
    deadline = deadline_after(seconds("--pod-running-timeout", timeout))
    word, slash, name = subject.rpartition("/")
    kind = connection.discovery.kinds_named(word)[0] if slash else PODS
    named = connection.client.get(kind, Key(connection.namespace, name))
    if kind == PODS:
        return Chosen(named, named)
    if not (selector := dig(named, "spec.selector")):
        raise Failure(f"cannot attach to {subject}: it selects no pods")
    structured = "matchLabels" in selector or "matchExpressions" in selector
    labels = Selector.of(selector) if structured else Selector.equal_to(selector)
    where = Filter(namespace=connection.namespace, labels=labels)
    if pods := next(filter(None, snapshots(connection.client, PODS, where, deadline)), None):
        return Chosen(named, min(pods, key=dullness))
    raise Failure(f"timed out waiting for {subject} to have a pod")


def choose_container(pod: Object, asked: str, quiet: bool = False) -> Object:
    spec = pod["spec"]
    lists = (spec.get(key, ()) for key in ("containers", "initContainers", "ephemeralContainers"))
    by_name: dict[str, Object] = {each["name"]: each for group in lists for each in group}
    if asked and asked not in by_name:
        raise Failure(f"container {asked} not found in pod {name_of(pod)}")
    if quiet:
        usual = dig(pod, "metadata.annotations", {}).get(DEFAULT_CONTAINER)
        return by_name.get(asked or usual) or spec["containers"][0]
    return by_name[containers_meant(pod, asked, every=False)[0]]
