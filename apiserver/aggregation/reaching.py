"""The way to an extension's server, or the reason why there is none."""

from typing import cast

from wherry.api.errors import Unavailable
from wherry.api.kinds import SERVICES
from wherry.api.objects import Key
from wherry.api.types import EndpointSlice

from ..auth.front_proxy import CLIENT
from ..call import Server
from ..store.store import Store
from ..streams.dial import port_name, ready_endpoints, slices_of
from ..webhooks.caller import CallFailed, Route, route_to
from ..webhooks.client_config import Endpoint
from .extensions import Extension
from .leader import route_to_leader


class NoBackend(CallFailed):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason  # For the Available condition.


async def route_of(server: Server, extension: Extension) -> Route:
    """A Service is shown the front-proxy certificate. Raises `CallFailed`."""
    if extension.is_built_in:
        return route_to_leader(server)
    endpoint = Endpoint.of(extension.spec)
    assert endpoint.service
    _check_service(server.store, endpoint.service, endpoint.port)
    verify = not extension.spec.get("insecureSkipTLSVerify")
    return await route_to(server, endpoint, server.settings.credentials / CLIENT, verify)


def _check_service(store: Store, key: Key, port: int) -> None:
    named = f'service/{key.name} in "{key.namespace}"'
    if not (service := store.peek(SERVICES, key)):
        raise NoBackend("ServiceNotFound", f"{named} is not present")
    if service["spec"].get("type") == "ExternalName":
        return
    try:
        name = port_name(service, port)
    except Unavailable:
        raise NoBackend("ServicePortError", f"{named} is not listening on port {port}") from None
    if not (slices := [cast(EndpointSlice, each.decoded()) for each in slices_of(store, key)]):
        raise NoBackend("EndpointsNotFound", f"cannot find endpointslices for {named}")
    if not any(ready_endpoints(slices, name)):
        why = f'endpointslices for {named} have no addresses with port name "{name}"'
        raise NoBackend("MissingEndpoints", why)
