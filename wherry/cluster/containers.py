"""A cluster's containers on the host's Docker.

Every step looks at what exists and makes only what is missing, so any of them can be interrupted
and run again. Only what carries this cluster's label is ever stopped or deleted.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import TypeVar

from docker import DockerClient
from docker.errors import DockerException, NotFound
from docker.types import IPAMConfig, IPAMPool

from wherry.api.objects import Json
from wherry.failure import Failure

from . import direct_files, layout, way_out
from .archives import archive
from .definition import components, container_name
from .engine import PARALLEL_CALLS, engine_errors
from .home import Home, write_private
from .layout import (
    BALANCER_LABEL,
    CLUSTER_LABEL,
    COMPONENT_LABEL,
    LAYOUT_LABEL,
    Container,
    full_name,
)
from .runner import LOG_LINES, State
from .settings import GATEWAY, Settings

T = TypeVar("T")

# Adding the table first makes sure that there is one to delete.
HEAL = "add table ip partition; delete table ip partition"
# Before and after every rule of a proxy's, on each link to the other containers.
PARTITION = f"""{HEAL}
table ip partition {{
  chain in {{ type filter hook prerouting priority -400; iifname "eth*" drop; }}
  chain out {{ type filter hook postrouting priority 400; oifname "eth*" drop; }}
}}
"""
COMPOSE_LABEL = "com.docker.compose.config-hash"
# `cloud` stops before the nodes, so that it fences none. What others need stops after them.
STOP_RANKS = {"cloud": 0, "apiserver": 2, "etcd": 3}


@dataclass(frozen=True)
class DockerRunner:
    home: Home
    settings: Settings
    client: DockerClient

    def start(self, components: Sequence[str]) -> None:
        with engine_errors("make the cluster's networks"):
            self.make_networks()
            existing = self.existing()
        in_parallel(lambda each: self._start(each, existing.get(each)), components)

    def kill(self, component: str) -> None:
        name = container_name(self.settings, component)
        with engine_errors(f"kill {name}"):
            if self.existing().get(component, {}).get("State") in ("running", "paused"):
                self.client.api.kill(name)

    def stop(self) -> None:
        with engine_errors("stop the cluster"):
            existing = self.existing()
            for rank in range(max(STOP_RANKS.values()) + 1):
                due = [each for each in existing if self._stop_rank(each) == rank]
                in_parallel(self.stop_one, due)
            self._remove_balancers()

    def stop_one(self, component: str) -> None:
        with engine_errors(f"stop {component}"):
            if found := self.existing().get(component):
                self.client.api.stop(found["Id"], layout.STOP_SECONDS)

    def pause(self, component: str) -> None:
        if self._state_of_living(component) != "paused":
            with engine_errors(f"pause {component}"):
                self.client.api.pause(container_name(self.settings, component))

    def partition(self, component: str) -> None:
        """A firewall inside it. It keeps running and keeps its address. `start` ends that."""
        if self._state_of_living(component) == "paused":
            raise Failure(f"{component} is paused, and must be healed first")
        write_private(self.home.fault_mark(component), self._this_run(component))
        with engine_errors(f"cut {component} off"):
            self._nft(component, PARTITION)

    def state(self, component: str) -> State:
        with engine_errors(f"look for {component}"):
            found = self.existing().get(component, {}).get("State")
        if found == "running":
            mark = self.home.fault_mark(component)  # A restart by any hand ends a partition.
            is_cut_off = mark.exists() and mark.read_bytes() == self._this_run(component)
            return "partitioned" if is_cut_off else "running"
        return "paused" if found == "paused" else "stopped"

    def run_beside(self, component: str, module: str, words: Sequence[str]) -> str:
        program = [layout.PLACES.python, "-m", module, f"--credentials={layout.PLACES.credentials}"]
        with engine_errors(f"run {module} in {component}"):
            return self.execute(component, [*program, *words], self._container(component).user)

    def started_at(self, component: str) -> datetime | None:
        name = container_name(self.settings, component)
        with engine_errors(f"inspect {name}"), suppress(NotFound):
            found = self.client.api.inspect_container(name)
            ours = (found["Config"]["Labels"] or {}).get(CLUSTER_LABEL) == self.settings.name
            if ours and found["State"]["Status"] == "running":
                return datetime.fromisoformat(found["State"]["StartedAt"])
        return None

    def log(self, component: str, lines: int | None = LOG_LINES) -> str:
        name = container_name(self.settings, component)
        with engine_errors(f"read the log of {name}"), suppress(NotFound):
            found = self.client.api.logs(name, tail="all" if lines is None else lines)
            return found.decode(errors="replace")
        return ""

    def existing(self) -> dict[str, Json]:
        """Docker's summary of each component's container, running or not."""
        found = self.client.api.containers(all=True, filters=self._ours())
        parts = (each for each in found if BALANCER_LABEL not in each["Labels"])
        return {each["Labels"].get(COMPONENT_LABEL, each["Id"]): each for each in parts}

    def has_data(self) -> bool:
        return bool(self.client.api.volumes(self._ours())["Volumes"])

    def belongs_to_compose(self) -> bool:
        return any(COMPOSE_LABEL in each["Labels"] for each in self.existing().values())

    def outdated(self) -> list[str]:
        """Components whose containers were made from other code or settings, or are not wanted."""
        wanted = {each: _hash(self._container(each)) for each in components(self.settings)}
        made = {name: each["Labels"].get(LAYOUT_LABEL) for name, each in self.existing().items()}
        return [name for name in made if name not in wanted or made[name] != wanted[name]]

    def remove(self, components: Iterable[str]) -> None:
        """Their containers, at once, and not their data."""
        with engine_errors("remove containers"):
            existing = self.existing()
            in_parallel(
                lambda each: self.client.api.remove_container(
                    existing[each]["Id"], v=True, force=True
                ),
                existing.keys() & set(components),
            )

    def remove_data(self, component: str) -> None:
        with engine_errors(f"remove the volumes of {component}"):
            for volume in self._container(component).volumes:
                with suppress(NotFound):
                    self.client.api.remove_volume(full_name(self.settings, volume))

    def destroy(self) -> None:
        """By label alone, so it works even when the cluster's settings are lost."""
        api = self.client.api
        with engine_errors("delete the cluster"):
            self.remove(["cloud"])
            self.remove(self.existing())
            self._remove_balancers()
            volumes = api.volumes(self._ours())["Volumes"] or ()
            in_parallel(lambda each: api.remove_volume(each["Name"]), volumes)
            for network in api.networks(filters=self._ours()):
                api.remove_network(network["Id"])

    def make_networks(self) -> None:
        existing = {each["Name"] for each in self.client.api.networks(filters=self._ours())}
        for short_name, network in layout.networks(self.settings).items():
            if (name := full_name(self.settings, short_name)) not in existing:
                pool = IPAMPool(network.subnet, network.dynamic_range, f"{network.prefix}.1")
                self.client.api.create_network(
                    name,
                    options=dict(network.options),
                    ipam=IPAMConfig(pool_configs=[pool]),
                    internal=network.internal,
                    labels=self._labels(),
                    check_duplicate=True,
                )

    def update_tokens(self) -> None:
        """By a rename, so that no request meets half a list. A stopped server gets it at start."""
        tokens = (self.home.credentials("apiserver") / "tokens.csv").read_bytes()
        for server in self.settings.replicas("apiserver"):
            with engine_errors(f"give {server} its tokens"):
                if self.started_at(server):
                    self._deliver(server, {"tokens.new": tokens})
                    self.execute(server, ["mv", "tokens.new", "tokens.csv"])
                elif self.state(server) == "paused":  # It reads nothing while we write.
                    self._deliver(server, {"tokens.csv": tokens})

    def execute(self, component: str, words: list[str], user: int = 0) -> str:
        """In its folder of credentials. Returns the output."""
        api, name = self.client.api, container_name(self.settings, component)
        job = api.exec_create(name, words, user=str(user), workdir=layout.PLACES.credentials)["Id"]
        # As a stream, since the SDK joins the pieces of a long output in quadratic time.
        with closing(api.exec_start(job, stream=True, demux=True)) as stream:
            pieces = list(stream)
        output, errors = (
            b"".join(each[n] or b"" for each in pieces).decode(errors="replace") for n in (0, 1)
        )
        if api.exec_inspect(job)["ExitCode"]:
            raise DockerException((output + errors).strip())
        return output

    def _nft(self, component: str, rules: str) -> None:
        """Only a node may change its own firewall. For the others a guest does it."""
        if component in self.settings.nodes:
            self.execute(component, ["nft", rules])
            return
        self.client.containers.run(
            self.settings.image,
            ["nft", rules],
            network_mode=f"container:{container_name(self.settings, component)}",
            cap_add=["NET_ADMIN"],
            labels=self._labels(),
            remove=True,
        )

    def _this_run(self, component: str) -> bytes:
        return str(self.started_at(component)).encode()

    def _state_of_living(self, component: str) -> State:
        if (state := self.state(component)) == "stopped":
            raise Failure(f"{component} is not running")
        return state

    def _stop_rank(self, component: str) -> int:
        if self.settings.ha and component == GATEWAY:
            return STOP_RANKS["apiserver"]
        return STOP_RANKS.get(self.settings.role(component), 1)

    def _remove_balancers(self) -> None:
        """Those that `cloud` has left, if it was killed. It makes them again when it starts."""
        theirs = {"label": [self._ours()["label"], BALANCER_LABEL]}
        found = self.client.api.containers(all=True, filters=theirs)
        in_parallel(lambda each: self.client.api.remove_container(each["Id"], force=True), found)

    def _deliver(self, component: str, files: dict[str, bytes]) -> None:
        """Into its volume. Unlike a mount from the host, this also suits a remote engine."""
        wanted = self._container(component)
        packed = archive(files, 0o600, time.time(), wanted.user)
        self.client.api.put_archive(wanted.name, layout.PLACES.credentials, packed)

    def _start(self, component: str, found: Json | None) -> None:
        wanted, mark = self._container(component), self.home.fault_mark(component)
        with engine_errors(f"start {wanted.name}"):
            if found and found["State"] == "paused":
                self.client.api.unpause(wanted.name)
            if found and found["State"] in ("running", "paused"):
                if component in self.settings.nodes or mark.exists():
                    self._nft(component, HEAL)
                mark.unlink(missing_ok=True)
                return
            mark.unlink(missing_ok=True)
            if found and found["State"] == "created":  # We may have been stopped half way.
                self.client.api.remove_container(wanted.name, v=True)
            if not found or found["State"] == "created":
                self._create(component, wanted)
            folder = self.home.credentials(self.settings.role(component))
            files = {each.name: each.read_bytes() for each in folder.glob("[!.]*")}
            if component in self.settings.nodes:
                files |= way_out.node_files(self.settings, os.environ)
            self._deliver(component, files)
            self.client.api.start(wanted.name)

    def _create(self, component: str, wanted: Container) -> None:
        api = self.client.api
        for volume in wanted.volumes:
            api.create_volume(full_name(self.settings, volume), labels=self._labels())
        first, *others = [(full_name(self.settings, n), at) for n, at in wanted.networks.items()]
        labels = {**self._labels(), COMPONENT_LABEL: component, LAYOUT_LABEL: _hash(wanted)}
        direct = direct_files.mounts(self.client.images.get(wanted.image).attrs)
        wanted = replace(wanted, mounts=[*direct, *wanted.mounts])
        api.create_container_from_config(  # type: ignore[no-untyped-call]
            _configuration(self.settings, wanted, labels, *first), wanted.name
        )
        for network, address in others:  # Before API 1.44 a container is made with only one.
            api.connect_container_to_network(wanted.name, network, ipv4_address=address)

    def _container(self, component: str) -> Container:
        audit_folder = str(self.home.audit_log.parent)
        return layout.container(self.settings, component, audit_folder, os.getuid())

    def _labels(self) -> dict[str, str]:
        return layout.labels(self.settings)

    def _ours(self) -> Json:
        return {"label": f"{CLUSTER_LABEL}={self.settings.name}"}


