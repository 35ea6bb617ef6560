"""Watching over one running container: its postStart hook, then its probes.

Unlike Kubernetes, a container that has yet to pass its startup or readiness probe is also tried
early, at growing intervals. Only a success counts then, so no threshold is reached sooner.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from wherry.api import times
from wherry.api.objects import Object
from wherry.api.types import Container, ContainerStatus, Pod, Probe

from .context import NodeContext, field_path
from .environment import ConfigError, expand
from .facts import Health
from .runtime import Check, Exec, GrpcHealth, HttpGet, Run, RuntimeFailure, TcpConnect

FIRST_EARLY_TRY_SECONDS = 0.05
POST_START_SECONDS = 24 * 3600  # Kubernetes sets no limit, and every call here has one.


@dataclass(frozen=True)
class Streak:
    """Equal results in a row."""

    passed: bool = False
    length: int = 0

    def after(self, passed: bool) -> "Streak":
        return Streak(passed, self.length + 1 if passed == self.passed else 1)

    def is_decisive(self, probe: Probe) -> bool:
        needed = (
            probe.get("successThreshold", 1) if self.passed else probe.get("failureThreshold", 3)
        )
        return self.length >= needed


def first_health(container: Container, run: Run, reported: ContainerStatus | None) -> Health:
    """A container that was reported running keeps that state across the kubelet's restart."""
    if (
        reported
        and reported.get("containerID") == run.id
        and "running" in reported.get("state", {})
    ):
        return Health(True, reported.get("started", False), reported.get("ready", False))
    return Health() if "postStart" in container.get("lifecycle", {}) else _hooked(container)


def _hooked(container: Container) -> Health:
    started = "startupProbe" not in container
    return Health(True, started, started and "readinessProbe" not in container)


def check_for(handler: Object, container: Container, run: str, address: str) -> Check:
    """What a probe or a hook asks for, with its names resolved."""
    if "exec" in handler:
        env = {each["name"]: each["value"] for each in container.get("env", ()) if "value" in each}
        return Exec(run, [expand(word, env) for word in handler["exec"].get("command", ())])
    if grpc := handler.get("grpc"):
        return GrpcHealth(address, grpc["port"], grpc.get("service") or "")
    target = handler.get("httpGet") or handler["tcpSocket"]
    host, port = target.get("host") or address, target["port"]
    if isinstance(port, str):
        named = {each.get("name"): each["containerPort"] for each in container.get("ports", ())}
        if port not in named and not port.isdecimal():
            raise ConfigError(f"port {port} not found")
        port = named.get(port) or int(port)
    if "httpGet" not in handler:
        return TcpConnect(host, port)
    scheme, path = target.get("scheme", "HTTP").lower(), target.get("path", "").removeprefix("/")
    headers = [(each["name"], each["value"]) for each in target.get("httpHeaders", ())]
    return HttpGet(f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/{path}", headers)


def pauses(probe: Probe, age_seconds: float, eager: bool) -> Iterator[tuple[float, bool]]:
    """For each try, the seconds to wait before it, and whether a failure counts."""
    period, delay = (
        probe.get("periodSeconds", 10),
        probe.get("initialDelaySeconds", 0) - age_seconds,
    )
    if delay > 0:
        yield delay, True
    elif eager:
        waited, pause = 0.0, 0.0
        while waited + pause < period:
            yield pause, False
            waited, pause = waited + pause, pause * 2 or FIRST_EARLY_TRY_SECONDS
        yield period - waited, True
    while True:
        yield period, True


class Prober:
    def __init__(
        self, context: NodeContext, pod: Pod, container: Container, run: Run, address: str
    ) -> None:
        self._context, self._pod, self._container = context, pod, container
        self._run, self._address = run, address

    async def watch(self, health: Health, report: Callable[[Health], None]) -> None:
        """Until the container is found unfit, or there is nothing more to learn about it."""
        container = self._container

        def update(**changes: Any) -> None:
            nonlocal health
            if (new := replace(health, **changes)) != health:
                report(health := new)

        def fail(kind: str, probe: Probe) -> None:
            why = f"Container {container['name']} failed {kind} probe"
            if self._pod["spec"].get("restartPolicy") != "Never":
                why += ", will be restarted"
            update(failure=why, grace_seconds=probe.get("terminationGracePeriodSeconds"))

        async def follow_liveness(probe: Probe) -> None:
            async for passed in self._verdicts("Liveness", probe, eager=False):
                if not passed:
                    return fail("liveness", probe)
            return None

        if not health.hooked:
            if not await self.hook("postStart", POST_START_SECONDS):
                return update(failure="FailedPostStartHook")
            report(health := _hooked(container))
        startup = None if health.started else container.get("startupProbe")
        if startup and not await anext(self._verdicts("Startup", startup, eager=True)):
            return fail("startup", startup)
        update(started=True, ready=health.ready or "readinessProbe" not in container)
        async with asyncio.TaskGroup() as tasks:
            if liveness := container.get("livenessProbe"):
                tasks.create_task(follow_liveness(liveness))
            if readiness := container.get("readinessProbe"):
                async for passed in self._verdicts("Readiness", readiness, eager=not health.ready):
                    update(ready=passed)
        return None

    async def hook(self, name: str, timeout_seconds: float) -> bool:
        """Run the container's `postStart` or `preStop`. A failure is recorded as an Event."""
        hooks: Object = self._container.get("lifecycle", {})
        if "sleep" in hooks[name]:
            await asyncio.sleep(min(hooks[name]["sleep"].get("seconds", 0), timeout_seconds))
        elif (problem := await self._try(hooks[name], timeout_seconds)) is not None:
            title = f"{name[0].upper()}{name[1:]}Hook"
            self._warn(f"Failed{title}", f"{title} failed: {problem}")
            return False
        return True

    async def _verdicts(self, kind: str, probe: Probe, eager: bool) -> AsyncIterator[bool]:
        streak, passed_once, skipped = Streak(), False, 0.0
        age = (times.now() - self._run.started_at).total_seconds()
        eager = eager and probe.get("successThreshold", 1) == 1
        for pause, counts in pauses(probe, age, eager):
            if passed_once and not counts:
                skipped += pause
                continue
            await asyncio.sleep(pause + skipped)
            skipped = 0
            try:
                problem = await self._try(probe, probe.get("timeoutSeconds", 1), strict=True)
            except RuntimeFailure as error:  # No fault of the container's.
                if counts:
                    self._warn("Unhealthy", f"{kind} probe errored: {error}")
                continue
            if problem is not None and not counts:
                continue
            if problem is not None:
                self._warn("Unhealthy", f"{kind} probe failed: {problem}")
            streak, passed_once = streak.after(problem is None), passed_once or problem is None
            if streak.is_decisive(probe):
                yield streak.passed
                if self._context.runtime.simulated:
                    return  # The answer would never change.

    async def _try(self, handler: Object, seconds: float, strict: bool = False) -> str | None:
        try:
            check = check_for(handler, self._container, self._run.id, self._address)
            return await self._context.runtime.check(check, seconds)
        except Exception as error:  # Whatever it is, it must not end the pod's worker.
            if strict:
                raise RuntimeFailure(error) from error
            return str(error)

    def _warn(self, reason: str, message: str) -> None:
        path = field_path(self._pod, self._container)
        self._context.events.warning(self._pod, reason, message, path)
