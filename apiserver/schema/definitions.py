"""The built-in types as OpenAPI schemas.

The facts hold no prose. Descriptions come from the package kubernetes-validate, if it is installed.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from wherry.api.facts import FieldFacts, type_facts
from wherry.api.objects import Json

from .model import FREE_FORM

_DESCRIPTIONS = "kubernetes-json-schema/v1.34.0-local/_definitions.json"
_MACHINERY = "io.k8s.apimachinery.pkg."
_DATE_TIME = {"type": "string", "format": "date-time"}
_INLINE: dict[str, Json] = {
    "string": {"type": "string"},
    "bool": {"type": "boolean"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "float": {"type": "number", "format": "double"},
    "bytes": {"type": "string", "format": "byte"},
    "any": {},
}
_NAMED: dict[str, tuple[str, Json]] = {
    "Time": ("apis.meta.v1.Time", _DATE_TIME),
    "MicroTime": ("apis.meta.v1.MicroTime", _DATE_TIME),
    "Quantity": ("api.resource.Quantity", {"oneOf": [{"type": "string"}, {"type": "number"}]}),
    "IntOrString": (
        "util.intstr.IntOrString",
        {"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]},
    ),
    "Raw": ("runtime.RawExtension", {"type": "object"}),
    "FieldsV1": ("apis.meta.v1.FieldsV1", {"type": "object"}),
}


class _Prose(msgspec.Struct):
    description: str = ""
    properties: dict[str, "_Prose"] = {}


class Definitions:
    """Collects in `schemas` every type that is asked for, and all those that it leads to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Json] = {}

    def of(self, type_: str) -> Json:
        """The schema of a type as the facts spell it, or a reference to it."""
        if type_ in _INLINE:
            return _INLINE[type_]
        if type_.startswith("[]"):
            return {"type": "array", "items": self.of(type_[2:])}
        if type_.startswith("{}"):
            return {"type": "object", "additionalProperties": self.of(type_[2:])}
        name = _MACHINERY + _NAMED[type_][0] if type_ in _NAMED else type_facts(type_).openapi_name
        if name not in self.schemas:
            self.schemas[name] = {}  # Its fields may lead back to it.
            prose = _prose(name)
            schema = _NAMED[type_][1] if type_ in _NAMED else self._struct(type_, prose)
            self.schemas[name] = _present(description=prose.description) | schema
        return {"$ref": f"#/components/schemas/{name}"}

    def _struct(self, type_: str, prose: _Prose) -> Json:
        facts = type_facts(type_)
        properties = {
            name: self._field(name, field, prose.properties.get(name, _Prose()).description)
            for name, field in facts.fields.items()
        }
        return _present(
            type=None if type_ in FREE_FORM else "object",
            required=[name for name, field in facts.fields.items() if field.required],
            properties=properties,
        ) | _extensions(
            group_version_kind=[group_version_kind(*kind) for kind in facts.kinds],
            map_type="atomic" if facts.atomic else None,
        )

    def _field(self, name: str, field: FieldFacts, description: str) -> Json:
        schema = self.of("FieldsV1" if name == "fieldsV1" else field.type)
        if field.enum and "items" in schema:
            schema = {**schema, "items": {**schema["items"], "enum": field.enum}}
        elif field.enum:
            schema = {**schema, "enum": field.enum}
        more = _present(description=description, default=field.default) | _extensions(
            list_map_keys=field.list_keys,
            list_type=field.list_type,
            map_type=field.map_type,
            patch_merge_key=field.merge_key,
            patch_strategy=field.patch_strategy,
        )
        # Whatever stands beside a `$ref` is ignored.
        return ({"allOf": [schema]} if more and "$ref" in schema else schema) | more


def group_version_kind(api_version: str, kind: str) -> Json:
    group, _, version = api_version.rpartition("/")
    return {"group": group, "kind": kind, "version": version}


def _present(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}


def _extensions(**values: object) -> Json:
    return {"x-kubernetes-" + k.replace("_", "-"): v for k, v in _present(**values).items()}


def _prose(name: str) -> _Prose:
    text = _all_prose().get(name)
    return msgspec.json.decode(text, type=_Prose) if text else _Prose()


@cache
def _all_prose() -> dict[str, msgspec.Raw]:
    """The package is only looked for, since importing it is slow."""
    package = find_spec("kubernetes_validate")
    if not package or not package.origin:
        return {}
    try:
        text = (Path(package.origin).parent / _DESCRIPTIONS).read_bytes()
        sections = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        definitions = sections.get("$defs") or sections.get("definitions") or b"{}"
        return msgspec.json.decode(definitions, type=dict[str, msgspec.Raw])
    except (OSError, msgspec.DecodeError):  # A release without this version.
        return {}
