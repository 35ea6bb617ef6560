"""A structural OpenAPI schema as a tree of nodes, which pruning, defaults and validation walk."""

from collections.abc import Iterator
from typing import Any

from wherry.api.objects import Json, encode

PRESERVE = "x-kubernetes-preserve-unknown-fields"
EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE, LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
RULES = "x-kubernetes-validations"
JUNCTORS = ("allOf", "anyOf", "oneOf")
OBJECT_FIELDS = ("apiVersion", "kind", "metadata")
MOST_KEY_SHOWN = 100  # A path is spelt for each part, so one long key would be copied very often.


class Node:
    def __init__(self, schema: Json, is_root: bool = False) -> None:
        self.schema = schema
        self.properties = {key: Node(each) for key, each in schema.get("properties", {}).items()}
        self.items = _optional(schema.get("items"))
        self.others = _optional(schema.get("additionalProperties"))
        self.is_map = "additionalProperties" in schema
        self.is_resource: bool = is_root or schema.get(EMBEDDED, False)
        self.preserves: bool = schema.get(PRESERVE, False)
        self.nullable: bool = schema.get("nullable", False)
        self.list_keys: list[str] = schema.get(LIST_KEYS, [])
        # Encoded, so that each object gets a copy of its own.
        self.default = b"" if schema.get("default") is None else encode(schema["default"])

        # What lies below, so that a walk can leave out the branches that have nothing for it.
        below = list(self._children())
        self.defaulted: dict[str, Node] = {
            key: each for key, each in self.properties.items() if each.default or each.has_defaults
        }
        self.has_defaults: bool = any(each.default or each.has_defaults for each in below)
        self.has_embedded: bool = any(each.is_resource or each.has_embedded for each in below)
        is_keyed = schema.get(LIST_TYPE) in ("map", "set")
        self.has_keyed_lists: bool = is_keyed or any(each.has_keyed_lists for each in below)

    def parts(self, value: Any, path: str) -> Iterator[tuple["Node", Any, str]]:
        """Each part of the value that has a schema, with that and its path."""
        if type(value) is list and self.items:
            for index, item in enumerate(value):
                yield self.items, item, f"{path}[{index}]"
        elif type(value) is dict:
            for key, item in value.items():
                if key in self.properties:
                    yield self.properties[key], item, f"{path}.{key[:MOST_KEY_SHOWN]}".lstrip(".")
                elif self.others:
                    yield self.others, item, f"{path}[{key[:MOST_KEY_SHOWN]}]"

    def _children(self) -> Iterator["Node"]:
        yield from self.properties.values()
        yield from filter(None, (self.items, self.others))


def property_path(at: str, key: str) -> str:
    return f"{at}.properties[{key[:MOST_KEY_SHOWN]}]"


def subschemas(schema: Json, at: str) -> Iterator[tuple[Json, str]]:
    """The schemas of a value's parts, each with its path in the definition."""
    for key, each in schema.get("properties", {}).items():
        yield each, property_path(at, key)
    for keyword in "items", "additionalProperties":
        if type(schema.get(keyword)) is dict:
            yield schema[keyword], f"{at}.{keyword}"


def alternatives(schema: Json, at: str) -> Iterator[tuple[Json, str]]:
    """The further schemas for the same value."""
    for keyword in JUNCTORS:
        for index, each in enumerate(schema.get(keyword, ())):
            yield each, f"{at}.{keyword}[{index}]"
    if "not" in schema:
        yield schema["not"], f"{at}.not"


def _optional(schema: object) -> Node | None:
    return Node(schema) if type(schema) is dict else None
