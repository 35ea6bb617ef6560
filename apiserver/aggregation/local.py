"""A Local APIService for each version that the API server has itself, built in or custom.

Requests do not depend on them. They are there for the people and tools that list them.
"""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.kinds import API_SERVICES
from wherry.api.objects import Json, Key, Object, is_deleting, labels_of, name_of

from .. import deletion
from ..built_in import RETRY_SECONDS, install, own_call
from ..call import Server
from ..discovery import CUSTOM_PRIORITIES
from ..options import DeleteOptions
from ..resource import Resource
from .api_service import API_SERVICE

log = logging.getLogger(__name__)

MANAGED = "kube-aggregator.kubernetes.io/automanaged"
GATHER_SECONDS = 0.05  # Definitions tend to come by the dozen.
CORE_PRIORITIES, BUILT_IN_PRIORITIES = (18000, 1), (17000, 15)


def wanted_for(resources: Iterable[Resource[Any]]) -> dict[str, Json]:
    wanted: dict[str, Json] = {}
    for resource in resources:
        group, version = resource.kind.group, resource.kind.version
        built_in = BUILT_IN_PRIORITIES if group else CORE_PRIORITIES
        of_group, of_version = CUSTOM_PRIORITIES if resource.definition else built_in
        spec = {"version": version, "groupPriorityMinimum": of_group, "versionPriority": of_version}
        labels = {MANAGED: "true" if resource.definition else "onstart"}
        metadata = {"name": f"{version}.{group}", "labels": labels}
        service = {"metadata": metadata, "spec": spec | ({"group": group} if group else {})}
        wanted.setdefault(name_of(service), service)
    return wanted


def plan(wanted: Mapping[str, Json], stored: Iterable[Object]) -> tuple[list[Json], list[Object]]:
    """What to write and what to delete. One without our label is the user's, and is left alone."""
    due, surplus = dict(wanted), []
    for service in stored:
        ours = labels_of(service).get(MANAGED) in ("true", "onstart") and not is_deleting(service)
        if (name := name_of(service)) not in wanted:
            surplus += [service] if ours else []
        elif not ours or service["spec"] == wanted[name]["spec"]:
            del due[name]
    return list(due.values()), surplus


async def keep_local_services(server: Server, changed: asyncio.Event) -> None:
    while True:
        changed.clear()
        if await _bring_in_line(server):
            await changed.wait()
            await asyncio.sleep(GATHER_SECONDS)
        else:
            await asyncio.sleep(RETRY_SECONDS)


async def _bring_in_line(server: Server) -> bool:
    due, surplus = plan(wanted_for(server.catalog.resources), server.store.peek_all(API_SERVICES))
    complete = True
    for service in *due, *surplus:
        key = Key("", name_of(service))
        try:
            if version := service["metadata"].get("resourceVersion"):
                call = own_call(server, API_SERVICES, key, "delete")
                await deletion.delete(call, API_SERVICE, key, DeleteOptions(version=version))
            elif not (stored := server.store.peek(API_SERVICES, key)) or MANAGED in labels_of(
                stored
            ):
                await install(server, API_SERVICE, dict(service))
        except ApiError as error:
            log.info("cannot keep the APIService %s in line yet: %s", key.name, error)
            complete = False
    return complete
