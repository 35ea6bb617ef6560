"""A namespace for one test, so that tests can share a cluster."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wherry.api.errors import AlreadyExists, Conflict, NotFound
from wherry.api.kinds import NAMESPACES, SERVICE_ACCOUNTS
from wherry.api.objects import Key
from wherry.client.blocking import BlockingClient


@contextmanager
def scratch_namespace(client: BlockingClient) -> Iterator[str]:
    """A new namespace that accepts pods at once. Its deletion is begun, not awaited."""
    name = f"test-{secrets.token_hex(4)}"
    client.create(NAMESPACES, {"metadata": {"name": name}})
    try:
        with suppress(AlreadyExists):  # Its controller, if one runs, may have been quicker.
            client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": name}})
        yield name
    finally:
        with suppress(NotFound, Conflict):
            client.delete(NAMESPACES, Key("", name))
