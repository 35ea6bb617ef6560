"""One request on its way through the server, and what it can reach."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .aggregation.extensions import Extensions
from .settings import Settings
from .streams.pool import Pool
from .target import Target

if TYPE_CHECKING:
    from .auth.gate import Gate
    from .catalog import Catalog
    from .kubelets import Kubelets
    from .resource import Resource
    from .store.store import Store


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()  # Pairs, so that a User can be a key.


SERVER_ITSELF = User("system:apiserver", ("system:masters",))


@dataclass(frozen=True)
class Server:
    """The parts that all requests share."""

    settings: Settings
    catalog: "Catalog"
    store: "Store"
    gate: "Gate"
    kubelets: "Kubelets"
    ready: asyncio.Event = field(default_factory=asyncio.Event)  # The built-in objects are there.
    extensions: Extensions = field(default_factory=Extensions)
    pool: Pool = field(default_factory=Pool)  # Connections to webhooks and extension servers.


@dataclass(slots=True)
class Call:
    server: Server
    target: Target
    user: User = SERVER_ITSELF  # After impersonation.
    query: Mapping[str, str] = field(default_factory=dict)  # Of a repeated one, the first.
    query_pairs: Sequence[tuple[str, str]] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # Names in lower case.
    body: bytes = b""
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)  # Sent back as `Warning` headers.
    audit_notes: dict[str, str] = field(default_factory=dict)  # Its audit line's annotations.
    resource: "Resource[Any] | None" = None  # What the target names, once that is known.
    revision: int = 0  # Of the last write that this call made.
