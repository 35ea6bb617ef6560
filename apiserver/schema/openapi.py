"""The OpenAPI v3 documents, one for each version of a group.

kubectl reads three things in them: from the `patch` operation, that the server validates fields;
from the schemas, the merge keys for its client-side apply; and all the rest for `explain`.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from wherry.api.facts import type_name
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, encode

from ..resource import Command, Resource, Scale, Stream
from .bodies import APPLY, JSON, PROTOBUF, YAML
from .custom_definitions import custom_reference
from .definitions import Definitions, group_version_kind
from .patches import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH

_SCALE = Kind[Object]("autoscaling/v1", "Scale", "scales")

_WRITE = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string"}
_DELETE = {"dryRun": "string", "gracePeriodSeconds": "integer", "propagationPolicy": "string"}
_SELECT = {"fieldSelector": "string", "labelSelector": "string"}
_LIST = _SELECT | {
    "allowWatchBookmarks": "boolean",
    "continue": "string",
    "limit": "integer",
    "resourceVersion": "string",
    "resourceVersionMatch": "string",
    "sendInitialEvents": "boolean",
    "timeoutSeconds": "integer",
    "watch": "boolean",
}
# For each verb: its method, its `x-kubernetes-action`, and its query parameters.
_OPERATIONS: dict[str, tuple[str, str, dict[str, str]]] = {
    "list": ("get", "list", _LIST),
    "create": ("post", "post", _WRITE),
    "deletecollection": ("delete", "deletecollection", _DELETE | _SELECT),
    "get": ("get", "get", {}),
    "update": ("put", "put", _WRITE),
    "patch": ("patch", "patch", _WRITE | {"force": "boolean"}),
    "delete": ("delete", "delete", _DELETE),
}
_OF_A_COLLECTION = ("list", "create", "deletecollection")


class OpenApi:
    def __init__(self, resources: Sequence[Resource[Any]]) -> None:
        self._resources: dict[str, list[Resource[Any]]] = {}
        self._documents: dict[str, tuple[bytes, str]] = {}
        self.follow(resources)

    def follow(self, resources: Sequence[Resource[Any]]) -> None:
        """Describe these from now on. Only the documents that they change are built again."""
        before, self._resources = self._resources, {}
        for resource in resources:
            self._resources.setdefault(resource.kind.root.lstrip("/"), []).append(resource)
        for path, described in before.items():
            if described != self._resources.get(path):
                self._documents.pop(path, None)

    def index(self) -> bytes:
        """Clients keep a document for as long as its URL stays, so the URL has its hash."""
        urls = {path: f"/openapi/v3/{path}?hash={self._built(path)[1]}" for path in self._resources}
        return encode({"paths": {path: {"serverRelativeURL": urls[path]} for path in sorted(urls)}})

    def document(self, path: str) -> tuple[bytes, str] | None:
        """The body and hash for a path such as `api/v1` or `apis/apps/v1`."""
        return self._built(path) if path in self._resources else None

    def _built(self, path: str) -> tuple[bytes, str]:
        if path not in self._documents:
            body = encode(_document(self._resources[path]))
            self._documents[path] = body, hashlib.sha512(body).hexdigest().upper()
        return self._documents[path]


def _document(resources: Sequence[Resource[Any]]) -> Json:
    definitions = Definitions()
    paths = {}
    for resource in resources:
        for path, kind, verbs, is_stream in _routes(resource):
            names = [name for name in ("name", "namespace") if f"{{{name}}}" in path]
            item: Json = {
                _OPERATIONS[verb][0]: _operation(verb, resource, kind, definitions, is_stream)
                for verb in verbs
                if verb in _OPERATIONS
            }
            if item:
                parameters = [_parameter(name, "string", "path") for name in names]
                paths[path] = {**item, "parameters": parameters}
    return {
        "openapi": "3.0.0",
        "info": {"title": "Kubernetes", "version": "1.34"},
        "paths": paths,
        "components": {"schemas": dict(sorted(definitions.schemas.items()))},
    }


def _routes(resource: Resource[Any]) -> Iterator[tuple[str, Kind[Object], Sequence[str], bool]]:
    """Each path, with the kind that it takes, its verbs, and whether it is a stream."""
    kind, verbs = resource.kind, resource.verbs
    collection = f"{kind.root}/{kind.plural}"
    if kind.namespaced:
        yield collection, kind, [verb for verb in verbs if verb == "list"], False
        collection = f"{kind.root}/namespaces/{{namespace}}/{kind.plural}"
    yield collection, kind, [verb for verb in verbs if verb in _OF_A_COLLECTION], False
    one = collection + "/{name}"
    yield one, kind, [verb for verb in verbs if verb not in _OF_A_COLLECTION], False
    for each in resource.subresources:
        taken = _SCALE if isinstance(each, Scale) else kind
        taken = each.takes if isinstance(each, Command) else taken
        yield f"{one}/{each.name}", taken, each.verbs, isinstance(each, Stream)


def _operation(
    verb: str,
    resource: Resource[Any],
    kind: Kind[Object],
    definitions: Definitions,
    is_stream: bool,
) -> Json:
    if is_stream:
        return {
            "responses": _responses("*/*", {"type": "string"}),
            "x-kubernetes-action": "connect",
        }

    _, action, query = _OPERATIONS[verb]
    name = resource.list_kind if verb in ("list", "deletecollection") else kind.name
    if resource.definition and kind is resource.kind:
        reply = custom_reference(resource, name, definitions)
    else:
        known = type_name(kind.api_version, name)
        reply = definitions.of(known) if known else {"type": "object"}
    # kubectl chooses its kind of patch by what is offered here.
    patches = (APPLY, JSON_PATCH, MERGE_PATCH, *([] if resource.definition else [STRATEGIC_PATCH]))
    bodies = (JSON, YAML, *([] if resource.definition else [PROTOBUF]))
    operation = {
        "parameters": [_parameter(name, type_, "query") for name, type_ in query.items()],
        "responses": _responses(JSON, reply, "201" if verb == "create" else "200"),
        "x-kubernetes-action": action,
        "x-kubernetes-group-version-kind": group_version_kind(kind.api_version, kind.name),
    }
    if verb == "patch":
        operation["requestBody"] = _body(patches, definitions.of("meta.v1.Patch"), required=True)
    elif verb in ("create", "update"):
        operation["requestBody"] = _body(bodies, reply, required=True)
    elif verb.startswith("delete"):
        options = definitions.of("meta.v1.DeleteOptions")
        operation["requestBody"] = _body(bodies, options, required=False)
    return operation


def _parameter(name: str, type_: str, place: str) -> Json:
    return {"name": name, "in": place, "required": place == "path", "schema": {"type": type_}}


def _body(media_types: Sequence[str], schema: Json, required: bool) -> Json:
    return {"content": {each: {"schema": schema} for each in media_types}, "required": required}


def _responses(media_type: str, schema: Json, code: str = "200") -> Json:
    return {code: {"description": "OK", "content": {media_type: {"schema": schema}}}}
