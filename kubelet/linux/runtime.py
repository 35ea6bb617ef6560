"""The runtime of a real node: containers in its own Docker daemon, with our network and folders.

Nothing is known only in memory: containers carry labels, and the rest is in the pod's folder, which
is the last thing to be removed.
"""

import asyncio
import io
import logging
import resource
import tarfile
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from wherry.api.objects import Json, Object
from wherry.failure import Failure

from ..runtime import (
    Check,
    ContainerSpec,
    Limits,
    Listener,
    LogQuery,
    Machine,
    Observed,
    Run,
    RuntimeFailure,
    SandboxSpec,
)
from . import documents, engine, host
from .changes import watch_changes
from .checks import run_check
from .documents import CONTAINER_NAME, PAUSE_NAME, POD_UID, SCHEME, bare, docker_name
from .engine import DEADLINE_SECONDS, Clash, Gone, in_thread, stream
from .frames import LogDecoder
from .images import SANDBOX_IMAGE, DockerImages
from .log_files import LogFiles
from .meter import NodeMeter
from .network import PodNetwork
from .sandboxes import Sandboxes, network_of
from .storage import PodFolders, show_at

log = logging.getLogger(__name__)

PAUSE_PROGRAM = Path("/usr/bin/catatonit")  # Static. With -P it only reaps orphaned processes.
LOG_STORE, SHOWN_LOGS = Path("/var/lib/docker/pod-logs"), Path("/var/log")
MOST_DESCRIPTORS = 2**20
MOST_MESSAGE_BYTES, MOST_LOG_MESSAGE_BYTES, MOST_LOG_MESSAGE_LINES = 4096, 2048, 80


