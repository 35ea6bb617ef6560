"""Who may borrow which image: a node of this machine, and only one that a pod bound to it uses.

The API server is asked both. Only a yes is remembered, and briefly, so a pod that was bound a
moment ago is never refused.
"""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Hashable

from wherry.api.errors import Forbidden, Unauthorized
from wherry.api.extensions import JOINED_GROUP
from wherry.api.kinds import PODS, TOKEN_REVIEWS
from wherry.api.objects import Object, dig
from wherry.api.selectors import field_term
from wherry.api.types import Pod
from wherry.client.asynchronous import Client
from wherry.rules.images import qualified

NODE_PREFIX, NODES_GROUP = "system:node:", "system:nodes"
REMEMBER_SECONDS = 30
MOST_REMEMBERED = 4096


class Borrowers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: OrderedDict[Hashable, tuple[float, str]] = OrderedDict()

    async def node_of(self, authorization: str) -> str:
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not token or not token.isascii():
            raise Unauthorized("a node's bearer token is needed")
        if node := self._recall(key := hashlib.sha256(token.encode()).digest()):
            return node
        review = {"apiVersion": TOKEN_REVIEWS.api_version, "kind": TOKEN_REVIEWS.name}
        asked = {**review, "metadata": {}, "spec": {"token": token}}
        node = node_in(dig(await self._client.create(TOKEN_REVIEWS, asked), "status", {}))
        self._remember(key, node)
        return node

    async def check_use(self, node: str, reference: str) -> None:
        """`reference` is qualified."""
        if not self._recall((node, reference)):
            pods = await self._client.list(PODS, fields=field_term("spec.nodeName", node))
            if reference not in {image for pod in pods.items for image in images_of(pod)}:
                raise Forbidden(f"no pod on {node} uses the image {reference}")
            self._remember((node, reference), node)

    def _recall(self, key: Hashable) -> str | None:
        until, node = self._known.get(key, (0, ""))
        return node if time.monotonic() < until else None

    def _remember(self, key: Hashable, node: str) -> None:
        self._known[key] = time.monotonic() + REMEMBER_SECONDS, node
        if len(self._known) > MOST_REMEMBERED:
            self._known.popitem(last=False)


def node_in(review: Object) -> str:
    if not review.get("authenticated"):
        raise Unauthorized("the token is not valid")
    name: str = dig(review, "user.username", "")
    if not name.startswith(NODE_PREFIX) or NODES_GROUP not in dig(review, "user.groups", ()):
        raise Forbidden(f"images are lent only to nodes, and {name} is none")
    if JOINED_GROUP in dig(review, "user.groups"):
        raise Forbidden(f"the host's images stay on its machine, and {name} is on another")
    return name.removeprefix(NODE_PREFIX)


def images_of(pod: Pod) -> set[str]:
    sections = "initContainers", "containers", "ephemeralContainers"
    written = [each.get("image", "") for s in sections for each in dig(pod, f"spec.{s}", ())]
    return set(filter(None, map(qualified, written)))
