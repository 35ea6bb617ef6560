"""Whether a definition's schema is sound. Each fault has the path of the keyword that causes it."""

from collections.abc import Iterator
from dataclasses import replace

from wherry.api.errors import ApiError
from wherry.api.objects import Json, clone

from ..cel.schema_rules import Rules, check_rules
from ..field_errors import FieldError, invalid, not_allowed, not_supported, required
from . import formats
from .extensions import embedded_faults
from .nodes import (
    EMBEDDED,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    OBJECT_FIELDS,
    PRESERVE,
    RULES,
    Node,
    alternatives,
    property_path,
    subschemas,
)
from .patterns import compiled
from .pruning import MOST_DEFAULT_BYTES, fill_defaults, pruned
from .structural import Faults, must_be, structural_faults
from .validation import Run, Validator

TYPES = ("array", "boolean", "integer", "number", "object", "string")
COST_OF_COMPILING, COST_OF_A_BAD_PATTERN, COST_OF_A_DEFAULT_BYTE = 100, 20_000_000, 20

_UNSUPPORTED = ("id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref")
# The status is validated alone, so nothing else at the root may have a say in it.
_AT_ROOT_WITH_STATUS = (
    *("description", "type", "format", "title", "maximum", "exclusiveMaximum", "minimum"),
    *("exclusiveMinimum", "maxLength", "minLength", "pattern", "maxItems", "minItems"),
    *("uniqueItems", "multipleOf", "required", "items", "properties", "externalDocs", "example"),
    *(PRESERVE, RULES),
)


def schema_faults(root: Json, at: str, has_status: bool, run: Run) -> Faults:
    """Each stage relies on those before it. All schemas of a definition share one `run`."""
    if overrun := _compile_patterns(root, at, run):
        yield overrun
        return
    faults = [*_root(root, at, has_status)]
    for schema, here in _all(root, at):
        faults += _keywords(schema, here)
    if not any(_is_unreadable(schema) for schema, _ in _all(root, at)):
        faults += structural_faults(root, at)
    yield from faults or list(check_rules(root, at)) or _defaults(Node(root, is_root=True), at, run)


def unknown_formats(root: Json) -> Iterator[str]:
    for schema, _ in _all(root, ""):
        name = schema.get("format")
        if name and schema.get("type") == "string" and not formats.is_known(name):
            yield name


def _all(schema: Json, at: str) -> Iterator[tuple[Json, str]]:
    pending = [(schema, at)]
    while pending:
        yield (found := pending.pop())
        pending += reversed([*subschemas(*found), *alternatives(*found)])


def _compile_patterns(root: Json, at: str, run: Run) -> FieldError | None:
    """A few characters can ask for a very large program, as `.{999}` does."""
    places = {schema["pattern"]: here for schema, here in _all(root, at) if "pattern" in schema}
    for pattern, here in places.items():
        try:
            run.budget -= COST_OF_COMPILING * (compiled(pattern).size + 100)
        except ValueError:
            run.budget -= COST_OF_A_BAD_PATTERN
        if run.budget < 0:
            return not_allowed(f"{here}.pattern", "the patterns take too long to compile together")
    return None


def _is_unreadable(schema: Json) -> bool:
    is_tuple = type(schema.get("items")) is list
    return is_tuple or schema.get(PRESERVE) is False or not schema.keys().isdisjoint(_UNSUPPORTED)


def _root(root: Json, at: str, has_status: bool) -> Faults:
    if has_status and root.get("type", "object") != "object":
        why = (
            "is allowed as the type at the root of the schema if the status subresource is enabled"
        )
        yield invalid(f"{at}.type", root["type"], f'only "object" {why}')
    elif has_status and (extra := sorted(root.keys() - _AT_ROOT_WITH_STATUS)):
        why = "fields are allowed at the root of the schema if the status subresource is enabled"
        yield invalid(at, extra, f"only [{' '.join(_AT_ROOT_WITH_STATUS)}] {why}")
    if root.get("nullable"):
        yield not_allowed(f"{at}.nullable", "nullable cannot be true at the root")
    for key in OBJECT_FIELDS:
        for schema, here in _all(
            root.get("properties", {}).get(key, {}), f"{at}.properties[{key}]"
        ):
            if "default" in schema:
                yield not_allowed(f"{here}.default", f"must not be set in top-level {key}")


