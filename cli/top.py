"""`wherry top pod` and `wherry top node`: CPU and memory in use, in kubectl's columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import typer

from wherry.api.errors import NotFound, Unavailable, Unreachable
from wherry.api.kinds import NODES, PODS, Kind
from wherry.api.metrics import NODE_METRICS, POD_METRICS
from wherry.api.objects import Key, Object, dig, key_of, name_of
from wherry.api.quantity import milli, parse_quantity, whole
from wherry.failure import Failure

from .command import group, verb
from .connection import Connection
from .flags import AllNamespaces, Labels, NoHeaders, choice
from .terminal import Columns, complain, say

Name = Annotated[str, typer.Argument(metavar="[NAME]")]
SortBy = Annotated[str, typer.Option("--sort-by", metavar="FIELD", help="cpu or memory.")]
UNKNOWN = "<unknown>"


class Use(NamedTuple):
    millicores: int
    memory_bytes: int

    @classmethod
    def of(cls, parts: Sequence[Mapping[str, str]]) -> "Use":
        cpu = sum(parse_quantity(each.get("cpu", "0")) for each in parts)
        memory = sum(whole(each.get("memory", "0")) for each in parts)
        return cls(math.ceil(cpu * 1000), memory)

    def cells(self) -> list[str]:
        return [f"{self.millicores}m", f"{self.memory_bytes >> 20}Mi"]


@dataclass(frozen=True)
class PodLayout:
    all_namespaces: AllNamespaces = False
    containers: Annotated[bool, typer.Option("--containers", help="A row for each.")] = False
    total: Annotated[bool, typer.Option("--sum", help="Add a row with the sum.")] = False
    sort_by: SortBy = ""


def _top(connection: Connection) -> None:
    """Show the CPU and memory that pods or nodes use now.

    Examples:
      wherry top node
      wherry top pod --all-namespaces
    """


app = group("top", _top)


@verb(app, "pod", "pods", "po")
def top_pod(
    connection: Connection,
    layout: PodLayout,
    name: Name = "",
    labels: Labels = "",
    fields: Annotated[
        str, typer.Option("--field-selector", metavar="SELECTOR", help="Such as metadata.name=web.")
    ] = "",
    no_headers: NoHeaders = False,
) -> None:
    """Show what pods use: CPU over the last ten seconds, and the working set of memory.

    Examples:
      wherry top pod --all-namespaces --sort-by memory
      wherry top pod web --containers
    """
    _order(layout.sort_by)
    namespace = "" if layout.all_namespaces and not name else connection.namespace
    if items := _metrics(connection, POD_METRICS, Key(namespace, name), labels, fields):
        return _print(list(pod_rows(items, layout)), no_headers)
    pods = connection.client.list(PODS, namespace=namespace, labels=labels, fields=fields).items
    if any(dig(pod, "status.phase") == "Running" for pod in pods):
        raise Failure(
            "metrics not available yet. They come within seconds of a pod's start; "
            "a simulated pod has none unless it has the annotation wherry.dev/simulated-usage"
        )
    return complain(f"No resources found{f' in {namespace} namespace.' if namespace else ''}")


@verb(app, "node", "nodes", "no")
def top_node(
    connection: Connection,
    name: Name = "",
    labels: Labels = "",
    sort_by: SortBy = "",
    show_capacity: Annotated[
        bool, typer.Option("--show-capacity", help="Shares of capacity, not of allocatable.")
    ] = False,
    no_headers: NoHeaders = False,
) -> None:
    """Show what nodes use, and which share that is of what they offer.

    Examples:
      wherry top node --sort-by cpu
    """
    _order(sort_by)
    if not (items := _metrics(connection, NODE_METRICS, Key("", name), labels, "")):
        raise Failure("metrics not available yet")
    client = connection.client
    nodes = [client.get(NODES, Key("", name))] if name else client.list(NODES, labels=labels).items
    room = "status.capacity" if show_capacity else "status.allocatable"
    offered = {name_of(node): dig(node, room, {}) for node in nodes}
    _print(list(node_rows(items, offered, sort_by)), no_headers)


def pod_rows(items: Sequence[Object], layout: PodLayout) -> Iterator[list[str]]:
    def use_of(pod: Object) -> Use:
        return Use.of([each["usage"] for each in pod["containers"]])

    heads = ["NAMESPACE"] * layout.all_namespaces + ["POD"] * layout.containers + ["NAME"]
    yield [*heads, "CPU(cores)", "MEMORY(bytes)"]
    for pod in sorted(items, key=lambda each: (_rank(use_of(each), layout.sort_by), key_of(each))):
        names = list(key_of(pod)) if layout.all_namespaces else [name_of(pod)]
        if not layout.containers:
            yield names + use_of(pod).cells()
            continue
        uses = {each["name"]: Use.of([each["usage"]]) for each in pod["containers"]}
        for name in sorted(uses, key=lambda each: (_rank(uses[each], layout.sort_by), each)):
            yield [*names, name, *uses[name].cells()]
    if layout.total:
        everything = [each["usage"] for pod in items for each in pod["containers"]]
        yield [""] * len(heads) + ["________"] * 2
        yield [""] * len(heads) + Use.of(everything).cells()


def node_rows(
    items: Sequence[Object], offered: Mapping[str, Object], sort_by: str
) -> Iterator[list[str]]:
    def share(used: int, available: int) -> str:
        return f"{100 * used // available}%" if available else UNKNOWN

    yield ["NAME", "CPU(cores)", "CPU(%)", "MEMORY(bytes)", "MEMORY(%)"]
    uses = {name_of(each): Use.of([each["usage"]]) for each in items}
    for name in sorted(uses, key=lambda each: (_rank(uses[each], sort_by), each)):
        use, room = uses[name], offered.get(name, {})
        cpu, memory = use.cells()
        cpu_share = share(use.millicores, milli(room.get("cpu", "0")))
        yield [
            name,
            cpu,
            cpu_share,
            memory,
            share(use.memory_bytes, whole(room.get("memory", "0"))),
        ]
    yield from ([name, *[UNKNOWN] * 4] for name in sorted(offered.keys() - uses.keys()))


def _metrics(
    connection: Connection, kind: Kind[Object], key: Key, labels: str, fields: str
) -> Sequence[Object]:
    if key.name and (labels or fields):
        raise Failure("only one of NAME or selector can be provided")
    client = connection.client
    try:
        if key.name:
            return [client.get(kind, key)]
        return client.list(kind, namespace=key.namespace, labels=labels, fields=fields).items
    except (NotFound, Unavailable) as error:
        if isinstance(error, Unreachable) or error.details.get("name"):
            raise
        raise Failure(f"Metrics API not available: {error}") from error


def _order(sort_by: str) -> int | None:
    return choice("--sort-by", sort_by, {"": None, "cpu": 0, "memory": 1})


def _rank(use: Use, sort_by: str) -> int:
    """The greatest first."""
    return 0 if (index := _order(sort_by)) is None else -use[index]


def _print(rows: Sequence[Sequence[str]], no_headers: bool) -> None:
    say(Columns().layout(rows[no_headers:]), end="")
