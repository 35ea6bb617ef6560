"""Service: a stable address, and perhaps node ports, for a changing set of pods. IPv4 only."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import SERVICES
from wherry.api.names import dns_1035_label
from wherry.api.objects import Json, dig
from wherry.api.types import Service

from ...resource import AGE, NAME, Column, Part, Resource
from ...settings import Settings
from ...streams.proxy import SERVICE_PROXY
from ..ignored import ignored_in
from ..reading import NONE, text_column, text_fields
from .allocation import allocate, claims
from .defaults import default, is_headless, prepare
from .validation import validate, validate_status

DNS_ADDRESS = 10  # Its place in the range.


def warn(service: Service) -> Iterator[str]:
    spec = service["spec"]
    if is_headless(spec):
        for field in ("loadBalancerIP", "externalIPs"):
            if field in spec:
                yield f"spec.{field} is ignored for headless services"
        if spec["sessionAffinity"] != "None":
            yield "spec.SessionAffinity is ignored for headless services"
    if spec["type"] == "ExternalName" and "externalIPs" in spec:
        yield 'spec.externalIPs is ignored when spec.type is "ExternalName"'
    if spec["type"] != "ExternalName" and "externalName" in spec:
        yield 'spec.externalName is ignored when spec.type is not "ExternalName"'
    if is_headless(spec) and "selector" not in spec:  # Dual stack is its default, not a wish.
        service = {"spec": {**spec, "ipFamilyPolicy": "SingleStack"}}
    yield from ignored_in("Service", service)


def built_in(settings: Settings) -> Iterator[Json]:
    yield {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "name": "kubernetes",
            "namespace": "default",
            "labels": {"component": "apiserver", "provider": "kubernetes"},
        },
        "spec": {
            "clusterIP": str(settings.service_range[1]),
            "ports": [{"name": "https", "port": 443, "targetPort": settings.port}],
        },
    }
    if settings.service_range.num_addresses > DNS_ADDRESS + 1:
        labels = {"k8s-app": "kube-dns", "kubernetes.io/cluster-service": "true"}
        yield {  # It selects no pods: each node's proxy answers at this address itself.
            "metadata": {"name": "kube-dns", "namespace": "kube-system", "labels": labels},
            "spec": {
                "clusterIP": str(settings.service_range[DNS_ADDRESS]),
                "ports": [
                    {"name": "dns", "port": 53, "protocol": "UDP"},
                    {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
                ],
            },
        }


def _external_address(service: Service, now: datetime) -> str:
    spec = service["spec"]
    if spec["type"] == "ExternalName":
        return spec["externalName"]
    balancers = dig(service, "status.loadBalancer.ingress", ())
    addresses = sorted({each.get("ip") or each.get("hostname", "") for each in balancers} - {""})
    if_none = "<pending>" if spec["type"] == "LoadBalancer" else NONE
    return ",".join([*addresses, *spec.get("externalIPs", ())]) or if_none


def _ports(service: Service, now: datetime) -> str:
    shown = (
        f"{port['port']}{':' * ('nodePort' in port)}{port.get('nodePort', '')}/{port['protocol']}"
        for port in service["spec"].get("ports", ())
    )
    return ",".join(shown) or NONE


def _selector(service: Service, now: datetime) -> str:
    pairs = sorted(service["spec"].get("selector", {}).items())
    return ",".join(f"{key}={value}" for key, value in pairs) or NONE


SERVICE = Resource[Service](
    SERVICES,
    short_names=["svc"],
    categories=["all"],
    subresources=[SERVICE_PROXY, Part("status", ["status", "metadata"], validate_status)],
    name_rule=dns_1035_label,
    default=default,
    prepare=prepare,
    allocate=allocate,
    claims=claims,
    validate=validate,
    warn=warn,
    create_on_update=True,
    returns_deleted=True,
    columns=[
        NAME,
        text_column("Type", "spec.type"),
        text_column("Cluster-IP", "spec.clusterIP", NONE),
        Column("External-IP", _external_address),
        Column("Port(s)", _ports),
        AGE,
        Column("Selector", _selector, wide=True),
    ],
    fields=text_fields("spec.clusterIP", "spec.type"),
    built_in=built_in,
)
