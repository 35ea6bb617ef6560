"""What Kubernetes checks in a custom object beyond OpenAPI: keys, embedded objects and scale."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from wherry.api.names import dns_1035_label, path_segment
from wherry.api.objects import Json, dig

from ..field_errors import FieldError, duplicate, invalid, required
from ..kinds.metadata import validate_metadata
from .nodes import LIST_TYPE, Node
from .outline import ScalePaths
from .validation import fingerprint, item_key

MOST_REPLICAS = 2**31 - 1
NOT_KEYED = "must be an object for an array of list-type map"


def repeated_items(node: Node, value: Any, path: str = "") -> Iterator[FieldError]:
    """In lists that are sets or maps. Each value is named once, where it first repeats."""
    if type(value) is list and node.schema.get(LIST_TYPE) in ("map", "set"):
        keys, seen = node.list_keys, dict[bytes, int]()
        for index, item in enumerate(value):
            if keys and type(item) is not dict:
                yield invalid(f"{path}[{index}]", item, NOT_KEYED)
                continue
            identity = item_key(item, keys) if keys else fingerprint(item)
            seen[identity] = seen.get(identity, 0) + 1
            if seen[identity] == 2:
                shown = {key: item[key] for key in sorted(keys) if key in item} if keys else item
                yield duplicate(f"{path}[{index}]", shown)
    if node.items and not node.items.has_keyed_lists:
        return
    for child, part, at in node.parts(value, path):
        if child.has_keyed_lists:
            yield from repeated_items(child, part, at)


def embedded_faults(node: Node, value: Any, path: str = "") -> Iterator[FieldError]:
    for child, part, at in node.parts(value, path):
        if child.is_resource and type(part) is dict:
            yield from (replace(e, field=f"{at}.{e.field}") for e in _object_faults(part))
        if child.has_embedded:
            yield from embedded_faults(child, part, at)


def kind_problems(kind: str) -> str:
    problems = ",".join(dns_1035_label(kind.lower()))
    return problems and f"may have mixed case, but should otherwise match: {problems}"


def scale_faults(paths: ScalePaths, thing: Json) -> Iterator[FieldError]:
    for path in paths.spec_replicas_path, paths.status_replicas_path:
        count = dig(thing, path[1:], 0)
        if type(count) is not int or count < 0:
            yield invalid(path, count, "should be a non-negative integer")
        elif count > MOST_REPLICAS:
            yield invalid(path, count, f"should be less than or equal to {MOST_REPLICAS}")
    if (path := paths.label_selector_path) and type(found := dig(thing, path[1:], "")) is not str:
        yield invalid(path, found, "should be a label selector as a string")


def _object_faults(thing: Json) -> Iterator[FieldError]:
    for key in "apiVersion", "kind":
        if key not in thing:
            yield required(key)
        elif not thing[key]:
            yield invalid(key, "", "must not be empty")
    if (version := str(thing.get("apiVersion", ""))).count("/") > 1:
        yield invalid("apiVersion", version, f"unexpected GroupVersion string: {version}")
    if (kind := thing.get("kind")) and (problems := kind_problems(str(kind))):
        yield invalid("kind", kind, problems)
    if metadata := thing.get("metadata"):
        named = {"metadata": {"name": "unnamed", **metadata}}  # A template needs no name.
        yield from validate_metadata(named, None, path_segment, "namespace" in metadata)
