"""A custom kind as OpenAPI schemas: what its author wrote, and the fields that every object has."""

from typing import Any

from wherry.api.objects import Json

from ..resource import Resource
from .definitions import Definitions, group_version_kind

_TYPE_FIELDS = {
    "apiVersion": {"type": "string", "description": "The group and version of this object."},
    "kind": {"type": "string", "description": "The kind of this object, in CamelCase."},
}


def custom_reference(resource: Resource[Any], kind: str, definitions: Definitions) -> Json:
    """A reference to the schema of the resource's kind or list kind. Adds it if it is missing."""
    assert resource.definition
    group, version = resource.kind.group, resource.kind.version
    name = ".".join([*reversed(group.split(".")), version, kind])
    if name not in definitions.schemas:
        if kind == resource.kind.name:
            schema = resource.definition.openapi()
            _add_object_fields(schema, definitions, is_object=True)
        else:
            schema = _list_schema(resource, definitions)
        kinds = [group_version_kind(resource.kind.api_version, kind)]
        definitions.schemas[name] = schema | {"x-kubernetes-group-version-kind": kinds}
    return {"$ref": f"#/components/schemas/{name}"}


def _add_object_fields(schema: Json, definitions: Definitions, is_object: bool = False) -> None:
    children = *schema.get("properties", {}).values(), schema.get("items")
    for child in (*children, schema.get("additionalProperties")):
        if isinstance(child, dict):
            _add_object_fields(child, definitions)
    if is_embedded := schema.get("x-kubernetes-embedded-resource"):
        schema["required"] = [*dict.fromkeys([*schema.get("required", ()), "kind", "apiVersion"])]
    if is_object or is_embedded:
        metadata = _metadata("meta.v1.ObjectMeta", definitions)
        schema["properties"] = schema.get("properties", {}) | _TYPE_FIELDS | metadata


def _list_schema(resource: Resource[Any], definitions: Definitions) -> Json:
    kind = resource.kind.name
    items = {"type": "array", "items": custom_reference(resource, kind, definitions)}
    return {
        "description": f"{resource.list_kind} is a list of {kind}",
        "type": "object",
        "required": ["items"],
        "properties": _TYPE_FIELDS | {"items": items} | _metadata("meta.v1.ListMeta", definitions),
    }


def _metadata(type_: str, definitions: Definitions) -> Json:
    return {"metadata": {"description": "Standard metadata.", "allOf": [definitions.of(type_)]}}