def in_parallel(act: Callable[[T], object], things: Iterable[T]) -> None:
    """All of them are tried, and then the first failure is raised."""
    with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
        attempts = [pool.submit(act, each) for each in things]
    for attempt in attempts:
        attempt.result()


def _configuration(
    settings: Settings, wanted: Container, labels: Json, network: str, address: str | None
) -> Json:
    """The body of Docker's request to create a container."""
    mounts = [("volume", full_name(settings, n), at, False) for n, at in wanted.volumes.items()]
    mounts += [("bind", path, at, False) for path, at in wanted.binds.items()]
    mounts += [("bind", *each) for each in wanted.mounts]
    ports = {
        port: [{"HostIp": wanted.published_on, "HostPort": str(on_host)}]
        for port, on_host in wanted.ports.items()
    }
    return {
        "Image": wanted.image,
        "Entrypoint": wanted.command[:1],
        "Cmd": wanted.command[1:],
        "User": str(wanted.user),  # Never the image's own, who could not read the credentials.
        "Hostname": wanted.hostname,
        "Labels": labels,
        "StopTimeout": layout.STOP_SECONDS,
        "ExposedPorts": {port: {} for port in ports},
        "NetworkingConfig": {
            "EndpointsConfig": {network: {"IPAMConfig": {"IPv4Address": address or ""}}}
        },
        "HostConfig": {
            "NetworkMode": network,
            "PortBindings": ports,
            "ExtraHosts": [f"{name}:{at}" for name, at in wanted.hosts.items()],
            "Dns": wanted.dns,
            "Sysctls": wanted.sysctls,
            "Mounts": [
                {"Type": kind, "Source": name, "Target": at, "ReadOnly": read_only}
                for kind, name, at, read_only in mounts
            ],
            "Tmpfs": wanted.tmpfs,
            "CapAdd": wanted.cap_add,
            "CapDrop": wanted.cap_drop,
            "SecurityOpt": wanted.security_opt,
            "CpuShares": wanted.cpu_shares,
            "Privileged": wanted.privileged,
            "Init": wanted.init,
            "CgroupnsMode": "private",  # On cgroup v1 it is not the default.
            "RestartPolicy": {"Name": "unless-stopped"},
            "LogConfig": {"Type": "json-file", "Config": layout.LOG_LIMITS},
        },
    }


def _hash(wanted: Container) -> str:
    return hashlib.sha256(json.dumps(asdict(wanted)).encode()).hexdigest()[:12]
