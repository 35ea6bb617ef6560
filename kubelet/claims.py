"""The node's side of persistent storage: the folder behind a claim, and deleting it when told to.

A node never deletes a path that a PersistentVolume gives. It takes orders from annotations on its
own Node, which wait there while it is down, and each can only name one entry of the storage folder.
"""

import asyncio
import logging
from datetime import datetime
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.api.kinds import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from wherry.api.objects import Key, annotations_of, dig, key_of, name_of, namespace_of, uid_of
from wherry.api.types import Node, PersistentVolume, Pod, Volume
from wherry.client.controller import Controller
from wherry.client.informer import Informer
from wherry.rules import volumes
from wherry.rules.volumes import DONE, FOLDER_NAME, ORDER_PREFIX

from .context import NodeContext
from .environment import ConfigError

log = logging.getLogger(__name__)


async def claim_folder(context: NodeContext, pod: Pod, volume: Volume) -> tuple[str, bool]:
    """The path of a `persistentVolumeClaim` or `ephemeral` volume, and whether it is read-only.

    It asks the API server, and the answer holds for the pod's life: keep it.
    """
    read_only = volume.get("persistentVolumeClaim", {}).get("readOnly", False)
    if context.runtime.simulated:
        return "", read_only
    key = Key(namespace_of(pod), volumes.claim_name(pod, volume) or "")
    try:
        bound = await _volume_of(context, pod, key, "ephemeral" in volume)
        return await asyncio.to_thread(_set_up, bound, pod, read_only), read_only
    except (ApiError, ConfigError, OSError) as error:
        raise ConfigError(f"error processing PVC {key}: {error}") from error


async def reclaim(context: NodeContext) -> None:
    """Runs for as long as the kubelet does. A simulated node has no folders, and gets no orders."""
    if context.runtime.simulated:
        return
    own = Key("", context.settings.name)
    nodes = Informer(context.client, NODES, fields=f"metadata.name={own.name}")

    async def carry_out(folder: str) -> datetime | None:
        node = nodes.get(own)
        if node is None or folder not in orders(node):
            return None
        try:
            await asyncio.to_thread(_delete, folder)
        except OSError as error:
            await answer(node, folder, str(error))
            raise
        await answer(node, folder, DONE)
        return None

    async def answer(node: Node, folder: str, text: str) -> None:
        """A replace fails if the order has been withdrawn, where a merge would put it back."""
        if annotations_of(node)[ORDER_PREFIX + folder] != text:
            path = f"/metadata/annotations/{ORDER_PREFIX.replace('/', '~1')}{folder}"
            patch = [{"op": "replace", "path": path, "value": text}]
            await context.client.patch(NODES, own, patch, "json")

    controller = Controller("reclaim", carry_out, workers=2)

    def changed(old: Node | None, new: Node | None) -> None:
        for folder in orders(new) - orders(old):
            controller.queue.add(folder)

    nodes.listen(changed)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(nodes.run(), name=f"{own.name}/orders")
        await controller.run()


def orders(node: Node | None) -> set[str]:
    """The folders that the node has yet to delete."""
    return {
        folder
        for key, state in annotations_of(node or {}).items()
        if key.startswith(ORDER_PREFIX) and state != DONE
        if FOLDER_NAME.fullmatch(folder := key.removeprefix(ORDER_PREFIX))
    }


async def _volume_of(context: NodeContext, pod: Pod, key: Key, ephemeral: bool) -> PersistentVolume:
    claim = await context.client.get(PERSISTENT_VOLUME_CLAIMS, key)
    if ephemeral and (problem := volumes.ownership_problem(claim, key_of(pod), uid_of(pod))):
        raise ConfigError(problem)
    if not volumes.is_bound(claim):
        raise ConfigError("PVC is not bound")
    name = claim["spec"]["volumeName"]
    volume = await context.client.get(PERSISTENT_VOLUMES, Key("", name))
    if dig(volume, "spec.claimRef.uid") != uid_of(claim):
        raise ConfigError(f'volume "{name}" is bound to another claim')
    if volume["spec"]["volumeMode"] != "Filesystem":
        raise ConfigError(f'volume "{name}" is a block device, which this node cannot attach')
    if not volumes.is_reachable(volume, context.node):
        raise ConfigError(f'the node affinity of volume "{name}" does not match this node')
    return volume


def _set_up(volume: PersistentVolume, pod: Pod, read_only: bool) -> str:
    from .linux import claims as disk  # Simulated nodes need no Linux.

    spec = volume["spec"]
    if source := spec.get("hostPath"):  # As in Kubernetes, `fsGroup` leaves these alone.
        disk.ensure(Path("/", source["path"]), source.get("type", ""))
        return str(Path("/", source["path"]))
    if "local" not in spec:
        raise ConfigError(f'this node has no driver for the type of volume "{name_of(volume)}"')
    path = Path("/", spec["local"]["path"])
    if volumes.folder_node(volume):
        disk.make_folder(path)
    disk.ensure(path, "Directory")
    security = pod["spec"].get("securityContext", {})
    if "fsGroup" in security and not read_only:
        lazily = security.get("fsGroupChangePolicy") == "OnRootMismatch"
        disk.share_with_group(path, security["fsGroup"], trust_root=lazily)
    return str(path)


def _delete(folder: str) -> None:
    from .linux import claims as disk

    disk.delete_folder(Path(volumes.STORAGE_FOLDER, folder))
    log.info("deleted the volume %s", folder)
