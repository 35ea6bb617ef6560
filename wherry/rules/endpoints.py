"""What the labels and conditions of EndpointSlices mean, for those who write and read them."""

from wherry.api.objects import Key, Object, labels_of, namespace_of
from wherry.api.types import Endpoint

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
MANAGED_BY_LABEL = "endpointslice.kubernetes.io/managed-by"
SKIP_MIRROR_LABEL = "endpointslice.kubernetes.io/skip-mirror"


def service_of(endpoint_slice: Object) -> Key:
    """The name is empty for a slice that belongs to no Service."""
    return Key(namespace_of(endpoint_slice), labels_of(endpoint_slice).get(SERVICE_NAME_LABEL, ""))


def is_ready(endpoint: Endpoint) -> bool:
    """A slice made by hand often has no conditions: unknown counts as ready."""
    return endpoint.get("conditions", {}).get("ready", True)


def is_serving(endpoint: Endpoint) -> bool:
    """Unlike `ready`, this stays true while a pod that is being deleted passes its probe."""
    return endpoint.get("conditions", {}).get("serving", is_ready(endpoint))
