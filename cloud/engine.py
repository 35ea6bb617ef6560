"""The host's Docker engine, as far as one cluster goes. Every call to it passes through here.

The SDK blocks, so each call runs in a thread, with a deadline. Slow work has threads of its own,
and never delays fencing. A container without the cluster's label does not exist for us.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env

from wherry.cluster.layout import PROJECT_LABEL

T = TypeVar("T")

DEADLINE_SECONDS = 10
SLOW_SECONDS = 600  # `docker save` is silent until it has packed the whole image.
SLOW_THREADS = 32
PIECE_BYTES = 1 << 20
ACTIONS = ["start", "kill", "die", "stop", "destroy", "rename"]  # Not a health check's execs.


class EngineError(Exception):
    """The engine did not answer. That says nothing about any container."""


class Refused(EngineError):
    """It answered, and did not do what we asked."""


@dataclass(frozen=True)
class Container:
    id: str
    status: str  # created, running, paused, restarting, removing, exited or dead.
    exit_code: int
    started_at: str


@dataclass(frozen=True)
class Happening:
    name: str  # Of the container.
    action: str
    signal: int = 0  # Of a `kill`.


class Engine(Protocol):
    async def identity(self) -> str: ...

    async def inspect(self, name: str) -> Container | None: ...

    def happenings(self) -> AbstractAsyncContextManager[AsyncIterator[Happening]]:
        """All that happens after entry, until the connection is lost. Docker may drop some."""
        ...


class DockerEngine:
    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._clients: dict[int, docker.APIClient] = {}  # By their deadlines.
        self._slow_threads = ThreadPoolExecutor(SLOW_THREADS, "docker-slow")

    async def identity(self) -> str:
        return str((await self.call(lambda api: api.info())).get("ID", ""))

    async def inspect(self, name: str) -> Container | None:
        def ask(api: docker.APIClient) -> Any:
            with suppress(NotFound):
                return api.inspect_container(name)
            return None

        found = await self.call(ask)
        if not found or found["Name"] != f"/{name}":  # Docker also answers to the start of an id.
            return None
        if (found["Config"].get("Labels") or {}).get(PROJECT_LABEL) != self._cluster:
            return None
        state = found["State"]
        return Container(found["Id"], state["Status"], state["ExitCode"], state["StartedAt"])

    @asynccontextmanager
    async def happenings(self) -> AsyncIterator[AsyncIterator[Happening]]:
        label = f"{PROJECT_LABEL}={self._cluster}"
        filters = {"type": "container", "label": label, "event": ACTIONS}
        stream = await self.call(lambda api: api.events(filters=filters, decode=True))
        try:
            yield _in_a_thread(_parsed(stream))
        finally:
            with suppress(DockerException, OSError):
                stream.close()

    async def image_id(self, reference: str) -> str | None:
        def ask(api: docker.APIClient) -> Any:
            with suppress(NotFound):
                return api.inspect_image(reference)  # type: ignore[no-untyped-call]
            return {}

        found = await self.call(ask)  # Docker also answers to the start of an id.
        names = [*(found.get("RepoTags") or ()), *(found.get("RepoDigests") or ())]
        return str(found["Id"]) if reference in names else None

    async def saved(self, reference: str) -> AsyncGenerator[bytes]:
        pieces = await self.call_slow(lambda api: iter(api.get_image(reference, PIECE_BYTES)))
        while piece := await self.call_slow(lambda _: next(pieces, b"")):
            yield piece

    async def call(self, call: Callable[[docker.APIClient], T]) -> T:
        return await asyncio.to_thread(self._connect_and_call, call, DEADLINE_SECONDS)

    async def call_slow(self, call: Callable[[docker.APIClient], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._slow_threads, self._connect_and_call, call, SLOW_SECONDS
        )

    def _connect_and_call(self, call: Callable[[docker.APIClient], T], seconds: int) -> T:
        try:
            if (api := self._clients.get(seconds)) is None:
                api = docker.APIClient(version="auto", timeout=seconds, **kwargs_from_env())
                self._clients[seconds] = api
            return call(api)
        except APIError as error:
            raise Refused(f"Docker refused: {error.explanation or error}") from error
        except (DockerException, OSError) as error:
            self._clients.pop(seconds, None)  # The engine may come back as another version.
            raise EngineError(f"no answer from Docker: {error}") from error


def _parsed(events: Iterable[Any]) -> Iterator[Happening]:
    for event in events:
        attributes = event["Actor"]["Attributes"]
        if event["Action"] == "rename":
            yield Happening(attributes["oldName"].lstrip("/"), "rename")
        yield Happening(attributes["name"], event["Action"], int(attributes.get("signal", 0)))


async def _in_a_thread(blocking: Iterator[T]) -> AsyncIterator[T]:
    """A thread of its own, since it waits for days and must not keep the process from exiting."""
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[T | EngineError] = asyncio.Queue()

    def pump() -> None:
        why = "it closed the stream"
        try:
            for item in blocking:
                loop.call_soon_threadsafe(arrived.put_nowait, item)
        except Exception as error:
            why = repr(error)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(
                arrived.put_nowait, EngineError(f"lost Docker's events: {why}")
            )

    threading.Thread(target=pump, name="docker-events", daemon=True).start()
    while not isinstance(item := await arrived.get(), EngineError):
        yield item
    raise item
