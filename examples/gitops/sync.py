"""Makes a namespace hold what a commit says: check everything, then apply, then prune.

Whatever is applied names the GitSync as its controller, and only such objects are ever changed or
deleted. The inventory in the GitSync's status merely says where to look for them.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, controlled_by, controller_of, namespace_of, uid_of
from wherry.client.asynchronous import Client
from wherry.client.manifests import Manifest
from wherry.failure import Failure


class Wanted(NamedTuple):
    kind: Kind[Object]
    key: Key
    thing: Json

    @property
    def entry(self) -> Json:
        """Its line in the inventory."""
        return {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": self.key.name}


async def check(client: Client, owner: Object, manifests: Iterable[Manifest]) -> list[Wanted]:
    """The objects to apply, once the API server has accepted each in a dry run."""
    found = {}
    for manifest in manifests:
        try:
            kind = await client.kind_of(manifest.thing["apiVersion"], manifest.thing["kind"])
            wanted = placed(kind, manifest.thing, owner)
            if identity(wanted.entry) in found:
                raise Failure(f"{kind.name} {wanted.key.name} is defined twice")
            if (there := await client.find(kind, wanted.key)) and not is_made_by(owner, there):
                raise Failure(f"{kind.name} {wanted.key.name} exists, and is not this GitSync's")
            await apply(client, wanted, dry_run=True)
        except (ApiError, Failure) as error:
            raise Failure(f"{manifest.source}: {error}") from error
        found[identity(wanted.entry)] = wanted
    return list(found.values())


async def apply(client: Client, wanted: Wanted, dry_run: bool = False) -> None:
    """`force` takes back the fields that someone has changed, which is what repairs drift."""
    await client.patch(
        *wanted, "apply", manager="gitops", force=True, validation="Strict", dry_run=dry_run
    )


async def prune(client: Client, owner: Object, entry: Object) -> None:
    with suppress(NotFound):
        kind = await client.kind_of(entry["apiVersion"], entry["kind"])
        key = Key(namespace_of(owner), entry["name"])
        if is_made_by(owner, there := await client.get(kind, key)):
            await client.delete(kind, key, uid=uid_of(there), propagation="Background")


def placed(kind: Kind[Object], thing: Json, owner: Object) -> Wanted:
    """`thing` in its owner's namespace, and marked as its owner's."""
    metadata, namespace = thing["metadata"], namespace_of(owner)
    if not (name := metadata.get("name")):
        raise Failure(f"a {kind.name} has no name")
    if not kind.namespaced or (metadata.get("namespace") or namespace) != namespace:
        raise Failure(f"{kind.name} {name} is outside the namespace {namespace}")
    metadata = metadata | {"namespace": namespace, "ownerReferences": [controlled_by(owner)]}
    return Wanted(kind, Key(namespace, name), thing | {"metadata": metadata})


def removed(before: Iterable[Json], after: Iterable[Json]) -> list[Json]:
    kept = set(map(identity, after))
    return [entry for entry in before if identity(entry) not in kept]


def identity(entry: Object) -> tuple[str, str, str]:
    """Without the version: an object whose manifest moves from v1 to v2 is still the same."""
    return entry["apiVersion"].rpartition("/")[0], entry["kind"], entry["name"]


def is_made_by(owner: Object, thing: Object) -> bool:
    return (controller_of(thing) or {}).get("uid") == uid_of(owner)
