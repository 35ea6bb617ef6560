"""The built-in kinds: one declaration each, from which the generic request path serves them."""

from typing import Any

from ..resource import Resource
from .config_map import CONFIG_MAP
from .deployment import DEPLOYMENT
from .event import EVENT, EVENT_V1
from .lease import LEASE
from .namespace import NAMESPACE
from .node import NODE
from .pod import POD
from .pod_binding import BINDING_RESOURCE
from .replica_set import REPLICA_SET
from .secret import SECRET
from .service import SERVICE
from .service_account import SERVICE_ACCOUNT

# Namespaces come first: the other kinds' built-in objects live in them.
RESOURCES: list[Resource[Any]] = [
    NAMESPACE,
    CONFIG_MAP,
    EVENT,
    NODE,
    POD,
    BINDING_RESOURCE,
    SECRET,
    SERVICE_ACCOUNT,
    SERVICE,
    DEPLOYMENT,
    REPLICA_SET,
    LEASE,
    EVENT_V1,
]
