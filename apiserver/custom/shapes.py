"""What server-side apply must know of a custom kind: which values have parts, and their keys."""

from dataclasses import replace
from functools import partial

from ..schema.model import ANY, RAW, Field, Schema, named_schema
from .nodes import LIST_TYPE, MAP_TYPE, Node
from .pruning import pruned

_SCALARS = {"string": "string", "integer": "int64", "number": "float", "boolean": "bool"}


def shape_of(root: Node) -> Schema:
    return replace(_shape(root), type="object", atomic=False, prune=partial(pruned, root))


def _shape(node: Node) -> Schema:
    type_ = node.schema.get("type")
    if type_ in _SCALARS:
        return named_schema(_SCALARS[type_])
    if type_ == "array":
        return Schema(
            "list",
            items=_shape(node.items) if node.items else ANY,
            atomic=node.schema.get(LIST_TYPE) not in ("map", "set"),
            keys=tuple(sorted(node.list_keys)),
        )
    if type_ != "object" and not node.is_resource:
        return ANY if node.preserves else RAW
    fields = {
        key: Field(_shape(child), default=child.schema.get("default"))
        for key, child in node.properties.items()
    }
    if node.is_resource:
        types = {"apiVersion": "string", "kind": "string", "metadata": "meta.v1.ObjectMeta"}
        fields |= {key: Field(named_schema(name)) for key, name in types.items()}
    # An object with no fields of its own takes any, for pruning to drop.
    is_open = node.preserves or node.is_map or not fields
    others = _shape(node.others) if node.others else ANY if is_open else None
    return Schema("object", fields, others, atomic=node.schema.get(MAP_TYPE) == "atomic")
