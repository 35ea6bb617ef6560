"""The description of a Service, with the endpoints behind each port."""

from collections.abc import Sequence

from wherry.api.kinds import ENDPOINT_SLICES
from wherry.api.objects import Object, dig, name_of, namespace_of
from wherry.client.blocking import BlockingClient

from . import describe_text as text
from .describe_text import Lines
from .tables import label_list

_ENDPOINTS_SHOWN = 3


def service(client: BlockingClient, thing: Object) -> Lines:
    spec = thing["spec"]
    yield from text.names(thing)
    yield from text.labels_and_annotations(thing)
    yield f"Selector:\t{label_list(spec.get('selector', {}))}"
    yield from text.fields(spec, {"Type": "type", "IP Family Policy": "ipFamilyPolicy"})
    yield f"IP Families:\t{','.join(spec.get('ipFamilies', ())) or '<none>'}"
    yield f"IP:\t{spec.get('clusterIP', '')}"
    yield f"IPs:\t{','.join(spec.get('clusterIPs', ())) or '<none>'}"
    yield from _listed("External IPs", spec.get("externalIPs", ()))
    titles = {"Desired LoadBalancer IP": "loadBalancerIP", "External Name": "externalName"}
    yield from text.fields(spec, titles)
    if ingress := dig(thing, "status.loadBalancer.ingress"):
        yield f"LoadBalancer Ingress:\t{', '.join(map(_ingress, ingress))}"
    labels = f"kubernetes.io/service-name={name_of(thing)}"
    slices = text.related(client, ENDPOINT_SLICES, namespace=namespace_of(thing), labels=labels)
    for port in spec.get("ports", ()):
        name, protocol = port.get("name") or "<unset>", port["protocol"]
        yield f"Port:\t{name}\t{port['port']}/{protocol}"
        yield f"TargetPort:\t{port['targetPort']}/{protocol}"
        if port.get("nodePort"):
            yield f"NodePort:\t{name}\t{port['nodePort']}/{protocol}"
        yield f"Endpoints:\t{_endpoints(slices, port.get('name', ''))}"
    yield from text.fields(
        spec,
        {
            "Session Affinity": "sessionAffinity",
            "External Traffic Policy": "externalTrafficPolicy",
            "Internal Traffic Policy": "internalTrafficPolicy",
            "HealthCheck NodePort": "healthCheckNodePort",
        },
    )
    yield from _listed("LoadBalancer Source Ranges", spec.get("loadBalancerSourceRanges", ()))
    yield from text.fields(spec, {"Traffic Distribution": "trafficDistribution"})


def _listed(title: str, values: Sequence[str]) -> Lines:
    if values:
        yield f"{title}:\t{','.join(values)}"


def _ingress(point: Object) -> str:
    mode = f" ({point['ipMode']})" if point.get("ipMode") else ""
    return f"{point.get('ip') or point.get('hostname', '')}{mode}"


def _endpoints(slices: Sequence[Object], port_name: str) -> str:
    found = [
        f"{endpoint['addresses'][0]}:{port.get('port')}"
        for each in slices
        for port in each.get("ports") or ()
        if port.get("name", "") == port_name
        for endpoint in each.get("endpoints") or ()
        if dig(endpoint, "conditions.ready", True)
    ]
    more = len(found) - _ENDPOINTS_SHOWN
    shown = ",".join(found[:_ENDPOINTS_SHOWN]) + (f" + {more} more..." if more > 0 else "")
    return shown if slices else "<none>"
