"""Which changes a webhook or a policy asks to see, and how a change is shown to it.

It may have asked for another version of the resource than the one that is being written. It then
sees the objects in that version, and `requestKind` tells it which one the client used.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from wherry.api.errors import not_found
from wherry.api.kinds import NAMESPACES, Kind
from wherry.api.objects import Json, Key, Object, clone, decode, encode, labels_of
from wherry.api.selectors import EVERYTHING, Selector

from ..auth.users import user_info
from ..call import SERVER_ITSELF
from ..resource import Resource, Scale
from .step import Change

_OWN_GROUP = "admissionregistration.k8s.io"
_WRITE_OPTIONS = ("fieldManager", "fieldValidation")


@dataclass(frozen=True)
class Criteria:
    rules: Sequence[Object]
    excluded: Sequence[Object] = ()
    equivalent: bool = True  # A rule for one version also takes writes to the others.
    namespaces: Selector = EVERYTHING
    objects: Selector = EVERYTHING

    @classmethod
    def of(cls, given: Object, rules: Sequence[Object]) -> Self:
        """From a webhook and its `rules`, or from a MatchResources and its `resourceRules`."""
        return cls(
            rules,
            given.get("excludeResourceRules") or (),
            given.get("matchPolicy") != "Exact",
            Selector.of(given.get("namespaceSelector") or {}),
            Selector.of(given.get("objectSelector") or {}),
        )


def is_exempt(change: Change) -> bool:
    """No webhook or policy may prevent its own removal, or keep the server from starting."""
    return change.kind.group == _OWN_GROUP or change.call.user is SERVER_ITSELF


async def match(criteria: Criteria, change: Change) -> Resource[Any] | None:
    """The version of the resource in which the change is wanted, if it is."""
    if any(_versions_named(criteria.excluded, criteria.equivalent, change)):
        return None
    version = next(_versions_named(criteria.rules, criteria.equivalent, change), None)
    if version is None or not _selects_object(criteria.objects, change):
        return None
    return version if await _selects_namespace(criteria.namespaces, change) else None


def rule_matches(
    rule: Object, operation: str, kind: Kind[Object], subresource: str, name: str
) -> bool:
    """`*` is every resource but no subresource; `pods/*` is pods and all of theirs."""
    scope = "Namespaced" if kind.namespaced else "Cluster"
    wanted = (each.partition("/") for each in rule.get("resources") or ())
    return (
        _among(operation, rule.get("operations"))
        and _among(kind.group, rule.get("apiGroups"))
        and _among(kind.version, rule.get("apiVersions"))
        and rule.get("scope", "*") in ("*", scope)
        and any(one in ("*", kind.plural) and sub in ("*", subresource) for one, _, sub in wanted)
        and name in (rule.get("resourceNames") or [name])
    )


async def admission_request(change: Change, version: Resource[Any]) -> Json:
    """With a new `uid`. Its `object` and `oldObject` may be None, and must not be changed."""
    new, old = [await _shown(change, version, thing) for thing in (change.new, change.old)]
    own = resource_of(change)
    shown_kind = _kind_of(new or old or {})
    is_whole = (shown_kind["group"], shown_kind["kind"]) == (version.kind.group, version.kind.name)
    optional = {
        "subResource": change.subresource,
        "requestSubResource": change.subresource,
        "name": change.key.name,
        "namespace": change.key.name if change.kind == NAMESPACES else change.key.namespace,
    }
    return {
        "uid": str(uuid.uuid4()),
        "kind": shown_kind,
        "resource": _named(version.kind, resource=version.kind.plural),
        "requestKind": _named(own.kind, kind=own.kind.name) if is_whole else shown_kind,
        "requestResource": _named(own.kind, resource=own.kind.plural),
        **{key: value for key, value in optional.items() if value},
        "operation": change.operation,
        "userInfo": user_info(change.call.user),
        "object": new,
        "oldObject": old,
        "dryRun": change.call.dry_run,
        "options": _options(change),
    }


def resource_of(change: Change) -> Resource[Any]:
    call, kind = change.call, change.kind
    if call.resource and call.resource.kind is kind:
        return call.resource
    catalog = call.server.catalog
    found = catalog.served(kind.group, kind.version, kind.plural) or catalog.stored(kind.resource)
    return found or Resource(kind)


async def converted(thing: Json, source: Resource[Any], wanted: Resource[Any]) -> Json:
    """An object in another version of its resource."""
    if source.kind == wanted.kind:
        return thing
    if wanted.definition:
        [data] = await wanted.definition.served([encode(thing)], recheck=True)
        result: Json = decode(data)
        return result
    stored = source.conversion.to_stored(clone(thing)) if source.conversion else clone(thing)
    return wanted.conversion.from_stored(stored) if wanted.conversion else stored


def _among(value: str, listed: Sequence[str] | None) -> bool:
    return listed is not None and (value in listed or "*" in listed)


def _versions_named(
    rules: Sequence[Object], equivalent: bool, change: Change
) -> Iterator[Resource[Any]]:
    """The client's own version first."""
    operation, subresource, name = change.operation, change.subresource, change.key.name
    if any(rule_matches(rule, operation, change.kind, subresource, name) for rule in rules):
        yield resource_of(change)
    elif rules and equivalent:
        others = change.call.server.catalog.versions_of(resource_of(change))
        for rule in rules:
            for other in others:
                has_it = not subresource or subresource in other.subresource
                if has_it and rule_matches(rule, operation, other.kind, subresource, name):
                    yield other


def _selects_object(selector: Selector, change: Change) -> bool:
    """Before or after, so that nobody escapes a webhook by removing the label."""
    if not selector.requirements:
        return True
    if change.subresource == "scale":  # A Scale has no labels.
        return selector.matches({})
    things = (thing for thing in (change.new, change.old) if "metadata" in thing)
    return any(selector.matches(labels_of(thing)) for thing in things)


async def _selects_namespace(selector: Selector, change: Change) -> bool:
    if not selector.requirements:
        return True
    if change.kind == NAMESPACES:
        is_written = change.new and not change.subresource
        return selector.matches(labels_of(change.new if is_written else change.old))
    if not (name := change.key.namespace):
        return True
    store, key = change.call.server.store, Key("", name)
    if not store.entry(NAMESPACES, key):
        await store.sync()
    if not (entry := store.entry(NAMESPACES, key)):
        raise not_found(NAMESPACES, name)
    return selector.matches(entry.labels)


async def _shown(change: Change, version: Resource[Any], thing: Object) -> Object | None:
    from ..scale import view  # Imported late: it is built on the write path, which admits.

    own = resource_of(change)
    if not thing:
        return None
    if isinstance(scale := own.subresource.get(change.subresource), Scale):
        return view(scale, thing)
    if thing.get("kind") != own.kind.name:  # A Binding, say, which is the same in every version.
        return thing
    return await converted(dict(thing), own, version)


def _kind_of(thing: Object) -> Json:
    group, _, version = thing.get("apiVersion", "").rpartition("/")
    return {"group": group, "version": version, "kind": thing.get("kind", "")}


def _named(of: Kind[Object], **name: str) -> Json:
    return {"group": of.group, "version": of.version, **name}


def _options(change: Change) -> Json | None:
    """A patch shows as the create or update that it turned out to be."""
    call = change.call
    if change.operation == "CONNECT":
        return None
    options: Json = {"kind": f"{change.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
    if change.operation == "DELETE":
        return {**change.options, **options}
    options |= {name: call.query[name] for name in _WRITE_OPTIONS if call.query.get(name)}
    return options | ({"dryRun": ["All"]} if call.dry_run else {})
