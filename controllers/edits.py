"""The writes that many loops make. Each fails if the object has changed since it was read."""

from collections.abc import Iterator
from contextlib import contextmanager

from wherry.api.errors import ApiError
from wherry.api.kinds import Kind
from wherry.api.objects import Object, key_of, status_update, uid_of
from wherry.client.asynchronous import Client
from wherry.client.cache import T


async def amend(client: Client, kind: Kind[T], thing: Object, change: Object) -> T:
    """A merge patch."""
    unchanged = {"uid": uid_of(thing), "resourceVersion": thing["metadata"]["resourceVersion"]}
    metadata = {**change.get("metadata", {}), **unchanged}
    return await client.patch(kind, key_of(thing), {**change, "metadata": metadata})


async def write_status(client: Client, kind: Kind[T], thing: T, status: Object) -> T:
    """Only if it differs, so that a settled object causes no request."""
    if same_status(thing, status):
        return thing
    return await client.replace(kind, status_update(thing, status), subresource="status")


def same_status(thing: Object, status: Object) -> bool:
    """The API leaves out most zeros and empty lists."""
    old = thing.get("status", {})
    return all((old.get(key) or None) == (status.get(key) or None) for key in {*old, *status})


@contextmanager
def unless_namespace_is_ending() -> Iterator[None]:
    """Around a create. Such a refusal is final and nobody's fault, so it is not retried."""
    try:
        yield
    except ApiError as error:
        if not error.caused_by("NamespaceTerminating"):
            raise
