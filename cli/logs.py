"""`wherry logs`. A log is passed on byte for byte, colours and all."""

import math
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from wherry.api.errors import ApiError
from wherry.api.kinds import PODS
from wherry.api.objects import Json, Key, Object, annotations_of, dig, holds, key_of, name_of
from wherry.api.selectors import Selector
from wherry.client import protocol
from wherry.failure import Failure

from .command import verb
from .component_logs import OfCluster
from .connection import Connection
from .flags import Labels, seconds
from .problems import wording
from .terminal import complain

app = typer.Typer()

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_CONTAINER_LISTS = {
    "containers": "",
    "ephemeralContainers": " (ephem)",
    "initContainers": " (init)",
}
_TAIL_WITH_SELECTOR = 10
_OF_PODS = OfCluster()


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    from .completion import objects

    return objects(ctx, ["pods"], incomplete)


@dataclass(frozen=True)
class Extent:
    """Which part of a log."""

    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as it grows.")] = False
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="From before the last restart.")
    ] = False
    tail: Annotated[
        int | None, typer.Option(metavar="LINES", help="Only the last lines: 10 with -l, else all.")
    ] = None
    since: Annotated[str, typer.Option(metavar="DURATION", help="Only the last 5m, say.")] = ""
    since_time: Annotated[str, typer.Option(metavar="TIME", help="From an RFC 3339 time.")] = ""
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Date each line.")] = False
    limit_bytes: Annotated[int, typer.Option(metavar="BYTES", help="Stop after this many.")] = 0

    def query(self, default_tail: int) -> Json:
        if self.since and self.since_time:
            raise Failure("at most one of `sinceTime` or `sinceSeconds` may be specified")
        tail = default_tail if self.tail is None else self.tail
        return {
            "follow": self.follow or None,
            "previous": self.previous or None,
            "timestamps": self.timestamps or None,
            "tailLines": None if tail == -1 else tail,
            "sinceSeconds": math.ceil(seconds("--since", self.since or "0")) or None,
            "sinceTime": self.since_time,
            "limitBytes": self.limit_bytes or None,
        }


@verb(app, "logs")
def logs(
    connection: Connection,
    extent: Extent,
    subject: Annotated[
        str, typer.Argument(metavar="[POD | KIND/NAME]", autocompletion=_complete)
    ] = "",
    inline_container: Annotated[str, typer.Argument(metavar="[CONTAINER]")] = "",
    container: Annotated[
        str, typer.Option("--container", "-c", metavar="NAME", help="If not the default one.")
    ] = "",
    labels: Labels = "",
    all_containers: Annotated[bool, typer.Option("--all-containers", help="Of each pod.")] = False,
    all_pods: Annotated[bool, typer.Option("--all-pods", help="Of a Deployment, say.")] = False,
    prefix: Annotated[bool, typer.Option("--prefix", help="Name each line's source.")] = False,
    ignore_errors: Annotated[
        bool, typer.Option("--ignore-errors", help="Go on when one log cannot be read.")
    ] = False,
    max_log_requests: Annotated[
        int, typer.Option(metavar="COUNT", help="The most logs to follow at once.")
    ] = 5,
    of_cluster: OfCluster = _OF_PODS,
) -> None:
    """Print a container's log, or that of one of the cluster's own components.

    Examples:
      wherry logs web-5d8f7c9b6-x2kqp --previous
      wherry logs deployment/web --follow --tail=20
      wherry logs -l app=web --all-containers --prefix
      wherry logs --component apiserver --tail=50
      wherry logs --export logs/
    """
    if of_cluster != _OF_PODS:
        for_pods = subject, labels, container, all_containers, all_pods, prefix
        if any(for_pods) or extent != Extent(follow=extent.follow, tail=extent.tail):
            raise Failure("--component and --export take no pod, and none of the flags for pods")
        of_cluster.show(extent.follow, extent.tail)
        return
    if bool(subject) == bool(labels):
        raise Failure("name a POD or a KIND/NAME, or give a selector (-l), but not both")
    if sum(map(bool, (container, inline_container, all_containers))) > 1:
        raise Failure("only one of -c, an inline [CONTAINER] and --all-containers is allowed")
    query = extent.query(_TAIL_WITH_SELECTOR if labels else -1)
    streams = []
    for pod in _pods(connection, subject, labels, all_pods):
        for name in containers_meant(pod, container or inline_container, all_containers):
            path = protocol.path(PODS, *key_of(pod), "log")
            request = protocol.Request("GET", path, {**query, "container": name})
            label = f"[pod/{name_of(pod)}/{name}] " if prefix or all_pods else ""
            streams.append((connection.client.stream(request), label.encode()))
    if extent.follow and len(streams) > max_log_requests:
        raise Failure(
            f"you are attempting to follow {len(streams)} log streams, but maximum allowed "
            f"concurrency is {max_log_requests}, use --max-log-requests to increase the limit"
        )
    together = extent.follow and len(streams) > 1
    sources = [
        _tolerant(labelled_lines(pieces, label) if label or together else pieces, ignore_errors)
        for pieces, label in streams
    ]
    for source in [_interleaved(sources)] if together else sources:
        for piece in source:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def _pods(connection: Connection, subject: str, labels: str, all_pods: bool) -> Sequence[Object]:
    client, namespace = connection.client, connection.namespace
    if labels:
        if not (chosen := client.list(PODS, namespace=namespace, labels=labels).items):
            complain(f"No resources found in {namespace} namespace.")
        return chosen
    word, slash, name = subject.rpartition("/")
    kind = connection.discovery.kinds_named(word)[0] if slash else PODS
    owner = client.get(kind, Key(namespace, name))
    if kind == PODS:
        return [owner]
    if not (selector := dig(owner, "spec.selector")):
        raise Failure(f"cannot get the logs from {subject}: it selects no pods")
    structured = "matchLabels" in selector or "matchExpressions" in selector
    matching = Selector.of(selector) if structured else Selector.equal_to(selector)
    if not (pods := client.list(PODS, namespace=namespace, labels=matching).items):
        raise Failure(f"cannot get the logs from {subject}: it has no pods")
    if all_pods:
        return pods
    best = min(pods, key=dullness)
    if len(pods) > 1:
        complain(f"Found {len(pods)} pods, using pod/{name_of(best)}")
    return [best]


