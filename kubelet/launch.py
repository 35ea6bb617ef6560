"""Starting a pod's sandbox and its containers: gathers what a spec needs, and asks the runtime."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from wherry.api.objects import annotations_of, dig, name_of, namespace_of, uid_of
from wherry.api.types import Container, Pod
from wherry.rules.resources import allocatable

from . import confinement, identity
from .context import NodeContext, field_path
from .environment import ConfigError, Surroundings, expand, references, variables
from .facts import Facts, containers_by_name, is_init_step
from .plan import Start
from .runtime import ContainerSpec, Image, Mount, RuntimeFailure, Sandbox, SandboxSpec
from .service_links import ServiceLinks
from .sources import OnChange
from .volumes import PodVolumes


def sandbox_spec(context: NodeContext, pod: Pod) -> SandboxSpec:
    spec = pod["spec"]
    sysctls = spec.get("securityContext", {}).get("sysctls", ())
    return SandboxSpec(
        uid=uid_of(pod),
        namespace=namespace_of(pod),
        pod=name_of(pod),
        hostname=identity.hostname(pod, context.settings.name),
        pod_range=dig(context.node, "spec.podCIDR", ""),
        host_network=spec.get("hostNetwork", False),
        host_ipc=spec.get("hostIPC", False),
        host_pid=spec.get("hostPID", False),
        shares_processes=spec.get("shareProcessNamespace", False),
        sysctls={each["name"].replace("/", "."): each["value"] for each in sysctls},
    )


class Launcher:
    def __init__(self, context: NodeContext, volumes: PodVolumes, on_change: OnChange) -> None:
        self._context, self._volumes, self._on_change = context, volumes, on_change
        self._links = ServiceLinks(context)

    async def read_ahead(self, pod: Pod) -> None:
        """What starts will ask the API server for, so that none waits for it, even after adoption.

        A failure is left for the start that it concerns to report.
        """
        if self._context.runtime.simulated:
            return
        wanted = {ref for each in containers_by_name(pod).values() for ref in references(each)}
        with suppress(ConfigError):
            await self._links.read_ahead(pod)
            await self._context.sources.read(namespace_of(pod), wanted, self._on_change)

    async def surroundings(self, pod: Pod, container: Container, sandbox: Sandbox) -> Surroundings:
        context, node_address = self._context, self._context.settings.address
        pod_address = sandbox.address or node_address
        around = Surroundings(pod, node_address, pod_address, allocatable(context.node))
        if context.runtime.simulated:  # It has no use for variables, nor rights to their sources.
            return around
        wanted = references(container)
        objects = await context.sources.read(namespace_of(pod), wanted, self._on_change)
        return replace(around, objects=objects, service_links=await self._links.variables(pod))

    async def launch(self, pod: Pod, container: Container, spec: ContainerSpec) -> None:
        context, name, path = self._context, container["name"], field_path(pod, container)
        if less := confinement.withheld(container, context.machine.capabilities):
            context.events.warning(pod, "CapabilitiesWithheld", f"Container {name} {less}", path)
        run = await context.runtime.create(spec)
        context.events.normal(pod, "Created", f"Created container: {name}", path)
        try:
            await context.runtime.start(run)
        except RuntimeFailure as error:
            if all(each.id != run for each in (await context.runtime.observe(spec.pod.uid)).runs):
                raise
            # It counts as a run that failed, so the restart policy decides what follows.
            context.events.warning(pod, "Failed", f"Error: {error}", path)
        else:
            context.events.normal(pod, "Started", f"Started container {name}", path)

    def container_spec(
        self, start: Start, container: Container, image: Image, facts: Facts, around: Surroundings
    ) -> ContainerSpec:
        """Raises ConfigError."""
        pod, context = around.pod, self._context
        sandbox = facts.sandbox.id if facts.sandbox else ""
        env = {} if context.runtime.simulated else variables(container, around)
        security = confinement.security(pod, container, image, context.machine.capabilities)
        mounts = self._volumes.mounts(pod, container, env)
        return ContainerSpec(
            pod=sandbox_spec(context, pod),
            sandbox=sandbox,
            name=start.name,
            attempt=start.attempt,
            crashes=start.crashes,
            image=container["image"],
            image_id=image.id,
            command=_expanded(container.get("command", ()), env),
            args=_expanded(container.get("args", ()), env),
            env=env,
            working_dir=container.get("workingDir", ""),
            mounts=[*mounts, *self._etc_mounts(around, mounts, security.read_only_root)],
            security=security,
            limits=confinement.limits(pod, container, around.allocatable.get("memory", 0)),
            processes_of=_processes_of(pod, container, facts, sandbox),
            stdin=container.get("stdin", False),
            stdin_once=container.get("stdinOnce", False),
            tty=container.get("tty", False),
            message_path=container.get("terminationMessagePath", ""),
            message_from_logs=container.get("terminationMessagePolicy") == "FallbackToLogsOnError",
            is_init_step=is_init_step(pod, container),
            annotations=annotations_of(pod),
        )

    def _etc_mounts(
        self, around: Surroundings, own: Sequence[Mount], read_only: bool
    ) -> Iterator[Mount]:
        pod, context, node = around.pod, self._context, self._context.settings.name
        dns = context.settings.cluster_dns
        for name, text in (
            ("hosts", identity.hosts(pod, around.pod_address, node)),
            ("hostname", identity.hostname(pod, node) + "\n"),
            ("resolv.conf", identity.resolv_conf(pod, dns, context.machine.resolv_conf)),
        ):
            if all(mount.target != f"/etc/{name}" for mount in own):
                source = context.runtime.storage.etc_file(uid_of(pod), name, text)
                yield Mount(source, f"/etc/{name}", read_only)


def _expanded(words: Sequence[str], env: Mapping[str, str]) -> list[str]:
    return [expand(word, env) for word in words]


def _processes_of(pod: Pod, container: Container, facts: Facts, sandbox: str) -> str:
    if pod["spec"].get("shareProcessNamespace"):
        return sandbox
    target = dig(container, "targetContainerName")
    return next((run.id for run in facts.running() if run.name == target), "")
