"""Checks a policy against the schemas of the kinds that it names. What it finds only warns."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from wherry.api.objects import Json, Object

from ...catalog import Catalog
from ...resource import Resource
from ...schema.model import Schema, named_schema
from ..schema_types import names_for, shape_of
from ..types import BOOL, DOUBLE, DYN, INT, STRING, TIMESTAMP, Type, list_of, map_of
from .compiled import compile_policy
from .params import resource_for

MOST_KINDS = 10
MOST_WARNINGS = 100  # These two keep the status small enough to be stored.
MOST_CHARACTERS = 4096
_SCALARS = {"string": STRING, "bool": BOOL, "int32": INT, "int64": INT, "float": DOUBLE}
_SCALARS |= {"bytes": Type("bytes"), "Time": TIMESTAMP, "MicroTime": TIMESTAMP}


async def expression_warnings(catalog: Catalog, spec: Object) -> list[Json]:
    source = resource_for(catalog, spec["paramKind"]) if "paramKind" in spec else None
    params = _type_of(source) if source else DYN
    found: dict[str, list[str]] = defaultdict(list)
    kinds = {each.kind: each for each in _named_resources(catalog, spec["matchConstraints"])}
    for kind in sorted(kinds, key=lambda kind: (kind.group, kind.version, kind.name))[:MOST_KINDS]:
        for validation in compile_policy(spec, _type_of(kinds[kind]), params).validations:
            for each in validation.test, validation.message:
                if each and each.problem:
                    problem = each.problem.removeprefix("compilation failed: ")
                    found[each.path].append(
                        f"{kind.group}/{kind.version}, Kind={kind.name}: {problem}\n"
                    )
        await asyncio.sleep(0)  # Requests get their turn between two compilations.
    return [
        {"fieldRef": path, "warning": "\n".join(found[path])[:MOST_CHARACTERS]}
        for path in list(found)[:MOST_WARNINGS]
    ]


def _named_resources(catalog: Catalog, constraints: Object) -> Iterator[Resource[Any]]:
    """Not those that only a `*` takes in."""
    for rule, resource in product(constraints["resourceRules"], catalog.resources):
        kind = resource.kind
        is_in_group = kind.group in rule["apiGroups"] and kind.version in rule["apiVersions"]
        if is_in_group and kind.plural in rule["resources"]:
            yield resource


def _type_of(resource: Resource[Any]) -> Type:
    if not resource.definition:
        return _from_schema(resource.schema, {})
    shape = shape_of(resource.definition.openapi(), resource.kind.name, is_resource=True)
    if shape is None or shape.type.fields is None:
        return DYN
    metadata = _from_schema(named_schema("meta.v1.ObjectMeta"), {})
    return replace(shape.type, fields={**shape.type.fields, "metadata": ("metadata", metadata)})


def _from_schema(schema: Schema, known: dict[int, Type]) -> Type:
    if schema.type == "list":
        return list_of(_from_schema(schema.item, known))
    if schema.type != "object":
        return _SCALARS.get(schema.type, DYN)
    if schema.items:
        return map_of(STRING, _from_schema(schema.items, known))
    if (place := id(schema.fields)) not in known:
        fields: dict[str, tuple[str, Type]] = {}
        known[place] = Type("object", fields=fields)  # Before its fields, which may lead back.
        for key, field in schema.fields.items():
            fields |= dict.fromkeys(names_for(key), (key, _from_schema(field.schema, known)))
    return known[place]
