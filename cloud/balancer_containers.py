"""A container for each load balancer, since Docker publishes ports only as it makes one.

Its command and options are fixed. Of the Service it gets port numbers, and its name as a label.
It is never restarted, only made again, so whatever runs has been seen to listen.
"""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import docker
import msgspec
from docker.errors import APIError, NotFound

from wherry.api.objects import Json, Key, encode
from wherry.cluster.archives import archive
from wherry.cluster.layout import (
    BALANCER_LABEL,
    CLUSTER_LABEL,
    LAYOUT_LABEL,
    LOG_LIMITS,
    PROJECT_LABEL,
)

from .engine import DockerEngine, Refused
from .routes import LISTENING, TABLE_FILE, Table

NOBODY = "65534:65534"
TAKEN = ("already allocated", "already in use", "not available")  # As each engine words it.


@dataclass(frozen=True)
class Model:
    """What a balancer takes over from `cloud`'s own container."""

    image: str
    networks: tuple[str, ...]  # The first is the one that publishes ports.
    gateways: tuple[str, ...]


class BalancerContainers:
    def __init__(self, engine: DockerEngine, cluster: str) -> None:
        self._engine, self.cluster = engine, cluster
        self._model: Model | None = None
        self._told: dict[Key, Table] = {}

    async def model(self) -> Model:
        if self._model is None:
            name = f"{self.cluster}-cloud-1"
            own = await self._engine.call(lambda api: api.inspect_container(name))
            joined = own["NetworkSettings"]["Networks"]
            names = sorted(joined, key=lambda name: not name.endswith("_edge"))
            gateways = filter(None, (joined[name]["Gateway"] for name in names))
            self._model = Model(own["Image"], tuple(names), tuple(gateways))
        return self._model

    async def services(self) -> dict[str, Key]:
        """Those that have a container, by its name."""
        ours = {"label": [f"{CLUSTER_LABEL}={self.cluster}", BALANCER_LABEL]}
        found = await self._engine.call(lambda api: api.containers(all=True, filters=ours))
        keys = (Key(*each["Labels"][BALANCER_LABEL].partition("/")[::2]) for each in found)
        return {container_name(self.cluster, key): key for key in keys}

    async def ensure(self, service: Key, table: Table) -> str:
        """The address of a forwarder that has this table."""
        model = await self.model()
        return await self._engine.call_slow(partial(self._ensure, model, service, table))

    async def remove(self, service: Key) -> bool:
        """Whether there was one."""
        return await self._engine.call_slow(partial(self._remove, service))

    def _ensure(self, model: Model, service: Key, table: Table, api: docker.APIClient) -> str:
        wanted = configuration(self.cluster, model, service, table)
        found = self._find(service, api)
        is_current = found and _layout(found["Config"]) == _layout(wanted)
        if not is_current or not found["State"]["Running"]:
            self._remove(service, api)
            found = self._make(model, service, wanted, table, api)
        elif self._told.get(service) != table:
            _write_table(found["Id"], table, api)
            api.kill(found["Id"], "SIGHUP")
        self._told[service] = table
        return str(found["NetworkSettings"]["Networks"][model.networks[0]]["IPAddress"])

    def _make(
        self, model: Model, service: Key, wanted: Json, table: Table, api: docker.APIClient
    ) -> Any:
        name = container_name(self.cluster, service)
        api.create_container_from_config(wanted, name)  # type: ignore[no-untyped-call]
        for network in model.networks[1:]:
            api.connect_container_to_network(name, network)
        _write_table(name, table, api)
        try:
            api.start(name)
        except APIError as error:
            if any(words in str(error.explanation) for words in TAKEN):
                raise Refused(_taken(str(error.explanation))) from error
            raise
        with_log = api.logs(name, stream=True, follow=True)
        said = next(with_log, b"").decode(errors="replace").strip()
        with_log.close()
        if said != LISTENING:
            self._remove(service, api)
            raise Refused(f"the forwarder did not start: {said}")
        return api.inspect_container(name)

    def _remove(self, service: Key, api: docker.APIClient) -> bool:
        self._told.pop(service, None)
        if found := self._find(service, api):
            with suppress(NotFound):
                api.remove_container(found["Id"], force=True)
        return bool(found)

    def _find(self, service: Key, api: docker.APIClient) -> Any:
        with suppress(NotFound):
            found = api.inspect_container(container_name(self.cluster, service))
            if _labels(self.cluster, service).items() <= (found["Config"]["Labels"] or {}).items():
                return found
        return None


def container_name(cluster: str, service: Key) -> str:
    return f"{cluster}-balancer-{_digest(list(service))}"


def configuration(cluster: str, model: Model, service: Key, table: Table) -> Json:
    """The body of Docker's request. It stays the same while the Service's own ports do."""
    ports = {route.name: route.port for route in sorted(table.routes, key=lambda r: r.name)}
    body = {
        "Image": model.image,
        "Entrypoint": ["python", "-m", "wherry.cloud.balancer"],
        "User": NOBODY,
        "ExposedPorts": {name: {} for name in ports},
        "HostConfig": {
            "NetworkMode": model.networks[0],
            "PortBindings": {
                name: [{"HostIp": "127.0.0.1", "HostPort": str(port)}]
                for name, port in ports.items()
            },
            "Dns": ["127.0.0.1"],  # It looks nothing up.
            "Sysctls": {"net.ipv4.ip_forward": "0", "net.ipv4.ip_unprivileged_port_start": "0"},
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "LogConfig": {"Type": "json-file", "Config": LOG_LIMITS},
        },
    }
    return {**body, "Labels": {**_labels(cluster, service), LAYOUT_LABEL: _digest(body)}}


def _taken(explanation: str) -> str:
    """Docker's own words hold an id that differs at each attempt."""
    port = re.search(r"127\.0\.0\.1:\d+", explanation)
    return (
        f"the host's port {port[0] if port else 'for it'} is taken, by another Service or program. "
        "Free it, or give the Service another port"
    )


def _labels(cluster: str, service: Key) -> dict[str, str]:
    return {PROJECT_LABEL: cluster, CLUSTER_LABEL: cluster, BALANCER_LABEL: "/".join(service)}


def _layout(configuration: Json) -> object:
    return configuration["Labels"].get(LAYOUT_LABEL)


def _write_table(container: str, table: Table, api: docker.APIClient) -> None:
    path = PurePosixPath(TABLE_FILE)
    packed = archive({path.name: msgspec.json.encode(table)}, 0o644)
    api.put_archive(container, str(path.parent), packed)


def _digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:12]
