"""Which pods and ports are a Service's, and what its EndpointSlices' labels and conditions mean."""

from collections.abc import Mapping

from wherry.api.objects import Key, Object, labels_of, namespace_of
from wherry.api.types import Endpoint, Pod, Service, ServicePort

from .pods import is_sidecar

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


def selector_of(service: Service) -> Mapping[str, str]:
    """Empty if the Service's endpoints are not ours to find."""
    spec = service["spec"]
    return {} if spec.get("type") == "ExternalName" else spec.get("selector", {})


def target_port(port: ServicePort, pod: Pod) -> int | None:
    """None if the port is a name that this pod does not have."""
    if isinstance(target := port["targetPort"], int):
        return target
    spec = pod["spec"]
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))):
        for offered in container.get("ports", ()):
            if (offered.get("name"), offered["protocol"]) == (target, port["protocol"]):
                return offered["containerPort"]
    return None
