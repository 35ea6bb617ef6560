"""The shells of the two loops that carry out `binding.plan` and `reclaiming.plan`."""

from collections.abc import Iterable

from wherry.api.kinds import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES
from wherry.api.names import dns_subdomain
from wherry.api.objects import Key, key_of, labels_of, name_of
from wherry.api.types import Node, PersistentVolume, PersistentVolumeClaim
from wherry.client.controller import Controller, itself
from wherry.rules import volumes as rules
from wherry.rules.nodes import readiness

from ..context import Context, Loop
from . import binding, reclaiming
from .steps import take

NAME = "persistentvolume-controller"


def setup_claims(context: Context) -> Loop:
    informers, events = context.informers, context.events(NAME)
    claims, volumes = informers.of(PERSISTENT_VOLUME_CLAIMS), informers.of(PERSISTENT_VOLUMES)
    classes, nodes = informers.of(STORAGE_CLASSES), informers.of(NODES)
    storage, wanting = binding.Storage(volumes, classes, nodes), claims.index(_wants)

    async def reconcile(key: Key) -> None:
        if claim := claims.get(key):
            await take(binding.plan(claim, storage), context.client, events, claim)

    def concerned(volume: PersistentVolume) -> Iterable[Key]:
        yield from map(key_of, wanting["volume", name_of(volume)])
        if holder := rules.holder_of(volume):
            yield holder
        else:
            yield from map(key_of, wanting["class", rules.class_of(volume)])

    def node_changed(old: Node | None, new: Node | None) -> None:
        if not (old and new) or (labels_of(old), readiness(old)) != (
            labels_of(new),
            readiness(new),
        ):
            for claim in wanting["anything"]:
                controller.queue.add(key_of(claim))

    controller = Controller("claims", reconcile)
    controller.watch(claims, itself)
    controller.watch(volumes, concerned)
    controller.watch(classes, lambda _: map(key_of, wanting["anything"]))
    controller.reads(nodes)
    nodes.listen(node_changed)
    return controller


def setup_volumes(context: Context) -> Loop:
    informers, client, events = context.informers, context.client, context.events(NAME)
    claims, volumes = informers.of(PERSISTENT_VOLUME_CLAIMS), informers.of(PERSISTENT_VOLUMES)
    nodes = informers.of(NODES)
    held, housed = volumes.index(rules.by_holder), volumes.index(reclaiming.its_node)
    ordered = nodes.index(reclaiming.its_orders)

    async def reconcile(name: str) -> None:
        volume = volumes.get(Key("", name))
        home = rules.folder_node(volume) if volume else None
        for node in ordered[name]:
            if name_of(node) != home:
                await take(reclaiming.withdraw_order(node, name), client, events, None)
        if volume:
            claim = await claim_of(volume)
            step = reclaiming.plan(volume, claim, nodes.get(Key("", home or "")))
            await take(step, client, events, volume)

    async def claim_of(volume: PersistentVolume) -> PersistentVolumeClaim | None:
        """Data is never given up on a cache's word alone."""
        holder = rules.holder_of(volume)
        if holder is None or any(map(dns_subdomain, holder)):  # No claim can have such a name.
            return None
        claim = claims.get(holder)
        if reclaiming.is_claim_gone(volume, claim):
            return await client.find(PERSISTENT_VOLUME_CLAIMS, holder)
        return claim

    def node_changed(old: Node | None, new: Node | None) -> None:
        if not (old and new):
            for volume in housed[name_of(old or new or {})]:
                controller.queue.add(name_of(volume))

    controller = Controller("volumes", reconcile)
    controller.watch(volumes, lambda volume: [name_of(volume)])
    controller.watch(claims, lambda claim: map(name_of, held[key_of(claim)]))
    controller.watch(nodes, reclaiming.its_orders)
    nodes.listen(node_changed)
    return controller


def _wants(claim: PersistentVolumeClaim) -> list[str | tuple[str, str]]:
    if name := claim["spec"].get("volumeName"):
        return [("volume", name)]
    return ["anything", ("class", rules.class_of(claim))]
