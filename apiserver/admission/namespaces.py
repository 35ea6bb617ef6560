"""Nothing is made in a namespace that is missing or being emptied, and some are never deleted."""

from wherry.api.errors import forbidden, not_found
from wherry.api.kinds import LOCAL_SUBJECT_ACCESS_REVIEWS, NAMESPACES
from wherry.api.objects import Key, is_deleting

from .step import Change, step

IMMORTAL = ("default", "kube-system", "kube-public")


@step("CREATE")
async def need_live_namespace(change: Change) -> None:
    name = change.key.namespace
    if not name or change.kind == LOCAL_SUBJECT_ACCESS_REVIEWS:  # A review must not reveal names.
        return
    store, key = change.call.server.store, Key("", name)
    namespace = await store.lookup(NAMESPACES, key)
    if namespace is not None and is_deleting(namespace):
        namespace = await store.get(NAMESPACES, key)  # It may just have been made anew.
    if namespace is None:
        raise not_found(NAMESPACES, name)
    if is_deleting(namespace):
        cause = {  # Controllers look for this, and stop trying.
            "reason": "NamespaceTerminating",
            "message": f"namespace {name} is being terminated",
            "field": "metadata.namespace",
        }
        why = f"unable to create new content in namespace {name} because it is being terminated"
        raise forbidden(change.kind, change.key.name, why, causes=[cause])


@step("DELETE", kinds=[NAMESPACES])
async def keep_system_namespaces(change: Change) -> None:
    if change.key.name in IMMORTAL:
        raise forbidden(NAMESPACES, change.key.name, "this namespace may not be deleted")
