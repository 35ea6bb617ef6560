"""The one way from the API server to a port of a pod or a Service: through the pod's kubelet.

A Service leads only to pods of its own namespace. An address in an EndpointSlice serves to find
such a pod, and is never connected to.
"""

import random
from collections.abc import Iterator, Sequence
from typing import cast

from wherry.api.errors import BadRequest, Unavailable, not_found
from wherry.api.kinds import ENDPOINT_SLICES, NODES, PODS, SERVICES
from wherry.api.objects import Key, dig, key_of, name_of
from wherry.api.selectors import Selector
from wherry.api.types import Endpoint, EndpointSlice, Node, Pod, Service
from wherry.client.links import Link
from wherry.rules.endpoints import SERVICE_NAME_LABEL, is_ready
from wherry.rules.pods import is_finished, node_name

from ..call import Server
from ..store.entries import Entry, Query
from ..store.store import Store


async def dial(server: Server, pod: Pod, port: int) -> Link:
    """For TLS, call `start_tls` on the result. Raises an `ApiError` that says what is wrong."""
    return await server.kubelets.dial(node_of(server.store, pod), key_of(pod), port)


def node_of(store: Store, pod: Pod) -> Node:
    if not node_name(pod):
        raise BadRequest(f"pod {name_of(pod)} does not have a host assigned")
    if not (node := store.peek(NODES, Key("", node_name(pod)))):
        raise not_found(NODES, node_name(pod))
    return node


async def backend_of(store: Store, key: Key, port: str | int) -> tuple[Pod, int]:
    """A ready pod of a Service, at random, and its port for the Service's, by name or number."""
    if not (service := await store.get(SERVICES, key)):
        raise not_found(SERVICES, key.name)
    slices = [cast(EndpointSlice, entry.decoded()) for entry in slices_of(store, key)]
    choices = list(ready_endpoints(slices, port_name(service, port)))
    for endpoint, number in random.sample(choices, len(choices)):
        if pod := _pod_at(store, key.namespace, endpoint):
            return pod, number
    raise Unavailable(f'no endpoints available for service "{key.name}"')


def slices_of(store: Store, service: Key) -> list[Entry]:
    labels = Selector.equal_to({SERVICE_NAME_LABEL: service.name})
    return store.shelf(ENDPOINT_SLICES).select(Query(service.namespace, labels))


def port_name(service: Service, port: str | int) -> str:
    """EndpointSlices know a Service's ports by name. Its only port may have the empty one."""
    ports = [each for each in service["spec"].get("ports", ()) if each["protocol"] == "TCP"]
    for each in ports:
        if port in (each["port"], each.get("name", "")) or (port == "" and len(ports) == 1):
            return each.get("name", "")
    raise Unavailable(f'no service port {port or "unnamed"} found for service "{name_of(service)}"')


def ready_endpoints(slices: Sequence[EndpointSlice], port: str) -> Iterator[tuple[Endpoint, int]]:
    for each in slices:
        numbers = {one.get("name", ""): one.get("port") for one in each.get("ports") or ()}
        if number := numbers.get(port):
            yield from ((one, number) for one in each.get("endpoints") or () if is_ready(one))


def _pod_at(store: Store, namespace: str, endpoint: Endpoint) -> Pod | None:
    address = next(iter(endpoint["addresses"]), "")
    if name := dig(endpoint, "targetRef.name"):
        pods = list(filter(None, [store.peek(PODS, Key(namespace, name))]))
    else:
        pods = store.peek_all(PODS, namespace, Selector.equal_to({"status.podIP": address}))
    fitting = (pod for pod in pods if dig(pod, "status.podIP") == address and not is_finished(pod))
    return next(fitting, None)
