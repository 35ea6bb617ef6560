"""The versions of one definition: how each checks an object, and how objects pass between them.

A stored object is read as Kubernetes reads it: pruned and defaulted by the schema of the version
that it is stored in, converted, and pruned again. Most need none of that. Each write is conditional
on the definition's revision, so an object that is newer than the definition already fits it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, decode, encode

from ..call import Server
from ..cel.schema_rules import Rules
from ..field_errors import FieldError
from ..schema.field_sets import ABSENT
from ..schema.model import Schema
from ..schema.ownership import Writer
from .conversion import converted_by_webhook
from .extensions import embedded_faults, repeated_items, scale_faults
from .managers import settle_managers
from .nodes import Node
from .outline import Outline, VersionOutline
from .pruning import fill_defaults, pruned
from .shapes import shape_of
from .validation import Validator


class Family:
    def __init__(self, server: Server, outline: Outline, revision: int) -> None:
        self.outline = outline  # Replaced when only its metadata or conditions change.
        self.revision = revision
        self.has_webhook = outline.spec.conversion.get("strategy") == "Webhook"
        members = [Version(self, each) for each in outline.spec.versions]
        self.versions = {version.kind.api_version: version for version in members}
        self.storage = next(version for version in members if version.outline.storage)
        self._server = server

    async def converted(self, things: Sequence[Json], to: "Version") -> list[Json]:
        """Changes none of them. Those that need the webhook go to it in one call."""
        wanted = to.kind.api_version
        foreign = [thing for thing in things if thing["apiVersion"] != wanted]
        if foreign and self.has_webhook:
            foreign = await converted_by_webhook(self._server, self.outline, foreign, wanted)
        results = (pruned(to.root, {**thing, "apiVersion": wanted}, []) for thing in foreign)
        return [thing if thing["apiVersion"] == wanted else next(results) for thing in things]

    def read(self, data: bytes) -> Json:
        thing: Json = decode(data)
        if version := self.versions.get(thing["apiVersion"]):
            version.fill_defaults(thing := pruned(version.root, thing, []))
        return thing


class Version:
    """A `resource.Definition`."""

    def __init__(self, family: Family, outline: VersionOutline) -> None:
        self.family, self.outline = family, outline
        spec = family.outline.spec
        self.kind = kind = Kind[Object](
            f"{spec.group}/{outline.name}",
            spec.names["kind"],
            spec.names["plural"],
            namespaced=spec.scope == "Namespaced",
        )
        # How `store.entries` begins an object of this version, up to its revision.
        self._head = encode({"kind": kind.name, "apiVersion": kind.api_version})[:-1]
        self._head += b',"metadata":{"resourceVersion":"'

    @property
    def has_webhook(self) -> bool:
        return self.family.has_webhook

    @cached_property
    def root(self) -> Node:
        return Node(self.openapi(), is_root=True)

    @cached_property
    def schema(self) -> Schema:
        return shape_of(self.root)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.root.schema)

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self.root.schema)

    def openapi(self) -> Json:
        schema: Json = decode(self.outline.schema)["openAPIV3Schema"]
        return schema

    def fill_defaults(self, thing: Json) -> None:
        if self.root.has_defaults:
            fill_defaults(self.root, thing)

    def faults(self, new: Json, old: Json | None) -> list[FieldError]:
        faults = self._validator.faults(new, ABSENT if old is None else old)
        return self._with_further_faults(faults, new, old)

    def status_faults(self, new: Json, old: Json) -> list[FieldError]:
        faults = []
        if "status" in new and (validator := self._validator.child("status")):
            faults = validator.faults(new["status"], old.get("status", ABSENT), (None, "status"))
        return self._with_further_faults(faults, new, old)

    async def served(self, items: Sequence[bytes], recheck: bool = False) -> Sequence[bytes]:
        results = list(items)
        if due := [at for at, data in enumerate(items) if recheck or not self._fits(data)]:
            things = await self.family.converted([self.family.read(items[at]) for at in due], self)
            for at, thing in zip(due, things, strict=True):
                results[at] = encode(thing)
        return results

    async def stored(self, thing: Json) -> Json:
        storage = self.family.storage
        if self is not storage:
            [thing] = await self.family.converted([thing], storage)
            storage.fill_defaults(thing := decode(encode(thing)))
        return thing

    async def settle_managers(self, old: Json, new: Json, writer: Writer, may_take: bool) -> None:
        await settle_managers(self, old, new, writer, may_take)

    def _fits(self, data: bytes) -> bool:
        if not data.startswith(self._head):
            return False
        start = len(self._head)
        return int(data[start : data.index(b'"', start)]) > self.family.revision

    def _with_further_faults(
        self, faults: list[FieldError], new: Json, old: Json | None
    ) -> list[FieldError]:
        faults += self._extension_faults(new, old)
        return faults + self._rules.validate(new, old, earlier=faults) if self._rules else faults

    def _extension_faults(self, new: Json, old: Json | None) -> Iterator[FieldError]:
        root = self.root
        if paths := self.outline.subresources.scale:
            yield from scale_faults(paths, new)
        if root.has_embedded:
            yield from embedded_faults(root, new)
        repeats = list(repeated_items(root, new)) if root.has_keyed_lists else []
        if repeats and not any(repeated_items(root, old)):  # One that had them is let off.
            yield from repeats


class AsStored:
    """A `resource.Definition` that converts nothing, and so needs no webhook to be up."""

    has_webhook = False

    def __init__(self, storage: Version) -> None:
        self._storage = storage

    @property
    def schema(self) -> Schema:
        return self._storage.schema

    def openapi(self) -> Json:
        return self._storage.openapi()

    async def served(self, items: Sequence[bytes], recheck: bool = False) -> Sequence[bytes]:
        return items

    async def stored(self, thing: Json) -> Json:
        return thing

    async def settle_managers(self, old: Json, new: Json, writer: Writer, may_take: bool) -> None:
        pass
