"""Carrying out a pod's plan. Each action is a job in the background, so none holds up another."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from wherry.api import times
from wherry.api.objects import Object
from wherry.api.types import Pod
from wherry.rules.resources import allocatable

from . import confinement
from .context import NodeContext, field_path
from .environment import ConfigError
from .facts import SANDBOX, VOLUMES, Facts, containers_by_name, resize_subject
from .images import ImageError, ImageSupply
from .jobs import Jobs, Thwarted
from .launch import Launcher, sandbox_spec
from .plan import Action, MakeSandbox, MountVolumes, Prune, Resize, Start, Stop, Wait, long_name
from .probes import Prober
from .runtime import Run, RuntimeFailure
from .sources import OnChange
from .volumes import PodVolumes

RESIZE_ERROR = "Error"
LEAST_GRACE_SECONDS = 2  # Even a container whose preStop hook used up its time gets this much.


class Actions:
    def __init__(self, context: NodeContext, jobs: Jobs, on_source_change: OnChange) -> None:
        self.volumes = PodVolumes(context, on_source_change)
        self.mounted = False
        self.sizes: dict[tuple[str, int], Object] = {}  # What each run was last given.
        self._context, self._jobs = context, jobs
        self._launcher = Launcher(context, self.volumes, on_source_change)
        self._images = ImageSupply(context, on_source_change)
        self._preparing: set[str] = set()  # Starts that have yet to touch the runtime.
        self._stop_by: dict[str, datetime] = {}
        self._hooked: set[str] = set()  # Runs whose preStop hook has finished.
        self._waits: dict[str, Wait] = {}

    def perform(self, action: Action, pod: Pod, facts: Facts) -> None:
        match action:
            case MountVolumes():
                self._jobs.ensure(VOLUMES, partial(self._mount, pod))
            case MakeSandbox():
                self._jobs.ensure(SANDBOX, partial(self._make_sandbox, pod, facts))
            case Start(name):
                self._jobs.ensure(name, partial(self._start, action, pod, facts))
            case Stop(run, by):
                subject = f"stop/{run.id}"
                if by < self._stop_by.setdefault(run.id, by):  # A second, more urgent delete.
                    self._stop_by[run.id] = by
                    self._jobs.cancel(subject)
                self._jobs.ensure(subject, partial(self._stop, action, pod, facts))
            case Resize(run):
                self._jobs.ensure(resize_subject(run.name), partial(self._resize, run, pod))
            case Prune(run):
                self.sizes.pop((run.name, run.attempt), None)
                self._stop_by.pop(run.id, None)
                self._hooked.discard(run.id)
                self._jobs.ensure(f"prune/{run.id}", partial(self._context.runtime.remove, run.id))
            case Wait():
                self._announce(action, pod)

    def abandon_starts(self) -> None:
        """The pod is ending. A start that has reached the runtime is left to finish."""
        for subject in VOLUMES, *self._preparing:
            self._jobs.cancel(subject)

    def prober(self, pod: Pod, facts: Facts, name: str) -> Prober:
        address = (facts.sandbox and facts.sandbox.address) or self._context.settings.address
        container = containers_by_name(pod)[name]
        return Prober(self._context, pod, container, facts.runs[name][0], address)

    async def _mount(self, pod: Pod) -> None:
        try:
            await self.volumes.prepare(pod)
        except ConfigError as error:
            self._context.events.warning(pod, "FailedMount", str(error))
            raise Thwarted("FailedMount", error) from error
        if not self.mounted:
            await self._launcher.read_ahead(pod)
            await self._images.pull_secrets(pod)  # A missing one is named even with no pull.
        self.mounted = True

    async def _make_sandbox(self, pod: Pod, facts: Facts) -> None:
        events = self._context.events
        if facts.sandbox and facts.runs:
            why = "Pod sandbox changed, it will be killed and re-created."
            events.normal(pod, "SandboxChanged", why)
        try:
            await self._context.runtime.make_sandbox(sandbox_spec(self._context, pod))
        except (OSError, RuntimeFailure) as error:
            events.warning(pod, "FailedCreatePodSandBox", f"Failed to create pod sandbox: {error}")
            raise Thwarted("CreatePodSandboxError", error) from error

    async def _start(self, start: Start, pod: Pod, facts: Facts) -> None:
        assert facts.sandbox, "a start is planned only into a sandbox"
        container = containers_by_name(pod)[start.name]
        with self._reasons(pod, field_path(pod, container)):
            self._preparing.add(start.name)
            try:
                image = await self._images.ensure(pod, container)
                around = await self._launcher.surroundings(pod, container, facts.sandbox)
            finally:
                self._preparing.discard(start.name)
            if self._context.may_start:  # A pull can outlast the node's right to start pods.
                spec = self._launcher.container_spec(start, container, image, facts, around)
                self.sizes[start.name, start.attempt] = container.get("resources", {})
                await self._launcher.launch(pod, container, spec)

    async def _resize(self, run: Run, pod: Pod) -> None:
        runtime, container = self._context.runtime, containers_by_name(pod)[run.name]
        limits = confinement.limits(pod, container, allocatable(self._context.node)["memory"])
        used = runtime.meter.memory_of(run.id) if runtime.meter else 0
        try:
            if 0 < limits.memory_bytes <= used:  # The kernel would make room by killing it.
                raise RuntimeFailure(
                    f'attempting to set container "{run.name}" memory limit '
                    f"({limits.memory_bytes}) below current usage ({used})"
                )
            await runtime.resize(run.id, limits)
        except RuntimeFailure as error:
            self._context.events.warning(pod, "ResizeError", str(error))
            raise Thwarted(RESIZE_ERROR, error) from error
        self.sizes[run.name, run.attempt] = container.get("resources", {})

    @contextmanager
    def _reasons(self, pod: Pod, path: str) -> Iterator[None]:
        """Give each way in which a start fails its reason and its Event."""
        try:
            yield
        except ImageError as error:
            self._context.events.warning(pod, "Failed", f"Error: {error.reason}", path)
            raise Thwarted(error.reason, error) from error
        except (ConfigError, OSError, RuntimeFailure) as error:
            self._context.events.warning(pod, "Failed", f"Error: {error}", path)
            step = "Config" if isinstance(error, ConfigError) else ""
            raise Thwarted(f"CreateContainer{step}Error", error) from error

    async def _stop(self, stop: Stop, pod: Pod, facts: Facts) -> None:
        run = stop.run

        def seconds_left() -> float:
            return (self._stop_by.get(run.id, stop.by) - times.now()).total_seconds()

        if (container := containers_by_name(pod).get(run.name)) and run.id not in self._hooked:
            self._context.events.normal(pod, "Killing", stop.why, field_path(pod, container))
            if "preStop" in container.get("lifecycle", {}) and seconds_left() > 0:
                await self.prober(pod, facts, run.name).hook("preStop", seconds_left())
            self._hooked.add(run.id)
        await self._context.runtime.stop(
            run.id, max(math.ceil(seconds_left()), LEAST_GRACE_SECONDS)
        )

    def _announce(self, wait: Wait, pod: Pod) -> None:
        """Once for each back-off."""
        container = containers_by_name(pod).get(wait.subject)
        if not container or self._waits.get(wait.subject) == wait:
            return
        self._waits[wait.subject] = wait
        events, path = self._context.events, field_path(pod, container)
        if wait.reason == "CrashLoopBackOff":
            what = f"Back-off restarting failed container {wait.subject} in pod {long_name(pod)}"
            events.warning(pod, "BackOff", what, path)
        elif wait.reason == "ImagePullBackOff":
            events.normal(pod, "BackOff", f'Back-off pulling image "{container["image"]}"', path)
            events.warning(pod, "Failed", "Error: ImagePullBackOff", path)
