"""Descriptions of ResourceQuotas, LimitRanges and PodDisruptionBudgets."""

from collections.abc import Sequence

from wherry.api.objects import Object, dig
from wherry.api.selectors import Selector
from wherry.client.blocking import BlockingClient

from . import describe_text as text
from .describe_text import Lines

_LIMITS = ("min", "max", "defaultRequest", "default", "maxLimitRequestRatio")
_SCOPES = {
    "BestEffort": "do not have resource requirements set. "
    "These pods have a best effort quality of service.",
    "NotBestEffort": "have at least one resource requirement set. "
    "These pods have a burstable or guaranteed quality of service.",
    "Terminating": "have an active deadline. These pods have a limited lifespan on a node before "
    "being actively terminated by the system.",
    "NotTerminating": "do not have an active deadline. These pods usually include long running "
    "pods whose container command is not expected to terminate.",
}


def quota(_: BlockingClient, thing: Object) -> Lines:
    yield from text.names(thing)
    yield from scopes(thing)
    yield from (line[2:] for line in account(thing, "--------\t----\t----"))


def scopes(thing: Object) -> Lines:
    if names := sorted(dig(thing, "spec.scopes", ())):
        yield f"Scopes:\t{', '.join(names)}"
        yield from (
            f" * Matches all pods that {_SCOPES[each]}" for each in names if each in _SCOPES
        )


def account(thing: Object, rule: str) -> Lines:
    used, hard = dig(thing, "status.used", {}), dig(thing, "status.hard", {})
    rows = ([name, used.get(name, "0"), hard[name]] for name in sorted(hard))
    return text.table("Resource\tUsed\tHard", rows, rule)


def limit_range(_: BlockingClient, thing: Object) -> Lines:
    yield from text.names(thing)
    yield from (line[2:] for line in limits([thing]))


def limits(ranges: Sequence[Object]) -> Lines:
    header = "Type\tResource\tMin\tMax\tDefault Request\tDefault Limit\tMax Limit/Request Ratio"
    rows = (
        [limit["type"], resource, *(limit.get(side, {}).get(resource, "-") for side in _LIMITS)]
        for each in ranges
        for limit in dig(each, "spec.limits", ())
        for resource in sorted({name for side in _LIMITS for name in limit.get(side, ())})
    )
    return text.table(header, rows)


def budget(_: BlockingClient, thing: Object) -> Lines:
    spec = thing["spec"]
    yield from text.names(thing)
    yield from text.fields(
        spec, {"Min available": "minAvailable", "Max unavailable": "maxUnavailable"}
    )
    selector = str(Selector.of(spec["selector"])) if "selector" in spec else "<unset>"
    yield f"Selector:\t{selector or '<none>'}"
    titles = {"Allowed disruptions": "disruptionsAllowed", "Current": "currentHealthy"}
    titles |= {"Desired": "desiredHealthy", "Total": "expectedPods"}
    yield "Status:"
    yield from text.indented(text.fields(thing["status"], titles), 4)
