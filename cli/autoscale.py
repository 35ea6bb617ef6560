"""`wherry autoscale`: a HorizontalPodAutoscaler for anything that has a `scale` subresource."""

import re
from dataclasses import dataclass
from typing import Annotated

import typer

from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS
from wherry.api.objects import Json, Object
from wherry.api.quantity import canonical
from wherry.client import protocol
from wherry.failure import Failure
from wherry.rules.metric_sources import resource_metric

from .command import verb
from .connection import Connection
from .flags import Files, Recursive
from .problems import Problems
from .targets import Selection, Target, existing
from .writing import Writing

app = typer.Typer()

_UNITS = {"cpu": "m", "memory": "Mi"}  # Of a bare number.


@dataclass(frozen=True)
class Wishes:
    most: Annotated[int, typer.Option("--max", metavar="COUNT", help="The most pods.")] = -1
    least: Annotated[int, typer.Option("--min", metavar="COUNT", help="The fewest, if not 1.")] = -1
    cpu: Annotated[
        str,
        typer.Option(
            "--cpu", metavar="TARGET", help="A pod's share of its request, as 70%, or 500m."
        ),
    ] = ""
    memory: Annotated[
        str, typer.Option("--memory", metavar="TARGET", help="Likewise, as 60% or 200Mi.")
    ] = ""
    cpu_percent: Annotated[int, typer.Option("--cpu-percent", hidden=True)] = -1
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="If not the object's own.")
    ] = ""


@verb(app, "autoscale")
def autoscale(
    connection: Connection,
    wishes: Wishes,
    writing: Writing,
    words: Annotated[list[str] | None, typer.Argument(metavar="KIND NAME | KIND/NAME")] = None,
    files: Files = None,
    recursive: Recursive = False,
) -> None:
    """Keep a workload's replicas in step with its load. The default target is 80% of CPU.

    Examples:
      wherry autoscale deployment web --max=10
      wherry autoscale statefulset/db --min=2 --max=5 --cpu=500m --memory=70%
    """
    spec, kind = spec_for(wishes), HORIZONTAL_POD_AUTOSCALERS
    with Problems() as problems:
        for target in existing(connection, Selection(words, files, recursive), problems):
            with problems.noted():
                _need_scale(connection, target)
                named = {"apiVersion": target.kind.api_version, "kind": target.kind.name}
                autoscaler: Json = {
                    "apiVersion": kind.api_version,
                    "kind": kind.name,
                    "metadata": {"name": wishes.name or target.key.name},
                    "spec": {"scaleTargetRef": named | {"name": target.key.name}, **spec},
                    "status": {"currentMetrics": None, "desiredReplicas": 0},
                }
                result: Object = autoscaler
                if writing.sends:
                    autoscaler["metadata"]["namespace"] = target.key.namespace
                    options = writing.options("kubectl-autoscale")
                    result = connection.client.create(kind, autoscaler, **options)
                writing.report(Target(kind, autoscaler), result, "autoscaled")


def spec_for(wishes: Wishes) -> Json:
    if wishes.most < 1:
        raise Failure(f"--max=MAXPODS is required and must be at least 1, max: {wishes.most}")
    if wishes.most < wishes.least:
        raise Failure(
            "--max=MAXPODS must be larger or equal to --min=MINPODS, "
            f"max: {wishes.most}, min: {wishes.least}"
        )
    if wishes.cpu and wishes.cpu_percent > 0:
        raise Failure("--cpu-percent and --cpu are mutually exclusive")
    cpu = f"{wishes.cpu_percent}%" if wishes.cpu_percent > 0 else wishes.cpu
    targets = {"cpu": cpu, "memory": wishes.memory}
    spec = {
        "minReplicas": max(wishes.least, 0),
        "maxReplicas": wishes.most,
        "metrics": [_metric(name, text.strip()) for name, text in targets.items() if text],
    }
    return {key: value for key, value in spec.items() if value}


def _metric(resource: str, text: str) -> Object:
    if re.fullmatch("[0-9]{1,9}%", text):
        return resource_metric(resource, averageUtilization=int(text[:-1]))
    try:
        amount = canonical(text + _UNITS[resource] if text[-1:].isdigit() else text)
    except ValueError:
        raise Failure(f"invalid resource {resource} value: {text}") from None
    return resource_metric(resource, averageValue=amount)


def _need_scale(connection: Connection, target: Target) -> None:
    """By discovery, which needs no rights."""
    kind = target.kind
    served = connection.client.send(protocol.Request("GET", kind.root)).get("resources") or ()
    if all(each["name"] != f"{kind.plural}/scale" for each in served):
        subject = f"{kind.name}.{kind.group}".rstrip(".")
        raise Failure(f"cannot autoscale a {subject}: {kind.resource} has no scale subresource")