def dullness(pod: Object) -> tuple[bool, bool, bool, bool, str]:
    """The oldest pod that is running and ready has the most to tell."""
    return (
        not dig(pod, "spec.nodeName"),
        "deletionTimestamp" in pod["metadata"],
        dig(pod, "status.phase") != "Running",
        not holds(pod, "Ready"),
        pod["metadata"]["creationTimestamp"],
    )


def containers_meant(pod: Object, chosen: str, every: bool) -> list[str]:
    spec = pod["spec"]
    notes = {c["name"]: note for key, note in _CONTAINER_LISTS.items() for c in spec.get(key, ())}
    if every:
        return sorted(notes, key=lambda name: [" (init)", "", " (ephem)"].index(notes[name]))
    if chosen and chosen not in notes:
        raise Failure(f"container {chosen} is not valid for pod {name_of(pod)}")
    if (chosen := chosen or annotations_of(pod).get(DEFAULT_CONTAINER, "")) in notes:
        return [chosen]
    first = spec["containers"][0]["name"]
    if len(notes) > 1:
        choices = ", ".join(name + note for name, note in notes.items())
        complain(f'Defaulted container "{first}" out of: {choices}')
    return [first]


def labelled_lines(pieces: Iterator[bytes], label: bytes) -> Iterator[bytes]:
    """Whole lines, so that those of several logs do not run into each other."""
    unfinished: list[bytes] = []
    for piece in pieces:
        whole, newline, rest = piece.rpartition(b"\n")
        if newline:
            lines = b"".join([*unfinished, whole]).split(b"\n")
            yield b"".join(label + line + b"\n" for line in lines)
            unfinished.clear()
        unfinished.append(rest)
    if last := b"".join(unfinished):
        yield label + last + b"\n"


def _tolerant(pieces: Iterator[bytes], ignore_errors: bool) -> Iterator[bytes]:
    try:
        yield from pieces
    except ApiError as error:
        if not ignore_errors:
            raise
        complain(wording(error))


def _interleaved(sources: Sequence[Iterator[bytes]]) -> Iterator[bytes]:
    arrivals: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=64)

    def pump(source: Iterator[bytes]) -> None:
        try:
            for piece in source:
                arrivals.put(piece)
            arrivals.put(None)
        except Exception as error:  # The main thread raises it.
            arrivals.put(error)

    for source in sources:  # Daemons, since a quiet log must not keep us from exiting.
        threading.Thread(target=pump, args=[source], daemon=True).start()
    for _ in sources:
        while (arrival := arrivals.get()) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            yield arrival
