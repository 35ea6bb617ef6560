"""What all pods of one node share. A process may hold many nodes, so none of this is global."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wherry.api.types import Container, Node, Pod, Taint
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder

from .lender import Lender
from .reporter import REPORTS_AT_ONCE
from .runtime import Machine, Runtime
from .sources import Sources


@dataclass(frozen=True)
class Settings:
    name: str
    address: str
    port: int
    provider_id: str = ""
    cluster_dns: str = "10.96.0.10"
    api_service_address: str = "10.96.0.1"
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    capacity: Mapping[str, str] = field(default_factory=dict)  # In place of what is measured.
    heartbeat_seconds: float = 10


@dataclass
class NodeContext:
    settings: Settings
    client: Client
    runtime: Runtime
    machine: Machine
    sources: Sources
    events: Recorder
    node: Node  # As last seen.
    lender: Lender | None = None
    may_start: bool = False
    pressures: frozenset[str] = frozenset()  # Such as MemoryPressure.
    report_turns: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(REPORTS_AT_ONCE)
    )


def field_path(pod: Pod, container: Container) -> str:
    """How an Event names the container that it is about."""
    section = "containers"
    if container in pod["spec"].get("initContainers", ()):
        section = "initContainers"
    elif container not in pod["spec"]["containers"]:
        section = "ephemeralContainers"
    return f"spec.{section}{{{container['name']}}}"
