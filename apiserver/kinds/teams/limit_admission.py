"""A namespace's LimitRanges fill in what containers leave out, and refuse what is out of bounds."""

from collections.abc import Iterator, Mapping
from typing import cast

from wherry.api.errors import forbidden
from wherry.api.kinds import LIMIT_RANGES, PERSISTENT_VOLUME_CLAIMS, PODS
from wherry.api.objects import Json, Object, dig, is_deleting
from wherry.api.quantity import parse_quantity
from wherry.api.types import PodSpec
from wherry.rules.quotas import ONE, shown
from wherry.rules.resources import Side, pod_amounts

from ...admission.step import Change, step
from ..podspec.defaults import containers_in
from .limit_range import RATIO

Quantities = Mapping[str, str]

ANNOTATION = "kubernetes.io/limit-ranger"
_CONTAINERS = {"containers": "container", "initContainers": "init container"}


@step("CREATE", kinds=[PODS])
async def give_default_resources(change: Change) -> None:
    for limit_range in change.call.server.store.peek_all(LIMIT_RANGES, change.key.namespace):
        fill_in(change.new, limit_range)


@step("CREATE", "UPDATE", kinds=[PODS, PERSISTENT_VOLUME_CLAIMS], subresources=("", "resize"))
async def keep_within_limits(change: Change) -> None:
    """What is there already stays editable when a range is narrowed, until it is resized."""
    if (
        change.old
        and not change.subresource
        and (
            change.kind == PODS or is_deleting(change.old) or _size(change.old) == _size(change.new)
        )
    ):
        return
    check = breaches_of_pod if change.kind == PODS else breaches_of_claim
    for limit_range in change.call.server.store.peek_all(LIMIT_RANGES, change.key.namespace):
        if found := list(dict.fromkeys(check(change.new, limit_range))):
            why = found[0] if len(found) == 1 else f"[{', '.join(found)}]"
            raise forbidden(change.kind, change.key.name, why)


def fill_in(pod: Json, limit_range: Object) -> None:
    notes = []
    for item in _items(limit_range, "Container"):
        for field, called in _CONTAINERS.items():
            for container in containers_in(pod["spec"], (field,)):
                resources = container["resources"]
                for side, source in (("request", "defaultRequest"), ("limit", "default")):
                    given, defaults = resources.get(f"{side}s", {}), item.get(source, {})
                    if added := ", ".join(sorted(defaults.keys() - given.keys())):
                        resources[f"{side}s"] = defaults | given
                        notes.append(f"{added} {side} for {called} {container['name']}")
    if notes:
        note = "LimitRanger plugin set: " + "; ".join(notes)
        pod["metadata"].setdefault("annotations", {})[ANNOTATION] = note


def breaches_of_pod(pod: Object, limit_range: Object) -> Iterator[str]:
    for item in _items(limit_range, "Container"):
        for container in containers_in(pod["spec"], tuple(_CONTAINERS)):
            resources = container["resources"]
            yield from _breaches(item, resources.get("requests", {}), resources.get("limits", {}))
    for item in _items(limit_range, "Pod"):
        yield from _breaches(item, _total(pod, "requests"), _total(pod, "limits"))


def breaches_of_claim(claim: Object, limit_range: Object) -> Iterator[str]:
    """A claim's limits mean nothing, so both bounds are on its request."""
    for item in _items(limit_range, "PersistentVolumeClaim"):
        for bound in ("min", "max"):
            yield from _beyond(item, bound, {"request": _size(claim)})


def _items(limit_range: Object, subject: str) -> list[Object]:
    return [each for each in dig(limit_range, "spec.limits", ()) if each["type"] == subject]


def _size(claim: Object) -> Quantities:
    return cast(Quantities, dig(claim, "spec.resources.requests", {}))


def _total(pod: Object, side: Side) -> Quantities:
    amounts = pod_amounts(cast(PodSpec, {**pod["spec"], "overhead": {}}), side)
    return {name: shown(name, n if name == "cpu" else n * ONE) for name, n in amounts.items()}


def _breaches(item: Object, requests: Quantities, limits: Quantities) -> Iterator[str]:
    yield from _beyond(item, "min", {"request": requests, "limit": limits})
    yield from _beyond(item, "max", {"limit": limits, "request": requests})
    for name, most in item.get(RATIO, {}).items():
        rule = f"{name} max limit to request ratio per {item['type']} is {most}"
        request, limit = (parse_quantity(each.get(name, "0")) for each in (requests, limits))
        if not (request and limit):
            side = "limit" if request else "request"
            yield f"{rule}, but no {side} is specified or {side} is 0"
        elif limit / request > parse_quantity(most):
            yield f"{rule}, but provided ratio is {float(limit / request):f}"


def _beyond(item: Object, bound: str, sides: Mapping[str, Quantities]) -> Iterator[str]:
    """The first of `sides` must be given, and none may pass the bound."""
    sign, needed = 1 if bound == "max" else -1, next(iter(sides))
    for name, edge in item.get(bound, {}).items():
        rule = f"{bound}imum {name} usage per {item['type']} is {edge}"
        if name not in sides[needed]:
            yield f"{rule}.  No {needed} is specified"
            continue
        for side, given in sides.items():
            if name in given and sign * parse_quantity(given[name]) > sign * parse_quantity(edge):
                yield f"{rule}, but {side} is {given[name]}"
                break
