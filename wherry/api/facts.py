"""The table of facts about Kubernetes' built-in types, which `tools/generate_facts.py` makes.

It drives type checks, patches, apply, protobuf and OpenAPI. A field's `type` is one of `string`,
`bool`, `int32`, `int64`, `float`, `bytes`, `Time`, `MicroTime`, `Quantity`, `IntOrString`, `Raw`
and `any`; the name of another type, such as `core.v1.PodSpec`; a list `[]T`; or a map `{}T`.
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from .sizing import sizing_facts


class FieldFacts(msgspec.Struct, frozen=True, gc=False):
    type: str
    protobuf: tuple[int, ...] = ()  # The field's number, after those of structs that inline it.
    pointer: bool = False  # In Go, so zero and unset differ: `replicas: 0`.
    always: bool = False  # Go writes it even when empty: it has no `omitempty`.
    required: bool = False
    default: Any = None
    enum: tuple[str, ...] = ()
    merge_key: str | None = None
    patch_strategy: str = ""
    list_type: str | None = None
    list_keys: tuple[str, ...] = ()
    map_type: str | None = None


class TypeFacts(msgspec.Struct, frozen=True):
    openapi_name: str
    fields: dict[str, FieldFacts]
    kinds: tuple[tuple[str, str], ...] = ()  # The `apiVersion` and `kind` that it is served as.
    atomic: bool = False


@cache
def type_facts(name: str) -> TypeFacts:
    return msgspec.json.decode(_table()[name], type=TypeFacts)


def type_name(api_version: str, kind: str) -> str | None:
    """`("apps/v1", "Deployment")` gives `apps.v1.Deployment`; a kind that is not built in, None."""
    return _names_by_kind().get((api_version, kind))


@cache
def _table() -> dict[str, msgspec.Raw]:
    """Left encoded: a process looks at few of the types."""
    text = Path(__file__).with_name("facts.json").read_bytes()
    added = {name: msgspec.Raw(msgspec.json.encode(each)) for name, each in sizing_facts().items()}
    return msgspec.json.decode(text, type=dict[str, msgspec.Raw]) | added


class _Kinds(msgspec.Struct):
    kinds: tuple[tuple[str, str], ...] = ()


@cache
def _names_by_kind() -> dict[tuple[str, str], str]:
    decode = msgspec.json.Decoder(_Kinds).decode
    return {kind: name for name, entry in _table().items() for kind in decode(entry).kinds}
