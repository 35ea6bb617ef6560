"""The `docker` SDK, which blocks, made safe for the event loop.

Each call has a thread of its own and a deadline. A pool of threads could fill up with hung calls,
and would keep the process from exiting.
"""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import docker
import docker.errors
from docker.types import CancellableStream
from requests import Response

from ..runtime import RuntimeFailure

T = TypeVar("T")
SOCKET = "unix:///var/run/docker.sock"
DEADLINE_SECONDS = 120
MOST_BUFFERED = 256  # Items of a stream that its reader has yet to take.


class Gone(RuntimeFailure):
    """There is no such container or image."""


class Clash(RuntimeFailure):
    """The name is taken, or the container is in the wrong state."""


async def in_thread(work: Callable[[], T], seconds: float = DEADLINE_SECONDS) -> T:
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(_failure(error))

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(future), seconds)
    except TimeoutError:
        raise RuntimeFailure(f"the container runtime did not answer in {seconds:.0f} s") from None


async def connect() -> docker.APIClient:
    """With the newest version of the API that the daemon speaks, in every URL."""
    api = await in_thread(lambda: docker.APIClient(SOCKET, "auto", timeout=DEADLINE_SECONDS))
    api.trust_env = False  # Or each call would search the environment for a proxy.
    return api


async def stream(open_: Callable[[], Iterable[T]]) -> AsyncGenerator[list[T]]:
    """A blocking stream in batches. The first is empty, and says that it is open."""
    source = await in_thread(open_)
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()
    items: deque[T] = deque()
    room = threading.Semaphore(MOST_BUFFERED)
    ends: list[Exception | None] = []

    def pump() -> None:
        try:
            for item in source:
                room.acquire()
                if ends:
                    break
                items.append(item)
                loop.call_soon_threadsafe(arrived.set)
            ends.append(None)
        except Exception as error:
            ends.append(_failure(error))
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(arrived.set)

    threading.Thread(target=pump, daemon=True).start()
    try:
        yield []
        while not ends or items:
            if batch := [items.popleft() for _ in range(len(items))]:
                room.release(len(batch))
                yield batch
            else:
                await arrived.wait()
                arrived.clear()
        if ends[0]:
            raise ends[0]
    finally:
        unfinished = not ends
        ends.append(None)
        room.release()
        if unfinished and isinstance(source, CancellableStream):
            with suppress(Exception):  # It may have ended by itself just now.
                source.close()


def get_bytes(api: docker.APIClient, path: str, query: dict[str, Any]) -> Iterable[bytes]:
    """A reply as it comes. The SDK's own `logs` reads a terminal's output one byte at a time."""
    response = _checked(api.get(_url(api, path), params=query, stream=True))
    return CancellableStream(response.iter_content(None), response)


def post(api: docker.APIClient, path: str, document: dict[str, Any]) -> None:
    """For a document in Docker's own words, which the SDK would have spelt as its arguments."""
    _checked(api.post(_url(api, path), json=document, timeout=DEADLINE_SECONDS))


def _url(api: docker.APIClient, path: str) -> str:
    return f"{api.base_url}/v{api.api_version}{path}"


def _checked(response: Response) -> Response:
    if not response.ok:
        raise RuntimeFailure(response.json().get("message", response.reason))
    return response


def _failure(error: Exception) -> Exception:
    if isinstance(error, docker.errors.APIError):
        kind = {404: Gone, 409: Clash}.get(error.status_code or 0, RuntimeFailure)
        return kind(error.explanation or str(error))
    if isinstance(error, docker.errors.DockerException | OSError):
        return RuntimeFailure(str(error))
    return error
