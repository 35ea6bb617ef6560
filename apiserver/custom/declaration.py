"""From one version of a definition to a `Resource`, such as a built-in kind has."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wherry.api.errors import forbidden
from wherry.api.objects import Json, Object, dig, encode

from ..discovery import version_rank
from ..kinds.metadata import STANDARD_FINALIZERS
from ..resource import Part, Resource, Scale
from .columns import columns_of
from .outline import VersionOutline
from .versions import AsStored, Family, Version


def declared(version: Version) -> Resource[Any]:
    """Cheap: the schema is read when a hook first needs it."""
    outline, names = version.outline, version.family.outline.status["acceptedNames"]
    return Resource(
        version.kind,
        short_names=names.get("shortNames", ()),
        categories=names.get("categories", ()),
        subresources=list(_subresources(version)),
        deprecation=_deprecation(version),
        definition=version,
        singular_name=names.get("singular", ""),
        list_kind_name=names.get("listKind", ""),
        default=partial(_default, version),
        prepare=partial(_prepare, version),
        validate=version.faults,
        warn=_warn,
        generation=lambda thing: {**thing, "metadata": None},
        update_needs_version=True,
        columns=columns_of(outline.additional_printer_columns),
        fields=_fields(outline),
    )


def storage_of(family: Family) -> Resource[Any]:
    """The objects as they lie in etcd, in whatever versions. No client is served this."""
    fields: dict[str, Callable[[Object], str]] = {}
    for version in family.versions.values():
        fields |= _fields(version.outline)
    return Resource(family.storage.kind, definition=AsStored(family.storage), fields=fields)


def _subresources(version: Version) -> Iterator[Part[Any] | Scale[Any]]:
    wanted = version.outline.subresources
    if wanted.status is not None:
        yield Part("status", ["status"], version.status_faults, partial(_prepare, version))
    if paths := wanted.scale:
        selector = partial(_text_at, paths.label_selector_path[1:] or None)
        yield Scale(selector, paths.spec_replicas_path[1:], paths.status_replicas_path[1:])


def _default(version: Version, thing: Json) -> None:
    """A default status waits for `_prepare`, or the object's creator would come to own it."""
    is_reserved = version.outline.subresources.status is not None and "status" not in thing
    version.fill_defaults(thing)
    if is_reserved:
        thing.pop("status", None)


def _prepare(version: Version, thing: Json, old: Json | None) -> None:
    if old is None and version.family.outline.metadata.deletion_timestamp:
        why = "create not allowed while custom resource definition is terminating"
        raise forbidden(version.kind, thing["metadata"].get("name", ""), why)
    if "status" not in thing and "status" in version.root.properties:
        version.fill_defaults(thing)


def _warn(thing: Object) -> Iterator[str]:
    for name in thing["metadata"].get("finalizers", ()):
        if "/" not in name and name not in STANDARD_FINALIZERS:
            yield (
                f'metadata.finalizers: "{name}": prefer a domain-qualified finalizer name '
                "to avoid accidental conflicts with other finalizer writers"
            )


def _deprecation(version: Version) -> str:
    if not version.outline.deprecated:
        return ""
    if version.outline.deprecation_warning:
        return version.outline.deprecation_warning
    kind, all_ = version.kind, version.family.versions.values()
    current = [each.kind for each in all_ if each.outline.served and not each.outline.deprecated]
    best = min([kind, *current], key=lambda each: version_rank(each.version))
    advice = "" if best is kind else f"; use {best.api_version} {kind.name}"
    return f"{kind.api_version} {kind.name} is deprecated{advice}"


def _fields(outline: VersionOutline) -> dict[str, Callable[[Object], str]]:
    paths = (each["jsonPath"][1:] for each in outline.selectable_fields)
    return {path: partial(_text_at, path) for path in paths}


def _text_at(path: str | None, thing: Object) -> str:
    value = dig(thing, path, "") if path else ""
    return value if type(value) is str else encode(value).decode()
