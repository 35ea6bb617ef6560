"""A runtime that only pretends, in memory. Everything above it is the real kubelet.

Every image is there and every probe passes. An init container ends at once with success, and any
other runs until it is stopped, unless the pod's annotations say otherwise.
"""

import asyncio
import hashlib
import math
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv4Network

from wherry import __version__
from wherry.api import times

from .addresses import next_address
from .runtime import (
    Check,
    ContainerSpec,
    Exit,
    File,
    Image,
    Limits,
    Listener,
    Login,
    LogQuery,
    Machine,
    Meter,
    Observed,
    Run,
    RuntimeFailure,
    Sandbox,
    SandboxSpec,
    StoredImage,
)

EXIT_CODE = "wherry.dev/simulated-exit-code"  # The pod's main containers exit with it...
RUN_SECONDS = "wherry.dev/simulated-run-seconds"  # ...after this long.
CAPACITY = {"cpu": "32", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}
SPARE_RANGE = IPv4Network("100.64.0.0/10")  # For nodes that the pod network has no room for.


class NoStorage:
    def folder(self, uid: str, volume: str, group: int | None, memory_bytes: int | None) -> str:
        return ""

    def project(self, uid: str, volume: str, group: int | None, files: Mapping[str, File]) -> str:
        return ""

    def host_path(self, path: str, type_: str) -> str:
        return ""

    def sub_path(self, uid: str, slot: str, volume_path: str, inside: str) -> str:
        return ""

    def etc_file(self, uid: str, name: str, text: str) -> str:
        return ""


class EveryImage:
    async def find(self, reference: str) -> Image:
        return Image(f"sha256:{hashlib.sha256(reference.encode()).hexdigest()}", user="65534")

    async def pull(self, reference: str, login: Login | None) -> Image:
        return await self.find(reference)

    async def load(self, reference: str, etag: str, archive: AsyncIterator[bytes]) -> Image:
        return await self.find(reference)

    async def stored(self) -> list[StoredImage]:
        return []

    async def remove(self, image: StoredImage) -> None:
        """It takes no room."""


@dataclass
class _Pretence:
    uid: str
    run: Run
    fate: tuple[int, float] | None  # Its exit code, and the seconds until then.
    started: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class SimulatedRuntime:
    simulated = True
    meter: Meter | None = None

    def __init__(self, number: int = 0) -> None:
        self.storage, self.images = NoStorage(), EveryImage()
        self._spare_range = f"{IPv4Address(int(SPARE_RANGE[0]) + 256 * number)}/24"
        self._boot_id = str(uuid.uuid4())
        self._sandboxes: dict[str, Sandbox] = {}
        self._runs: dict[str, _Pretence] = {}
        self._last_address = ""
        self._listener: Listener | None = None

    async def connect(self) -> Machine:
        return Machine(
            {
                "architecture": "amd64",
                "bootID": self._boot_id,
                "containerRuntimeVersion": f"simulated://{__version__}",
                "kernelVersion": "simulated",
                "machineID": self._boot_id.replace("-", ""),
                "operatingSystem": "linux",
                "osImage": "Simulated",
                "systemUUID": self._boot_id,
            },
            CAPACITY,
            capabilities=frozenset(),
        )

    async def watch(self, listener: Listener) -> None:
        self._listener = listener
        for uid in {*self._sandboxes, *(each.uid for each in self._runs.values())}:
            listener.pod_changed(uid)
        await asyncio.Event().wait()

    async def observe(self, uid: str) -> Observed:
        runs = [each.run for each in self._runs.values() if each.uid == uid and each.started]
        return Observed(self._sandboxes.get(uid), runs)

    async def make_sandbox(self, spec: SandboxSpec) -> None:
        address = ""
        if not spec.host_network:
            taken = {each.address for each in self._sandboxes.values()}
            address = next_address(spec.pod_range or self._spare_range, taken, self._last_address)
            self._last_address = address
        self._sandboxes[spec.uid] = Sandbox(_new_id(), True, address, times.now())

    async def create(self, spec: ContainerSpec) -> str:
        run = Run(
            _new_id(),
            spec.name,
            spec.attempt,
            spec.crashes,
            spec.sandbox,
            spec.image,
            spec.image_id,
            times.now(),
        )
        self._runs[run.id] = _Pretence(spec.pod.uid, run, _fate(spec))
        return run.id

    async def start(self, run: str) -> None:
        self._runs[run].started = True
        if fate := self._runs[run].fate:
            asyncio.get_running_loop().call_later(fate[1], self.end, run, fate[0])

    def end(self, run: str, code: int) -> None:
        """The container's program exits."""
        if (pretence := self._runs.get(run)) and not pretence.run.exit:
            end = Exit(code, "Error" if code else "Completed", times.now())
            pretence.run = replace(pretence.run, exit=end)
            pretence.ended.set()
            if self._listener:
                self._listener.pod_changed(pretence.uid)

    async def resize(self, run: str, limits: Limits) -> None:
        """It uses nothing, whatever its limits."""

    async def stop(self, run: str, grace_seconds: int) -> None:
        self.end(run, 0)

    async def remove(self, run: str) -> None:
        if pretence := self._runs.pop(run, None):
            pretence.ended.set()

    async def check(self, check: Check, timeout_seconds: float) -> str | None:
        return None

    async def logs(self, run: str, query: LogQuery) -> AsyncGenerator[bytes]:
        if not (pretence := self._runs.get(run)):
            raise RuntimeFailure(f"no such container: {run}")
        lines = _log(pretence.run, query)
        skipped = 0 if query.tail_lines is None else max(len(lines) - query.tail_lines, 0)
        yield b"".join(lines[skipped:])
        if query.follow:
            await pretence.ended.wait()
            yield b"".join(_log(pretence.run, query)[len(lines) :])

    async def release_pod(self, uid: str) -> None:
        self._sandboxes.pop(uid, None)

    async def remove_pod(self, uid: str) -> None:
        await self.release_pod(uid)
        for run in [run for run, each in self._runs.items() if each.uid == uid]:
            await self.remove(run)


def _new_id() -> str:
    return f"simulated://{uuid.uuid4().hex}"


def _fate(spec: ContainerSpec) -> tuple[int, float] | None:
    if spec.is_init_step:
        return 0, 0
    if EXIT_CODE not in spec.annotations and RUN_SECONDS not in spec.annotations:
        return None
    try:
        code, seconds = spec.annotations.get(EXIT_CODE, 0), spec.annotations.get(RUN_SECONDS, 0)
        if 0 <= int(code) <= 255 and 0 <= float(seconds) < math.inf:
            return int(code), float(seconds)
    except ValueError:
        pass
    raise RuntimeFailure(f"{EXIT_CODE} must be from 0 to 255, and {RUN_SECONDS} a number from 0 up")


def _log(run: Run, query: LogQuery) -> list[bytes]:
    said = [(run.started_at, f"{run.name} is simulated: nothing of {run.image} really runs")]
    if run.exit:
        said.append((run.exit.at, f"{run.name} exited with code {run.exit.code}"))
    return [
        (f"{times.format_micro_time(at)} {text}\n" if query.timestamps else f"{text}\n").encode()
        for at, text in said
        if not query.since or at >= query.since
    ]
