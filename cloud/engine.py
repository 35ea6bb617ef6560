"""The host's Docker engine, as far as one cluster's containers go. Nothing else here calls it.

The SDK blocks, so each call runs in a thread, with a deadline. A container that lacks the
cluster's label does not exist for us, whatever its name.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import docker
from docker.errors import DockerException, NotFound
from docker.utils import kwargs_from_env

T = TypeVar("T")

PROJECT_LABEL = "com.docker.compose.project"
DEADLINE_SECONDS = 10
ACTIONS = ["start", "kill", "die", "stop", "destroy", "rename"]  # Not a health check's execs.


class EngineError(Exception):
    """The engine did not answer. That says nothing about any container."""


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
        self._api: docker.APIClient | None = None

    async def identity(self) -> str:
        return str((await self._call(lambda api: api.info())).get("ID", ""))

    async def inspect(self, name: str) -> Container | None:
        def ask(api: docker.APIClient) -> Any:
            with suppress(NotFound):
                return api.inspect_container(name)
            return None

        found = await self._call(ask)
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
        stream = await self._call(lambda api: api.events(filters=filters, decode=True))
        try:
            yield _in_a_thread(_parsed(stream))
        finally:
            with suppress(DockerException, OSError):
                stream.close()

    async def _call(self, call: Callable[[docker.APIClient], T]) -> T:
        def connect_and_call() -> T:
            if self._api is None:
                settings = kwargs_from_env()
                self._api = docker.APIClient(version="auto", timeout=DEADLINE_SECONDS, **settings)
            return call(self._api)

        try:
            return await asyncio.to_thread(connect_and_call)
        except (DockerException, OSError) as error:
            self._api = None  # The engine may come back as another version.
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
