"""What declares a kind. Its routes, discovery, tables and OpenAPI all derive from this.

A write runs the hooks in this order, on an object that already has the schema's types:
`default`, mutating admission, `prepare`, `allocate`, `validate`, validating admission, `warn`.
Hooks that take `Json` change it in place. None does I/O.
"""

from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from starlette.types import ASGIApp

from wherry.api.kinds import Kind
from wherry.api.names import NameRule, dns_subdomain
from wherry.api.objects import Json, Object, name_of
from wherry.api.times import age

from .field_errors import FieldError
from .schema.model import Schema, builtin_schema
from .schema.ownership import Writer
from .settings import Settings

if TYPE_CHECKING:
    from .call import Call

T = TypeVar("T", bound=Object)
ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Column(Generic[T]):
    name: str
    cell: Callable[[T, datetime], str | float | bool | None]  # Given the object and the time now.
    type: str = "string"
    wide: bool = False  # Shown only with `-o wide`.
    description: str = ""
    format: str = ""


NAME = Column[Any]("Name", lambda thing, _: name_of(thing))
AGE = Column[Any]("Age", lambda thing, now: age(thing["metadata"].get("creationTimestamp"), now))


@dataclass(frozen=True)
class Part(Generic[T]):
    """A subresource that writes some fields of the object, and leaves all others as they are."""

    name: str
    paths: Sequence[str]  # Dotted. With `metadata` among them, labels and the like pass too.
    validate: Callable[[T, T], Iterable[FieldError]] = _nothing  # New, then old.
    prepare: Callable[[Json, T], object] = _nothing
    exclusive: bool = True  # A write to the whole object cannot change these paths.
    verbs: Sequence[str] = ("get", "patch", "update")


@dataclass(frozen=True)
class Scale(Generic[T]):
    """The subresource that shows any workload as one number of replicas."""

    selector: Callable[[T], str]
    wanted: str = "spec.replicas"
    actual: str = "status.replicas"
    name: str = "scale"
    verbs: Sequence[str] = ("get", "patch", "update")


@dataclass(frozen=True)
class Command:
    """A subresource that takes an object of another kind and acts on it: `binding`, `token`.

    `run` gets the body once it has the schema's types and has passed admission. What it returns
    is sent with the code 201.
    """

    name: str
    takes: Kind[Object]
    run: Callable[["Call", Json], Awaitable[Object]]
    verbs: Sequence[str] = ("create",)


@dataclass(frozen=True)
class Stream:
    """A subresource that makes its own reply, such as `log`. It may stay open without limit."""

    name: str
    open: Callable[["Call"], Awaitable[ASGIApp]]
    verbs: Sequence[str] = ("get",)
    options_kind: str = ""  # For discovery, such as `PodExecOptions`. Else the resource's own.


class Claim(NamedTuple):
    """Something that only one object may hold, such as `Claim("node-ports", "30080")`."""

    pool: str
    value: str


@dataclass(frozen=True)
class Conversion:
    """Makes a resource another version of one that is stored: both show the same objects."""

    stored: "Resource[Any]"
    to_stored: Callable[[Json], Json]
    from_stored: Callable[[Json], Json]
    fields: Mapping[str, str] = field(default_factory=dict)  # Selectable: our name to theirs.


class Definition(Protocol):
    """One version of a CustomResourceDefinition: what a custom kind has in place of the facts."""

    @property
    def schema(self) -> Schema: ...

    @property
    def has_webhook(self) -> bool:
        """Whether its versions can differ in more than their schemas."""

    def openapi(self) -> Json:
        """The OpenAPI v3 schema as its author wrote it. It is the caller's to change."""

    async def served(self, items: Sequence[bytes], recheck: bool = False) -> Sequence[bytes]:
        """Stored objects, in this version. With `recheck`, their revisions vouch for nothing."""

    async def stored(self, thing: Json) -> Json:
        """An object of this version, in the version that is stored."""

    async def settle_managers(self, old: Json, new: Json, writer: Writer, may_take: bool) -> None:
        """Finish the managed fields of `new`, for those who wrote it in other versions."""


@dataclass(frozen=True, eq=False)
class Resource(Generic[T]):
    kind: Kind[T]
    short_names: Sequence[str] = ()
    categories: Sequence[str] = ()
    verbs: Sequence[str] = ALL_VERBS
    subresources: Sequence[Part[T] | Scale[T] | Command | Stream] = ()
    deprecation: str = ""  # A warning for every request.

    # For a custom resource. The names are those that do not follow from the kind's.
    definition: Definition | None = None
    singular_name: str = ""
    list_kind_name: str = ""

    # Writing. `prepare` sets what is the server's to set; it and `validate` also get the old
    # object, or None on a create. Metadata is validated for every kind alike.
    name_rule: NameRule = dns_subdomain
    default: Callable[[Json], object] = _nothing
    prepare: Callable[[Json, T | None], object] = _nothing
    validate: Callable[[T, T | None], Iterable[FieldError]] = _nothing
    warn: Callable[[T], Iterable[str]] = _nothing
    generation: Callable[[T], object] | None = None  # When this changes, the generation rises.
    status_on_create: bool = False  # Else a new object's status is emptied, if it is a Part.
    create_on_update: bool = False  # A PUT of a missing object creates it.
    update_needs_version: bool = False  # A PUT without a `resourceVersion` is refused.

    # `allocate` fills in free values, given those that other objects hold, and yields a fault for
    # one that is asked for and taken. What `claims` lists is taken and released in the same
    # transaction as the object. If another write wins one first, all is tried again.
    allocate: Callable[[Json, T | None, Container[Claim], Settings], Iterable[FieldError]] = (
        _nothing
    )
    claims: Callable[[T], Iterable[Claim]] = _nothing

    # Deleting. `grace` gets the seconds asked for, if any, and returns those granted.
    grace: Callable[[T, int | None], int] | None = None
    mark_deleting: Callable[[Json], object] = _nothing
    held: Callable[[T], object] = _nothing  # While true it stays, as with a finalizer.
    default_propagation: str | None = None  # For a DELETE that names none.
    returns_deleted: bool = False  # A DELETE is answered with the object rather than a Status.

    # Reading. `fields` are those a field selector may name, besides the name and namespace.
    columns: Sequence[Column[T]] = (NAME, AGE)
    fields: Mapping[str, Callable[[T], str]] = field(default_factory=dict)
    indexed_field: str | None = None  # Lists and watches by this field touch only what matches.

    # Storing.
    encrypted: bool = False
    lifetime_seconds: int | None = None  # It is removed this long after its last write.
    conversion: Conversion | None = None
    built_in: Callable[[Settings], Iterable[Json]] = _nothing  # The server keeps these present.
    answer: Callable[["Call", Json], Awaitable[Object]] | None = None  # A review: never stored.
    observe: Callable[["Call"], Awaitable[Sequence[Json]]] | None = None  # Made for each read.

    @cached_property
    def subresource(self) -> Mapping[str, Part[T] | Scale[T] | Command | Stream]:
        return {each.name: each for each in self.subresources}

    @cached_property
    def schema(self) -> Schema:
        if self.definition:
            return self.definition.schema
        return builtin_schema(self.kind.api_version, self.kind.name)

    @property
    def singular(self) -> str:
        return self.singular_name or self.kind.name.lower()

    @property
    def list_kind(self) -> str:
        return self.list_kind_name or f"{self.kind.name}List"

    @property
    def stored(self) -> "Resource[Any]":
        return self.conversion.stored if self.conversion else self
