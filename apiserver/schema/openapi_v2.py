"""The OpenAPI v2 document: all the v3 documents in one, less what v2 cannot say.

kubectl and Helm fetch it for a `kind: List`; Terraform and Argo CD take their types from it.
Clients check objects against it, so where it cannot be exact it allows more than the server does.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from wherry import KUBERNETES_VERSION
from wherry.api.objects import Json, Object, decode, encode

from .gnostic import encode_document

if TYPE_CHECKING:
    from ..catalog import Catalog

PROTOBUF_TYPE = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"

_ONLY_IN_V3 = frozenset({"allOf", "anyOf", "oneOf", "not", "nullable", "default"})
_KINDS = "x-kubernetes-group-version-kind"
_TEXT_IN_V2 = ("pkg.api.resource.Quantity", "pkg.util.intstr.IntOrString")


class OpenApiV2:
    """Builds each form when it is first asked for, and again once the catalog has changed."""

    def __init__(self, catalog: "Catalog") -> None:
        self._catalog = catalog
        self._built: dict[bool, tuple[int, bytes]] = {}
        self._building = asyncio.Lock()

    async def document(self, as_protobuf: bool) -> bytes:
        async with self._building:
            edition, body = self._built.get(as_protobuf, (None, b""))
            if edition != self._catalog.edition:
                edition, parts = self._catalog.edition, await self._v3_documents()
                write = encode_document if as_protobuf else encode
                body = await asyncio.to_thread(lambda: write(swagger(map(decode, parts))))
                self._built[as_protobuf] = edition, body
            return body

    async def _v3_documents(self) -> list[bytes]:
        parts = []
        for root in dict.fromkeys(each.kind.root for each in self._catalog.resources):
            if found := self._catalog.openapi.document(root.lstrip("/")):
                parts.append(found[0])
            await asyncio.sleep(0)  # Together they would hold up other requests.
        return parts


def swagger(documents: Iterable[Object]) -> Json:
    """Of two types with one name the first counts, so no custom kind replaces a built-in one."""
    paths: Json = {}
    definitions: Json = {}
    for document in documents:
        paths |= {path: _path_item(item) for path, item in document["paths"].items()}
        for name, schema in document["components"]["schemas"].items():
            if name not in definitions:
                as_text = {"type": "string"} if name.endswith(_TEXT_IN_V2) else {}
                definitions[name] = v2_schema(schema) | as_text
    return {
        "swagger": "2.0",
        "info": {"title": "Kubernetes", "version": KUBERNETES_VERSION},
        "paths": dict(sorted(paths.items())),
        "definitions": dict(sorted(definitions.items())),
    }


def v2_schema(schema: Object) -> Json:
    result = {key: value for key, value in schema.items() if key not in _ONLY_IN_V3}
    if reference := (schema.get("allOf") or [schema])[0].get("$ref"):
        return result | {"$ref": f"#/definitions/{reference.rpartition('/')[2]}"}
    is_open = schema.get("x-kubernetes-preserve-unknown-fields")
    if is_open or schema.get("nullable"):  # Else clients would refuse the unknown, or the null.
        for key in "items", "properties", "additionalProperties":
            result.pop(key, None)
        if _KINDS not in schema:
            result.pop("type", None)
    if properties := result.get("properties"):
        result["properties"] = {name: v2_schema(each) for name, each in properties.items()}
    if needed := [name for name in result.pop("required", ()) if _must_be_sent(schema, name)]:
        result["required"] = needed
    for key in "items", "additionalProperties":
        if isinstance(result.get(key), dict):
            result[key] = v2_schema(result[key])
    return result


def _must_be_sent(schema: Object, name: str) -> bool:
    field = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return not isinstance(field, dict) or not (field.get("nullable") or "default" in field)


def _path_item(item: Object) -> Json:
    return {
        key: [*map(_parameter, value)] if key == "parameters" else _operation(value)
        for key, value in item.items()
    }


def _operation(operation: Object) -> Json:
    result = {key: value for key, value in operation.items() if key.startswith("x-")}
    result["parameters"] = [*map(_parameter, operation.get("parameters", ()))]
    if body := operation.get("requestBody"):
        result["consumes"] = [*body["content"]]
        place = {"name": "body", "in": "body", "required": body["required"]}
        result["parameters"].append(place | {"schema": _schema_in(body["content"])})
    replies = operation["responses"]
    result["produces"] = sorted({media for each in replies.values() for media in each["content"]})
    result["responses"] = {
        code: {"description": each["description"], "schema": _schema_in(each["content"])}
        for code, each in replies.items()
    }
    return result


def _schema_in(content: Mapping[str, Object]) -> Json:
    return v2_schema(next(iter(content.values()))["schema"])


def _parameter(parameter: Object) -> Json:
    plain = {key: value for key, value in parameter.items() if key != "schema"}
    return plain | {"type": parameter["schema"]["type"]}
