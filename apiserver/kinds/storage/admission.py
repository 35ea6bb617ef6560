"""The rules for storage that look beyond the object itself."""

from wherry.api.errors import forbidden
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES
from wherry.api.objects import Key, dig, editable
from wherry.api.quantity import whole
from wherry.rules.volumes import (
    CLAIM_PROTECTION,
    VOLUME_PROTECTION,
    class_of,
    default_class,
    wants_default_class,
)

from ...admission.step import Change, step
from ...call import SERVER_ITSELF


@step("CREATE", kinds=[PERSISTENT_VOLUME_CLAIMS])
async def assign_default_class(change: Change) -> None:
    if wants_default_class(change.new):
        store = change.call.server.store
        await store.sync()  # The class may be in the same manifest, and the choice is final.
        if name := default_class(store.peek_all(STORAGE_CLASSES)):
            change.new["spec"]["storageClassName"] = name


@step("CREATE", kinds=[PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES])
async def protect(change: Change) -> None:
    finalizer = VOLUME_PROTECTION if change.kind == PERSISTENT_VOLUMES else CLAIM_PROTECTION
    if finalizer not in (finalizers := change.new["metadata"].setdefault("finalizers", [])):
        finalizers.append(finalizer)


@step("UPDATE", kinds=[STORAGE_CLASSES])
async def keep_users_class(change: Change) -> None:
    """The server writes its built-in objects at each start, but here a user's changes stay."""
    if change.call.user is SERVER_ITSELF:
        change.new.clear()
        change.new.update(editable(change.old))


@step("UPDATE", kinds=[PERSISTENT_VOLUME_CLAIMS])
async def allow_growth(change: Change) -> None:
    new, old = (dig(each, "spec.resources.requests.storage") for each in (change.new, change.old))
    if whole(new) <= whole(old):
        return
    name = class_of(change.old)
    found = await change.call.server.store.get(STORAGE_CLASSES, Key("", name)) if name else None
    if not dig(found, "allowVolumeExpansion"):
        why = (
            "only dynamically provisioned pvc can be resized and the storageclass that provisions "
            "the pvc must support resize"
        )
        raise forbidden(change.kind, change.key.name, why)
