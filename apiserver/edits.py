"""From a request's body to the object that it proposes, given the one that is stored.

A create, a replace, a patch and an apply differ only here. An `Edit` may run several times, since
it starts again from the new state whenever another write came first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wherry.api import times
from wherry.api.errors import BadRequest
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object

from .call import Call
from .field_errors import invalid, refusal
from .options import manager_of
from .parts import writable
from .resource import Part, Resource
from .schema.apply import apply
from .schema.bodies import APPLY, JSON, PROTOBUF, YAML, decode_body, media_type, unsupported
from .schema.conform import conform
from .schema.model import Schema, builtin_schema
from .schema.ownership import Writer
from .schema.patches import JSON_PATCH, MERGE_PATCH, patch_type, patched
from .target import is_true


@dataclass(frozen=True)
class Edit:
    propose: Callable[[Json | None], Json]  # Must not change its argument.
    may_create: bool = False
    is_apply: bool = False  # Then it has recorded who manages which field itself.
    is_mutated: bool = False  # What it proposes has been through mutating admission.


def content_type(call: Call) -> str:
    return media_type(call.headers.get("content-type", ""))


def sent_object(call: Call, kind: Kind[Object]) -> Json:
    """The body, as an object of that kind with the schema's types."""
    if _is_custom(call, kind) and content_type(call) == PROTOBUF:
        raise unsupported(JSON, YAML)
    duplicates: list[str] = []
    value = decode_body(call.body, content_type(call), _wanted(call, duplicates))
    return _conformed(call, kind, value, duplicates)


def replacement(call: Call, kind: Kind[Object], may_create: bool) -> Edit:
    first = [sent_object(call, kind)]  # A bad body is refused even if there is no such object.
    return Edit(lambda _: first.pop() if first else sent_object(call, kind), may_create)


def patch(call: Call, kind: Kind[Object]) -> Edit:
    is_strategic_or_unknown = content_type(call) not in (JSON_PATCH, MERGE_PATCH)
    if is_strategic_or_unknown and call.resource and call.resource.definition:
        raise unsupported(JSON_PATCH, MERGE_PATCH, APPLY)
    schema, style = _schema_of(call, kind), patch_type(content_type(call))

    def propose(old: Json | None) -> Json:
        duplicates: list[str] = []
        value = patched(schema, old or {}, call.body, style, _wanted(call, duplicates))
        try:
            return _conformed(call, kind, value, duplicates)
        except BadRequest as error:
            shown = call.body[:1000].decode(errors="replace")
            raise refusal(kind, call.target.name, [invalid("patch", shown, str(error))]) from error

    return Edit(propose)


def applied_config(call: Call, kind: Kind[Object]) -> Json:
    duplicates: list[str] = []
    config = decode_body(call.body, APPLY, _wanted(call, duplicates))
    if not isinstance(config, dict) or not (config.get("apiVersion") and config.get("kind")):
        raise BadRequest(f"what is applied must have apiVersion {kind.api_version} and a kind")
    _check_type(config, kind)
    _report(call, [], duplicates)
    return config


def application(
    call: Call, resource: Resource[Any], part: Part[Any] | None, config: Callable[[], Json]
) -> Edit:
    kind = resource.kind

    def propose(live: Json | None) -> Json:
        unknown: list[str] = []
        schema, force = resource.schema, call.query.get("force")
        wanted = writable(resource, part, config())
        merged = apply(schema, live, wanted, writer_of(call, kind), is_true(force), unknown)
        if unknown:  # Whatever the client asks: nobody can own a field that the schema lacks.
            raise BadRequest(f"cannot apply: {', '.join(_problems(unknown, []))}")
        return _conformed(call, kind, merged, [])

    return Edit(propose, may_create=not call.target.subresource, is_apply=True)


def writer_of(call: Call, kind: Kind[Object]) -> Writer:
    now = times.format_time(times.now())
    return Writer(manager_of(call), kind.api_version, call.target.subresource, now)


def _is_custom(call: Call, kind: Kind[Object]) -> bool:
    return bool(call.resource and call.resource.definition and call.resource.kind is kind)


def _schema_of(call: Call, kind: Kind[Object]) -> Schema:
    if call.resource and call.resource.kind is kind:
        return call.resource.schema
    return builtin_schema(kind.api_version, kind.name)


def _conformed(call: Call, kind: Kind[Object], value: Any, duplicates: Sequence[str]) -> Json:
    if isinstance(value, dict):
        _check_type(value, kind)
    unknown: list[str] = []
    thing = conform(_schema_of(call, kind), value, unknown)
    _report(call, unknown, duplicates)
    thing["kind"], thing["apiVersion"] = kind.name, kind.api_version
    thing.setdefault("metadata", {})
    return thing


def _check_type(value: Object, kind: Kind[Object]) -> None:
    for key, word, wanted in (
        ("apiVersion", "API version", kind.api_version),
        ("kind", "kind", kind.name),
    ):
        if (given := value.get(key)) not in (None, "", wanted):
            raise BadRequest(
                f"the {word} in the data ({given!s:.100}) does not match "
                f"the expected {word} ({wanted})"
            )


def _wanted(call: Call, duplicates: list[str]) -> list[str] | None:
    return None if call.query.get("fieldValidation") == "Ignore" else duplicates


def _report(call: Call, unknown: Sequence[str], duplicates: Sequence[str]) -> None:
    """Refuse, warn of or ignore the fields that were dropped, as the client asks."""
    if not (problems := _problems(unknown, duplicates)):
        return
    match call.query.get("fieldValidation"):
        case "Strict":
            raise BadRequest(f"strict decoding error: {', '.join(problems)}")
        case "Ignore":
            pass
        case _:
            call.warnings += problems


def _problems(unknown: Sequence[str], duplicates: Sequence[str]) -> list[str]:
    repeated = [f'duplicate field "{path}"' for path in duplicates]
    return repeated + [f'unknown field "{path}"' for path in unknown]
