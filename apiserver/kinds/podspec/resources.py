"""Validation of requests and limits, of a container and of a whole pod."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

from wherry.api.names import qualified_name
from wherry.api.objects import Object
from wherry.api.quantity import milli, parse_quantity, whole
from wherry.api.types import PodSpec
from wherry.rules.resources import amounts, format_amount, pod_amounts

from ...field_errors import (
    FieldError,
    duplicate,
    invalid,
    missing,
    not_allowed,
    not_supported,
    required,
)
from ..checks import NOT_NEGATIVE, Faults, is_dns_label, is_qualified_name, repeats
from .defaults import is_pod_level, only_containers

_OF_CONTAINERS = frozenset(["cpu", "memory", "ephemeral-storage"])
_COUNTED = frozenset([
    *("pods", "resourcequotas", "services", "replicationcontrollers", "secrets", "configmaps"),
    *("persistentvolumeclaims", "services.nodeports", "services.loadbalancers"),
])  # fmt: skip
_OF_QUOTAS = frozenset(
    f"{side}.{name}" for side in ("limits", "requests") for name in _OF_CONTAINERS
)
_STANDARD = _OF_CONTAINERS | _COUNTED | _OF_QUOTAS | {"storage", "requests.storage"}


def check_container_resources(resources: Object, at: str) -> Faults:
    return _requirements(resources, is_for_containers, at)


def check_overhead(overhead: Mapping[str, str], at: str) -> Faults:
    return check_container_resources({"limits": overhead}, at)


def check_pod_resources(spec: PodSpec, at: str) -> Iterator[FieldError]:
    resources: Object = spec["resources"]
    here = f"{at}.resources"
    if spec.get("os", {}).get("name") == "windows":
        yield not_allowed(here, "may not be set for a windows pod")
        return
    if "claims" in resources:
        yield not_allowed(f"{here}.claims", "claims may not be set for Resources at pod-level")
        yield from check_claims_exist(resources["claims"], spec, f"{here}.claims")
    yield from _requirements(resources, _is_for_pods, here)
    for side in ("requests", "limits"):
        needed, given = pod_amounts(only_containers(spec), side), resources.get(side, {})
        for name, amount in amounts(given).items():
            summed = side == "requests" or name.startswith("hugepages-")
            if summed and name in needed and needed[name] > amount:
                why = f"must be greater than or equal to aggregate container {side} of "
                why += format_amount(name, needed[name])
                yield invalid(f"{here}.{side}[{name}]", given[name], why)
    limits = resources.get("limits", {})
    for index, container in enumerate(spec.get("containers") or ()):
        for name, limit in container["resources"].get("limits", {}).items():
            if name in limits and _exceeds(limit, limits[name]):
                why = f"must be less than or equal to pod limits of {limits[name]}"
                yield invalid(f"{here}.containers[{index}][{name}].limits", limit, why)


def check_claims_exist(claims: Sequence[Object], spec: PodSpec, at: str) -> Iterator[FieldError]:
    known = {claim["name"] for claim in spec.get("resourceClaims", ())}
    keys = ["/".join(filter(None, (claim["name"], claim.get("request")))) for claim in claims]
    yield from (duplicate(f"{at}[{index}]", key) for index, key in repeats(keys))
    for index, claim in enumerate(claims):
        if not claim["name"]:
            yield required(f"{at}[{index}]")
            continue
        if "request" in claim:
            yield from is_dns_label(claim["request"], f"{at}[{index}].request")
        if claim["name"] not in known:
            fault = missing(f"{at}[{index}]", claim["name"])
            listed = f": {', '.join(sorted(known)[:32])}" if known else " which is empty"
            message = (
                f"{fault.message}: must be one of the names in pod.spec.resourceClaims{listed}"
            )
            yield FieldError(fault.field, fault.reason, message)


def check_amount(name: str, amount: str, at: str) -> Iterator[FieldError]:
    if amount.startswith("-"):
        yield invalid(at, amount, NOT_NEGATIVE)
    if (name in _COUNTED or _is_extended(name)) and milli(amount) % 1000:
        yield invalid(at, amount, "must be an integer")


def _requirements(
    resources: Object, check_name: Callable[[str, str], Faults], at: str
) -> Iterator[FieldError]:
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    unusual = False
    for side, given in (("limits", limits), ("requests", requests)):
        for name, amount in given.items():
            if name not in ("cpu", "memory") or amount.startswith("-"):
                unusual, here = True, f"{at}.{side}[{name}]"
                yield from check_name(name, here)
                yield from check_amount(name, amount, here)
                if name.startswith("hugepages-") and not _is_whole_pages(name, amount):
                    yield invalid(
                        here, amount, f"{amount} is not positive integer multiple of {name}"
                    )
    for name, request in requests.items():
        limit = limits.get(name)
        if unusual and not can_overcommit(name):
            if limit is None:
                yield required(f"{at}.limits", "Limit must be set for non overcommitable resources")
            elif parse_quantity(limit) != parse_quantity(request):
                yield invalid(
                    f"{at}.requests", request, f"must be equal to {name} limit of {limit}"
                )
        elif limit is not None and _exceeds(request, limit):
            why = f"must be less than or equal to {name} limit of {limit}"
            yield invalid(f"{at}.requests", request, why)
    if unusual:
        names = limits.keys() | requests.keys()
        if names.isdisjoint(["cpu", "memory"]) and any(n.startswith("hugepages-") for n in names):
            yield not_allowed(at, "HugePages require cpu or memory")


@lru_cache(maxsize=1024)
def _exceeds(amount: str, other: str) -> bool:
    return parse_quantity(amount) > parse_quantity(other)


def is_resource_name(name: str, at: str) -> Faults:
    if faults := is_qualified_name(name, at):
        return faults
    if "/" in name or name in _STANDARD or name.startswith(("hugepages-", "requests.hugepages-")):
        return ()
    return [invalid(at, name, "must be a standard resource type or fully qualified")]


def is_for_containers(name: str, at: str) -> Iterator[FieldError]:
    yield from is_resource_name(name, at)
    if "/" not in name:
        if name not in _OF_CONTAINERS and not name.startswith("hugepages-"):
            yield invalid(at, name, "must be a standard resource for containers")
    elif not _is_native(name) and not _is_extended(name):
        yield invalid(at, name, "doesn't follow extended resource name standard")


def _is_for_pods(name: str, at: str) -> Faults:
    if (faults := is_resource_name(name, at)) or is_pod_level(name):
        return faults
    return [not_supported(at, name, ["cpu", "hugepages-", "memory"])]


def _is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def _is_extended(name: str) -> bool:
    """A device, such as `example.com/gpu`. A quota must be able to name it as `requests.NAME`."""
    if _is_native(name) or name.startswith("requests."):
        return False
    return not qualified_name(f"requests.{name}")


def can_overcommit(name: str) -> bool:
    return _is_native(name) and not name.startswith("hugepages-")


def _is_whole_pages(name: str, amount: str) -> bool:
    try:
        page = parse_quantity(name.removeprefix("hugepages-"))
    except ValueError:
        return False
    return page > 0 and page.denominator == 1 and whole(amount) % page == 0