def _keywords(schema: Json, at: str) -> Faults:
    for keyword in _UNSUPPORTED:
        if keyword in schema:
            yield not_allowed(f"{at}.{keyword}", f"{keyword} is not supported")
    if "$schema" in schema:
        yield invalid(at, "", "OpenAPIV3Schema 'schema' is not supported")
    if (type_ := schema.get("type", "object")) not in TYPES:
        yield not_supported(f"{at}.type", type_, TYPES)
    if type_ == "null":
        why = "type cannot be set to null, use nullable as an alternative"
        yield not_allowed(f"{at}.type", why)
    if type(schema.get("items")) is list:
        yield not_allowed(f"{at}.items", "items must be a schema object and not an array")
    if schema.get("uniqueItems"):
        why = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        yield not_allowed(f"{at}.uniqueItems", why)
    if schema.get("properties") and schema.get("additionalProperties", True) is not True:
        why = "additionalProperties and properties are mutual exclusive"
        yield not_allowed(f"{at}.additionalProperties", why)
    if schema.get(PRESERVE) is False:
        yield invalid(f"{at}.{PRESERVE}", False, "must be true or undefined")
    for keyword, wanted, choices in (
        (MAP_TYPE, "object", ("atomic", "granular")),
        (LIST_TYPE, "array", ("atomic", "set", "map")),
    ):
        if keyword in schema:
            why = f"must be {wanted} if {keyword} is specified"
            yield from must_be(schema, "type", wanted, at, why)
            if schema[keyword] not in choices:
                yield not_supported(f"{at}.{keyword}", schema[keyword], choices)
    yield from _list_type(schema, at)
    if schema.get(EMBEDDED):
        metadata = schema.get("properties", {}).get("metadata", {})
        for each, here in _all(metadata, f"{at}.properties[metadata]"):
            if each.get(EMBEDDED):
                yield not_allowed(f"{here}.{EMBEDDED}", "must not be used inside of resource meta")


def _list_type(schema: Json, at: str) -> Faults:
    list_type, items = schema.get(LIST_TYPE), schema.get("items")
    if schema.get(LIST_KEYS):
        yield from must_be(schema, LIST_TYPE, "map", at, f"must be map if {LIST_KEYS} is non-empty")
    if list_type == "map" and not schema.get(LIST_KEYS):
        yield required(f"{at}.{LIST_KEYS}", f"must not be empty if {LIST_TYPE} is map")
    if list_type == "map" and items is None:
        yield required(f"{at}.items", f"must have a schema if {LIST_TYPE} is map")
    if list_type not in ("map", "set") or type(items) is not dict:
        return
    if list_type == "map":
        yield from _list_keys(schema.get(LIST_KEYS, []), items, at)
    else:
        for type_, keyword, unset in ("array", LIST_TYPE, "atomic"), ("object", MAP_TYPE, None):
            if items.get("type") == type_ and items.get(keyword, unset) != "atomic":
                why = f"must be atomic as item of a list with {LIST_TYPE}=set"
                yield invalid(f"{at}.items.{keyword}", items.get(keyword), why)
    if items.get("nullable"):
        why = f"cannot be nullable when {LIST_TYPE} is {list_type}"
        yield not_allowed(f"{at}.items.nullable", why)


def _list_keys(keys: list[str], items: Json, at: str) -> Faults:
    in_map = f"if parent array's {LIST_TYPE} is map"
    if items.get("type") != "object":
        yield invalid(f"{at}.items.type", items.get("type", ""), f"must be object {in_map}")
        return
    properties, needed = items.get("properties", {}), set(items.get("required", ()))
    if set(keys) - properties.keys():
        yield invalid(f"{at}.{LIST_KEYS}", keys, "entries must all be names of item properties")
    if len(set(keys)) < len(keys):
        yield invalid(f"{at}.{LIST_KEYS}", keys, "must not contain duplicate entries")
    for key in filter(properties.__contains__, keys):
        field, here = properties[key], f"{at}.items.properties[{key}]"
        is_key = f"this property is in {LIST_KEYS}, so it"
        if field.get("type") in ("array", "object"):
            yield invalid(f"{here}.type", field["type"], f"must be a scalar type {in_map}")
        if key not in needed and field.get("default") is None:
            why = f"{is_key} must have a default or be a required property"
            yield required(f"{here}.default", why)
        if field.get("nullable"):
            yield not_allowed(f"{here}.nullable", f"{is_key} cannot be nullable")


def _defaults(node: Node, at: str, run: Run, in_metadata: bool = False) -> Faults:
    if node.default and run.budget >= 0:  # Else a fault already says so.
        yield from _default(node, f"{at}.default", run, in_metadata)
    for key, child in node.properties.items():
        is_metadata = in_metadata or (node.is_resource and key == "metadata")
        yield from _defaults(child, property_path(at, key), run, is_metadata)
    for keyword, part in ("items", node.items), ("additionalProperties", node.others):
        if part:
            yield from _defaults(part, f"{at}.{keyword}", run, in_metadata)


def _default(node: Node, at: str, run: Run, in_metadata: bool) -> Faults:
    """It is checked as the one field of an object, which is how it will be met."""
    value, holder = node.schema["default"], Node({})
    holder.properties[at] = node
    unknown: list[str] = []
    try:
        kept = pruned(holder, {at: value}, unknown)
        added = MOST_DEFAULT_BYTES - fill_defaults(node, clone(value))
        run.budget -= COST_OF_A_DEFAULT_BYTE * added
    except ApiError as error:
        run.budget -= COST_OF_A_DEFAULT_BYTE * MOST_DEFAULT_BYTES
        yield invalid(at, value, error.message)
        return
    if unknown and not in_metadata:
        yield invalid(at, value, "must not have unknown fields")
    yield from embedded_faults(holder, kept)
    if faults := Validator(node.schema).faults(value, path=(None, at), run=run):
        yield from faults
    elif rules := Rules({"type": "object", "properties": {"default": node.schema}}):
        for fault in rules.validate({"default": value}, None):
            yield replace(fault, field=at + fault.field.removeprefix("default"))
