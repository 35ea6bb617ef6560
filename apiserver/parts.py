"""Which fields a write may change: `spec` and `status` have different writers and rights."""

from collections.abc import Iterator
from typing import Any

from wherry.api.objects import Json, clone, dig

from .resource import Part, Resource
from .schema.ownership import blank

IDENTITY = ("name", "namespace", "uid", "resourceVersion")


def confined(resource: Resource[Any], part: Part[Any] | None, new: Json, old: Json | None) -> Json:
    """The proposal, with all that this write cannot change put back.

    It is made out of `new`, or for a part out of `old`.
    """
    if part is None or old is None:
        for path in _reserved(resource):
            if old is not None:
                put(new, path, clone(dig(old, path)))
            elif path == "status" and not resource.status_on_create:
                put(new, path, clone(blank(resource.schema).get(path)))
        return new
    for path in (*part.paths, "metadata.managedFields"):
        put(old, path, dig(new, path))
    return old


def writable(resource: Resource[Any], part: Part[Any] | None, config: Json) -> Json:
    """What is applied, less what this write cannot change: nobody may come to own that."""
    if part is None:
        for path in _reserved(resource):
            put(config, path, None)
        return config
    kept: Json = {}
    for path in ("apiVersion", "kind", *(f"metadata.{key}" for key in IDENTITY), *part.paths):
        put(kept, path, dig(config, path))
    return kept


def put(tree: Json, path: str, value: Any) -> None:
    """Set the value at a dotted path. None removes it."""
    *way, last = path.split(".")
    for step in way:
        if not isinstance(tree.get(step), dict):
            if value is None:
                return
            tree[step] = {}
        tree = tree[step]
    if value is None:
        tree.pop(last, None)
    else:
        tree[last] = value


def _reserved(resource: Resource[Any]) -> Iterator[str]:
    for each in resource.subresources:
        if isinstance(each, Part) and each.exclusive:
            yield from (path for path in each.paths if not path.startswith("metadata"))
