"""Whether a schema is structural: every field's type is plain from one place.

Pruning, defaults, apply and CEL all follow `properties`, `items` and `additionalProperties` alone.
So `allOf`, `anyOf`, `oneOf` and `not` may restrict values, but may say nothing of their shape.
"""

from collections.abc import Iterator

from wherry.api.objects import Json

from ..field_errors import FieldError, invalid, not_allowed, required
from .nodes import (
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVE,
    RULES,
    alternatives,
    property_path,
    subschemas,
)
from .patterns import compiled

Faults = Iterator[FieldError]

_EITHER = [{"type": "integer"}, {"type": "string"}]  # How generators spell out int-or-string.
_NOT_IN_ALTERNATIVES = {
    **dict.fromkeys(("type", "title", "description", LIST_KEYS, RULES), "empty"),
    **dict.fromkeys(("additionalProperties", "default", LIST_TYPE, MAP_TYPE), "undefined"),
    **dict.fromkeys(("nullable", PRESERVE, EMBEDDED, INT_OR_STRING), "false"),
}


def structural_faults(root: Json, at: str) -> list[FieldError]:
    faults = [*_root(root, at), *_node(root, at, "at the root")]
    for each, here in alternatives(root, at):
        faults += _undeclared(each, here, root, at)
    return sorted(faults, key=lambda fault: f"{fault.field}: {fault.message}")


def must_be(schema: Json, keyword: str, wanted: str, at: str, why: str) -> Faults:
    if keyword not in schema:
        yield required(f"{at}.{keyword}", why)
    elif schema[keyword] != wanted:
        yield invalid(f"{at}.{keyword}", schema[keyword], why)


def _root(root: Json, at: str) -> Faults:
    if root.get("type", "object") != "object":
        yield invalid(f"{at}.type", root["type"], "must be object at the root")
    if "additionalProperties" in root:
        yield not_allowed(f"{at}.additionalProperties", "must not be used at the root")
    if not root.get(EMBEDDED):
        yield from _object_fields(root, at)
    metadata = root.get("properties", {}).get("metadata", {})
    stated = metadata.keys() - {"type", "default", "properties", "example", "externalDocs"}
    if stated or metadata.get("properties", {}).keys() - {"name", "generateName"}:
        why = "must not specify anything other than name and generateName, "
        yield not_allowed(
            f"{at}.properties[metadata]", why + "but metadata is implicitly specified"
        )


def _node(schema: Json, at: str, where: str) -> Faults:
    if schema.get("type") == "array" and "items" not in schema:
        yield required(f"{at}.items", "must be specified")
    if schema.get(EMBEDDED):
        yield from _embedded(schema, at)
    elif not (schema.get("type") or schema.get(INT_OR_STRING) or schema.get(PRESERVE)):
        yield required(f"{at}.type", f"must not be empty {where}")
    for keyword in PRESERVE, EMBEDDED:
        if schema.get(INT_OR_STRING) and schema.get(keyword):
            yield invalid(f"{at}.{keyword}", True, f"must be false if {INT_OR_STRING} is true")
    yield from _pattern(schema, at)
    for each, here in alternatives(_less_int_or_string(schema), at):
        yield from _alternative(each, here)
    for each, here in subschemas(schema, at):
        parts = "array items" if here == f"{at}.items" else "object fields"
        yield from _node(each, here, f"for specified {parts}")


def _embedded(schema: Json, at: str) -> Faults:
    yield from must_be(schema, "type", "object", at, f"must be object if {EMBEDDED} is true")
    if "additionalProperties" in schema:
        yield not_allowed(f"{at}.additionalProperties", f"must not be used if {EMBEDDED} is set")
    if not (schema.get(PRESERVE) or schema.get("properties")):
        why = f"must not be empty if {EMBEDDED} is true without {PRESERVE}"
        yield required(f"{at}.properties", why)
    yield from _object_fields(schema, at)


def _object_fields(schema: Json, at: str) -> Faults:
    for key, wanted in ("apiVersion", "string"), ("kind", "string"), ("metadata", "object"):
        declared = schema.get("properties", {}).get(key, {"type": wanted}).get("type", "")
        if declared != wanted:
            yield invalid(f"{at}.properties[{key}].type", declared, f"must be {wanted}")


def _less_int_or_string(schema: Json) -> Json:
    """The two places where a type may be named among the alternatives."""
    if schema.get("anyOf") == _EITHER:
        schema = {**schema, "anyOf": []}
    if (parts := schema.get("allOf")) and parts[0].get("anyOf") == _EITHER:
        schema = {**schema, "allOf": [{**parts[0], "anyOf": []}, *parts[1:]]}
    return schema


def _alternative(schema: Json, at: str) -> Faults:
    for keyword, word in _NOT_IN_ALTERNATIVES.items():
        if schema.get(keyword) or (keyword == "default" and keyword in schema):
            yield not_allowed(f"{at}.{keyword}", f"must be {word} to be structural")
    if "metadata" in schema.get("properties", {}):
        why = "must not be specified in a nested context"
        yield not_allowed(f"{at}.properties[metadata]", why)
    yield from _pattern(schema, at)
    for each, here in (*alternatives(schema, at), *subschemas(schema, at)):
        if here != f"{at}.additionalProperties":
            yield from _alternative(each, here)


def _undeclared(schema: Json, at: str, declared: Json | None, declared_at: str) -> Faults:
    """A field that only an alternative names would be pruned before that could see it."""
    if declared is None:
        yield required(declared_at, f"because it is defined in {at}")
        return
    for each, here in alternatives(schema, at):
        yield from _undeclared(each, here, declared, declared_at)
    if "items" in schema:
        items = declared.get("items")
        yield from _undeclared(schema["items"], f"{at}.items", items, f"{declared_at}.items")
    others = declared.get("additionalProperties")
    for key, each in schema.get("properties", {}).items():
        found = declared.get("properties", {}).get(key, others if type(others) is dict else None)
        yield from _undeclared(each, property_path(at, key), found, property_path(declared_at, key))


def _pattern(schema: Json, at: str) -> Faults:
    try:
        if "pattern" in schema:
            compiled(schema["pattern"])
    except ValueError as error:
        why = f"must be a valid regular expression, but isn't: {error}"
        yield invalid(f"{at}.pattern", schema["pattern"], why)
