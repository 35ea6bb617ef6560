"""The APIServices in force, and what this API server has found out about their servers.

A version that is built in is never handed over, so that no APIService can cut off the means to
remove it. A custom resource's version is, as in Kubernetes.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wherry.api.kinds import API_SERVICES
from wherry.api.metrics import (
    CONTROLLER_MANAGER,
    CUSTOM_GROUP,
    CUSTOM_VERSIONS,
    POD_METRICS,
    built_in_service,
)
from wherry.api.objects import Json, Object, holds, name_of

from ..target import Target

if TYPE_CHECKING:
    from ..call import Server

GroupVersion = tuple[str, str]


@dataclass(eq=False)
class Extension:
    """Lives as long as its APIService's `spec` stays the same."""

    name: str
    spec: Object
    said_available: bool = False  # By its status, which any API server may have written.
    trouble: str = ""  # Why our own last check failed.
    resources: Sequence[Json] = ()  # The last that it listed, as aggregated discovery has them.
    is_fresh: bool = False
    openapi_query: str | None = None  # Of its OpenAPI document's URL, if it has one.
    doubted: asyncio.Event = field(default_factory=asyncio.Event)  # Asks for a check soon.

    @property
    def is_built_in(self) -> bool:
        return bool(CONTROLLER_MANAGER.items() <= self.spec["service"].items())

    @property
    def root(self) -> str:
        return f"/apis/{self.spec['group']}/{self.spec['version']}"


class Extensions:
    def __init__(self) -> None:
        self._in_force: dict[GroupVersion, Extension] = {}
        self._read_at = -1

    def in_force(self, server: "Server") -> Mapping[GroupVersion, Extension]:
        if (changed_at := server.store.changed_at(API_SERVICES)) != self._read_at:
            self._follow(_handed_over(server))
            self._read_at = changed_at
        return self._in_force

    def serving(self, server: "Server", target: Target) -> Extension | None:
        """The one to which a request belongs: for objects, discovery or an OpenAPI document."""
        if target.plural:
            return self.in_force(server).get((target.group, target.version))
        match target.path.removeprefix("/openapi/v3").split("/"):
            case ["", "apis", group, version]:
                return self.in_force(server).get((group, version))
        return None

    def _follow(self, services: Sequence[Object]) -> None:
        before, self._in_force = self._in_force, {}
        for service in services:
            spec = service["spec"]
            extension = before.get(key := (spec["group"], spec["version"]))
            if extension is None or extension.spec != spec:
                extension = Extension(name_of(service), spec)
            extension.said_available = holds(service, "Available")
            self._in_force[key] = extension


def _handed_over(server: "Server") -> list[Object]:
    ours = {(each.kind.group, each.kind.version) for each in server.catalog.built_in}
    stored = [entry.decoded() for entry in server.store.shelf(API_SERVICES).entries.values()]
    return [
        service
        for service in (*stored, *_fallbacks(stored))
        if "service" in (spec := service["spec"])
        and (spec.get("group", ""), spec["version"]) not in ours
    ]


def _fallbacks(stored: Sequence[Object]) -> list[Json]:
    """The built-in custom metrics. Were they stored, an adapter's chart could not be installed.

    All versions give way to any one of an adapter's, or clients would go on preferring ours. Until
    a controller manager has registered the resource metrics, there is nobody to serve these.
    """
    groups = {service["spec"].get("group") for service in stored}
    if CUSTOM_GROUP in groups or POD_METRICS.group not in groups:
        return []
    return [built_in_service(CUSTOM_GROUP, each, 200 - n) for n, each in enumerate(CUSTOM_VERSIONS)]
