"""Which objects a command means: `KIND NAME...`, `KIND/NAME...`, selectors, or manifests."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from wherry.api.errors import NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object
from wherry.client import protocol
from wherry.failure import Failure

from .connection import Connection
from .flags import AllNamespaces, Files, Labels, Recursive
from .problems import Problems

if TYPE_CHECKING:
    from wherry.client.manifests import Manifest


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    from .completion import objects

    return objects(ctx, ctx.params.get("words") or ctx.args, incomplete)


@dataclass(frozen=True)
class Selection:
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="KIND [NAME]... | KIND/NAME...", autocompletion=_complete),
    ] = None
    files: Files = None
    recursive: Recursive = False
    labels: Labels = ""
    fields: Annotated[
        str,
        typer.Option("--field-selector", metavar="SELECTOR", help="Such as status.phase=Running."),
    ] = ""
    everything: Annotated[bool, typer.Option("--all", help="Every object of the kind.")] = False
    all_namespaces: AllNamespaces = False


@dataclass(frozen=True)
class Query:
    """One object, or without a name all that the selectors match."""

    kind: Kind[Object]
    namespace: str
    name: str = ""
    labels: str = ""
    fields: str = ""
    source: str = ""  # The file that named it.

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def where(self) -> protocol.Filter:
        return {"namespace": self.namespace, "labels": self.labels, "fields": self.fields}


@dataclass(frozen=True)
class Target:
    kind: Kind[Object]
    thing: Json
    source: str = ""

    @property
    def key(self) -> Key:
        metadata = self.thing["metadata"]
        return Key(metadata.get("namespace", ""), metadata.get("name") or "")

    def __str__(self) -> str:
        return f"{qualified(self.kind)}/{self.key.name}"


def qualified(kind: Kind[Object]) -> str:
    """As kubectl prints a kind: `pod`, `deployment.apps`."""
    return f"{kind.name.lower()}.{kind.group}".rstrip(".")


def queries(
    connection: Connection, selection: Selection, problems: Problems, *, bare_kind: bool = False
) -> list[Query]:
    """Only with `bare_kind` does a kind alone mean all its objects. Else it takes `--all`."""
    if selection.files:
        if selection.words:
            raise Failure("name objects either with -f or with arguments, not both")
        if selection.fields:
            raise Failure("--field-selector cannot be used with -f")
        found = declared(connection, selection, problems)
        if any(not each.key.name for each in found):
            raise Failure("resource name may not be empty")
        return [Query(each.kind, *each.key, source=each.source) for each in found]
    pairs = _kinds_and_names(selection.words or [])
    narrowed = selection.labels or selection.fields
    if pairs[0][1] and (narrowed or selection.everything):
        raise Failure("name cannot be provided when a selector is specified")
    if not (pairs[0][1] or narrowed or selection.everything or bare_kind):
        raise Failure("resource(s) were provided, but no name was specified")
    result = []
    for word, name in pairs:
        for kind in connection.discovery.kinds_named(word):
            if name and kind.namespaced and selection.all_namespaces:
                raise Failure("a resource cannot be retrieved by name across all namespaces")
            confined = kind.namespaced and not selection.all_namespaces
            namespace = connection.namespace if confined else ""
            result.append(Query(kind, namespace, name, selection.labels, selection.fields))
    return list(dict.fromkeys(result))


def fetch(connection: Connection, query: Query, *, missing_ok: bool = False) -> list[Target]:
    client = connection.client
    if not query.name:
        things = client.list(query.kind, **query.where).items
        return [Target(query.kind, dict(each)) for each in things]
    with suppress(*[NotFound] if missing_ok else []):
        return [Target(query.kind, dict(client.get(query.kind, query.key)), query.source)]
    return []


def existing(
    connection: Connection, selection: Selection, problems: Problems, *, bare_kind: bool = False
) -> list[Target]:
    """The chosen objects as the server has them. Those that it lacks become problems."""
    targets = []
    for query in queries(connection, selection, problems, bare_kind=bare_kind):
        with problems.noted():
            targets += fetch(connection, query)
    return targets


def declared(connection: Connection, selection: Selection, problems: Problems) -> list[Target]:
    return list(each_declared(connection, selection, problems))


def each_declared(
    connection: Connection, selection: Selection, problems: Problems
) -> Iterator[Target]:
    """The manifests' objects. A kind is looked up only when its turn comes, because an earlier
    object may be what defines it."""
    from wherry.api.selectors import parse_labels
    from wherry.client.manifests import read_manifests

    try:
        selector = parse_labels(selection.labels)
    except ValueError as error:
        raise Failure(str(error)) from error
    for manifest in read_manifests(selection.files or [], selection.recursive):
        if selector.matches(manifest.thing["metadata"].get("labels") or {}):
            target = None
            with problems.noted():
                target = _placed(connection, manifest)
            yield from [target] if target else []


def _placed(connection: Connection, manifest: "Manifest") -> Target:
    thing, metadata = manifest.thing, dict(manifest.thing["metadata"])
    if not (kind := connection.discovery.kind_of(thing["apiVersion"], thing["kind"])):
        raise Failure(
            f'resource mapping not found for name: "{metadata.get("name", "")}" '
            f'namespace: "{metadata.get("namespace", "")}" from "{manifest.source}": '
            f'no matches for kind "{thing["kind"]}" in version "{thing["apiVersion"]}"\n'
            "ensure CRDs are installed first"
        )
    own, chosen = metadata.pop("namespace", None), connection.chosen_namespace
    if kind.namespaced:
        if own and chosen and own != chosen:
            raise Failure(
                f'the namespace from the provided object "{own}" does not match the namespace '
                f"\"{chosen}\". You must pass '--namespace={own}' to perform this operation."
            )
        metadata["namespace"] = own or connection.namespace
    return Target(kind, {**thing, "metadata": metadata}, manifest.source)


def _kinds_and_names(words: Sequence[str]) -> list[tuple[str, str]]:
    if not words:
        raise Failure(
            "you must name a kind of object, such as 'pods' or 'deployment/web', or give -f. "
            "'wherry api-resources' lists the kinds."
        )
    if not all(words):
        raise Failure("resource name may not be empty")  # Else an unset variable would mean all.
    if not any("/" in word for word in words):
        kinds = [kind for kind in words[0].split(",") if kind] or [words[0]]
        return [(kind, name) for kind in kinds for name in words[1:] or [""]]
    if not all("/" in word for word in words):
        raise Failure(
            "there is no need to specify a resource type as a separate argument when passing "
            "arguments in resource/name form"
        )
    pairs = [(kind, name) for kind, _, name in (word.partition("/") for word in words)]
    if any(not kind or not name or "/" in name or "," in kind for kind, name in pairs):
        raise Failure("arguments in resource/name form must have a single resource and name")
    return pairs
