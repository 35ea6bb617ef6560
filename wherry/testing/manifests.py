"""Putting a test's manifests into its cluster."""

from pathlib import Path

from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, Kind
from wherry.api.objects import Key, Object, holds
from wherry.client.blocking import BlockingClient
from wherry.client.manifests import read_manifests
from wherry.failure import Failure

from .waiting import eventually


def apply_manifests(
    client: BlockingClient, *paths: Path | str, namespace: str = ""
) -> list[Object]:
    """Files or folders, by server-side apply. Definitions go first, and are served on return.

    An object that names no namespace goes into `namespace`, or else the client's.
    """
    things = [each.thing for each in read_manifests(list(map(str, paths)), recursive=True)]
    things.sort(key=lambda each: each["kind"] not in ("CustomResourceDefinition", "Namespace"))
    return [_apply(client, each, namespace or client.config.namespace) for each in things]


def _apply(client: BlockingClient, thing: Object, namespace: str) -> Object:
    kind: Kind[Object] = client.kind_of(thing["apiVersion"], thing["kind"])
    metadata = thing["metadata"]
    if not metadata.get("name"):
        raise Failure(f"a {kind.name} among the manifests has no metadata.name")
    key = Key(metadata.get("namespace") or namespace, metadata["name"])
    applied = client.patch(kind, key, thing, "apply", manager="pytest", force=True)
    if kind == CUSTOM_RESOURCE_DEFINITIONS:

        def definition_established() -> bool:
            return holds(client.get(kind, key), "Established")

        eventually(definition_established)
    return applied
