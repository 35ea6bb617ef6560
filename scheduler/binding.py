"""Binds a pod to its node, and finds out for certain whether that happened.

A bind that got no answer may still land. Were its room given away meanwhile, the node would be
booked twice; so the same bind is repeated until the API says how things stand.
"""

import asyncio
import itertools

from wherry.api.errors import ApiError, Timeout, Unavailable
from wherry.api.kinds import PODS
from wherry.api.objects import Key, uid_of
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.rules.pods import node_name

AGAIN = Backoff(first_seconds=0.05, most_seconds=2, jitter=0.5)


async def bind(client: Client, key: Key, uid: str, node: str) -> bool:
    """Whether the pod is on `node`; if not, it is gone or elsewhere, as the watch will show.

    Raises ApiError only when the bind was refused and the pod is known to be still unbound.
    """
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {**key._asdict(), "uid": uid},
        "target": {"kind": "Node", "name": node},
    }
    failures = itertools.count(1)
    while True:
        try:
            await client.create(PODS, binding, subresource="binding")
            return True
        except ApiError as error:
            where = await _whereabouts(client, key, uid)
            if where != "":
                return where == node
            if not isinstance(error, Unavailable | Timeout):
                raise
        await asyncio.sleep(AGAIN.delay(next(failures)))


async def _whereabouts(client: Client, key: Key, uid: str) -> str | None:
    """The pod's node, which is empty if it has none; None if the pod is gone."""
    failures = itertools.count(1)
    while True:
        try:
            pod = await client.find(PODS, key)
            return node_name(pod) if pod and uid_of(pod) == uid else None
        except ApiError:
            await asyncio.sleep(AGAIN.delay(next(failures)))
