"""The blocking client, for the command line, scripts and tests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, Unpack, cast

import httpx

from wherry import __version__
from wherry.api.errors import NotFound, Unreachable
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, decode

from . import discovery, protocol
from .config import Config
from .protocol import (
    DeleteOptions,
    Filter,
    Listing,
    Patch,
    PatchStyle,
    Request,
    T,
    WatchDecoder,
    WatchEvent,
    WriteOptions,
)


class BlockingClient:
    """Every failure is an `ApiError`. Use it in a `with` block."""

    def __init__(
        self,
        config: Config,
        agent: str = "wherry",
        *,
        deadline_seconds: float = 60,
        on_warning: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.config = config
        self._deadline_seconds = deadline_seconds
        self._on_warning = on_warning
        self._http = httpx.Client(
            verify=config.tls(), headers={"user-agent": f"{agent}/{__version__}"}, trust_env=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, kind: Kind[T], key: Key) -> T:
        return cast(T, self.send(protocol.get(kind, key)))

    def find(self, kind: Kind[T], key: Key) -> T | None:
        try:
            return self.get(kind, key)
        except NotFound:
            return None

    def kind_of(self, api_version: str, name: str) -> Kind[Object]:
        try:
            reply = self.send(discovery.resources_in(api_version))
        except NotFound:
            reply = {}
        return discovery.kind_in(reply, api_version, name)

    def list(self, kind: Kind[T], **where: Unpack[Filter]) -> Listing[T]:
        return protocol.listing(kind, self.send(protocol.list_(kind, **where)))

    def watch(
        self,
        kind: Kind[T],
        since: int | None = None,
        idle_seconds: float | None = None,
        **where: Unpack[Filter],
    ) -> Iterator[WatchEvent[T]]:
        """Without `since` it begins with what exists. The server may end it at any time."""
        decoder = WatchDecoder[T]()
        for piece in self.stream(protocol.watch(kind, since, **where), idle_seconds):
            yield from map(decoder.event, decoder.feed(piece))

    def create(self, kind: Kind[T], thing: Object, **options: Unpack[WriteOptions]) -> T:
        return cast(T, self.send(protocol.create(kind, thing, **options)))

    def replace(self, kind: Kind[T], thing: Object, **options: Unpack[WriteOptions]) -> T:
        return cast(T, self.send(protocol.replace(kind, thing, **options)))

    def patch(
        self,
        kind: Kind[T],
        key: Key,
        change: Patch,
        style: PatchStyle = "merge",
        **options: Unpack[WriteOptions],
    ) -> T:
        return cast(T, self.send(protocol.patch(kind, key, change, style, **options)))

    def delete(self, kind: Kind[Object], key: Key, **options: Unpack[DeleteOptions]) -> Json:
        return cast(Json, self.send(protocol.delete(kind, key, **options)))

    def send(self, request: Request) -> Any:
        """The reply's JSON."""
        with self.open(request, self._deadline_seconds) as response:
            return decode(response.read())

    def stream(self, request: Request, idle_seconds: float | None = None) -> Iterator[bytes]:
        """The reply's body, as it arrives."""
        with self.open(request, idle_seconds) as response:
            yield from response.iter_bytes()

    @contextmanager
    def open(self, request: Request, idle_seconds: float | None) -> Iterator[httpx.Response]:
        config = self.config
        try:
            with self._http.stream(
                request.method,
                config.server + request.target,
                content=request.body,
                headers={**config.credentials(), **request.headers},
                timeout=httpx.Timeout(self._deadline_seconds, read=idle_seconds),
                extensions={"sni_hostname": config.server_name} if config.server_name else None,
            ) as response:
                for text in protocol.warning_texts(response.headers.get_list("warning")):
                    self._on_warning(text)
                if not response.is_success:
                    raise protocol.error_from(response.status_code, response.read())
                yield response
        except httpx.TransportError as error:
            raise Unreachable(f"no answer from {config.server}: {error}") from error