class DockerRuntime:
    simulated = False

    def __init__(self, state: Path, cluster_ranges: Sequence[str]) -> None:
        self.storage = PodFolders(state)
        self.images = DockerImages(state)
        self._log_files = LogFiles(LOG_STORE, SHOWN_LOGS)
        sized_containers = partial(self._containers, sized=True)
        self.meter = NodeMeter(state, self.storage, self._log_files, sized_containers)
        self._state = state
        self._network = PodNetwork(self.storage, cluster_ranges)
        self._sandboxes = Sandboxes(self.storage)
        self._least_oom_score = host.least_oom_score()
        # By pod, then by container and its state: an inspection holds until that state changes.
        self._inspected: dict[str, dict[tuple[str, str], Run]] = {}

    async def connect(self) -> Machine:
        try:
            await self._network.prepare()
        except (OSError, RuntimeFailure) as error:
            raise Failure(
                f"{error}. A node needs iproute2 and the capability NET_ADMIN."
            ) from error
        self._log_files.make_folders()
        show_at(self._log_files.pods, self._log_files.store)
        attempts = 0
        while True:
            try:
                self._api = self.images.api = await engine.connect()
                machine = host.describe(await in_thread(self._api.info), self._state)
                host.ensure_machine_id(machine.info["machineID"])
                return machine
            except RuntimeFailure as error:  # The daemon starts at the same time as we do.
                attempts += 1
                if attempts % 200 == 0:
                    log.warning("still waiting for Docker: %s", error)
                await asyncio.sleep(0.05)

    async def watch(self, listener: Listener) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._log_files.follow_rotation(), name="log-files")
            await watch_changes(self._api, self.storage.uids, listener)

    async def observe(self, uid: str) -> Observed:
        known, found, pause_runs = self._inspected.get(uid, {}), {}, False
        for each in await self._containers(uid):
            key = each["Id"], each["State"]
            if each["Labels"][CONTAINER_NAME] == PAUSE_NAME:
                pause_runs = each["State"] == "running"
                continue
            with suppress(Gone):  # It can vanish between the list and the inspection.
                if run := known.get(key) or await self._inspect(uid, each["Id"]):
                    found[key] = run
        self._inspected[uid] = found
        if not found:
            del self._inspected[uid]
        return Observed(self._sandboxes.find(uid, pause_runs), list(found.values()))

    async def make_sandbox(self, spec: SandboxSpec) -> None:
        address = "" if spec.host_network else self._network.allocate(spec.uid, spec.pod_range)
        sandbox = await self._sandboxes.make(spec.uid)
        if address:
            await self._network.connect(spec.uid, spec.pod_range, network_of(sandbox))
        if spec.shares_processes:
            await self._ensure_sandbox_image()
            config = documents.pause_config(spec, sandbox, SANDBOX_IMAGE, self._least_oom_score)
            await self.start(await self._create(config, docker_name(spec, PAUSE_NAME)))
        self._sandboxes.complete(spec.uid, sandbox, address, paused=spec.shares_processes)

    async def create(self, spec: ContainerSpec) -> str:
        message_file = self.storage.new_message_file(spec.pod.uid, spec.name, spec.attempt)
        descriptors = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], MOST_DESCRIPTORS)
        config = documents.container_config(
            spec, str(message_file), self._seccomp_profile(spec), self._least_oom_score, descriptors
        )
        return await self._create(config, docker_name(spec.pod, spec.name, spec.attempt))

    async def start(self, run: str) -> None:
        await in_thread(lambda: self._api.start(bare(run)))

    async def resize(self, run: str, limits: Limits) -> None:
        path, wanted = f"/containers/{bare(run)}/update", documents.resources(limits)
        await in_thread(lambda: engine.post(self._api, path, wanted))

    async def stop(self, run: str, grace_seconds: int) -> None:
        with suppress(Gone):
            limit = grace_seconds + DEADLINE_SECONDS
            await in_thread(lambda: self._api.stop(bare(run), timeout=grace_seconds), limit)

    async def remove(self, run: str) -> None:
        with suppress(Gone):
            await in_thread(lambda: self._api.remove_container(bare(run), v=True, force=True))
        self._log_files.withdraw(bare(run))

    async def check(self, check: Check, timeout_seconds: float) -> str | None:
        return await run_check(self._api, check, timeout_seconds)

    async def logs(self, run: str, query: LogQuery) -> AsyncGenerator[bytes]:
        details = await in_thread(lambda: self._api.inspect_container(bare(run)))
        decoder = LogDecoder(details["Config"]["Tty"], query.timestamps)
        options = {
            "stdout": 1,
            "stderr": 1,
            "follow": int(query.follow),
            "timestamps": int(query.timestamps),
            "tail": "all" if query.tail_lines is None else query.tail_lines,
            "since": f"{max(query.since.timestamp(), 0):.6f}" if query.since else 0,
        }
        path = f"/containers/{bare(run)}/logs"
        async with aclosing(stream(lambda: engine.get_bytes(self._api, path, options))) as batches:
            async for batch in batches:
                yield decoder.feed(b"".join(batch))

    async def release_pod(self, uid: str) -> None:
        for each in await self._containers(uid):
            if each["Labels"][CONTAINER_NAME] == PAUSE_NAME:
                await self.remove(each["Id"])
        await self._network.release(uid)
        await self._sandboxes.remove(uid)
        for part in "subpaths", "volumes":
            await in_thread(partial(self.storage.remove, uid, part))

    async def remove_pod(self, uid: str) -> None:
        await asyncio.gather(*(self.remove(each["Id"]) for each in await self._containers(uid)))
        await self._network.release(uid)
        await in_thread(lambda: self._log_files.withdraw_pod(uid))
        await in_thread(lambda: self.storage.remove(uid))
        self._inspected.pop(uid, None)

    async def _containers(self, uid: str, sized: bool = False) -> Sequence[Object]:
        chosen = {"label": f"{POD_UID}={uid}"}
        listing = partial(self._api.containers, all=True, size=sized, filters=chosen)
        return list(await in_thread(listing))

    async def _create(self, config: Json, name: str) -> str:
        post: Callable[[Json, str], Object] = self._api.create_container_from_config

        def create() -> str:
            return f"{SCHEME}{post(config, name)['Id']}"

        try:
            return await in_thread(create)
        except Clash:  # An attempt that was cut short, or a dead pause container.
            await self.remove(name)
            return await in_thread(create)

    async def _inspect(self, uid: str, container: str) -> Run | None:
        details = await in_thread(lambda: self._api.inspect_container(container))
        labels = details["Config"]["Labels"]
        self._log_files.publish(details)
        run = documents.run_from(details)
        if not run or not run.exit or run.exit.message:
            return run
        from_logs = bool(run.exit.code and labels.get(documents.MESSAGE_FROM_LOGS))
        message = await self._last_words(uid, run, from_logs)
        return replace(run, exit=replace(run.exit, message=message.decode(errors="replace")))

    async def _last_words(self, uid: str, run: Run, from_logs: bool) -> bytes:
        message = b""
        path = self.storage.message_file(uid, run.name, run.attempt)
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - MOST_MESSAGE_BYTES, 0))
            message = file.read(MOST_MESSAGE_BYTES)
        if from_logs and not message:
            with suppress(RuntimeFailure):
                async for piece in self.logs(run.id, LogQuery(tail_lines=MOST_LOG_MESSAGE_LINES)):
                    message = (message + piece)[-MOST_LOG_MESSAGE_BYTES:]
        return message

    def _seccomp_profile(self, spec: ContainerSpec) -> str:
        if spec.security.seccomp != "Localhost":
            return ""
        folder = (self._state / "seccomp").resolve()
        path = (folder / spec.security.seccomp_profile).resolve()
        if not path.is_relative_to(folder) or not path.is_file() or not (text := path.read_text()):
            raise RuntimeFailure(
                f"no seccomp profile {spec.security.seccomp_profile!r} in {folder}"
            )
        return text

    async def _ensure_sandbox_image(self) -> None:
        """Made here from one program, so that no registry is needed."""
        if await self.images.find(SANDBOX_IMAGE):
            return
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            tar.add(PAUSE_PROGRAM, "pause")
        name, tag = SANDBOX_IMAGE.split(":")
        await in_thread(lambda: self._api.import_image_from_data(archive.getvalue(), name, tag))
