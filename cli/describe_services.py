"""Descriptions of Services and Ingresses, with the endpoints behind each port."""

from collections.abc import Sequence

from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import ENDPOINT_SLICES, SERVICES
from wherry.api.objects import Key, Object, dig, labels_of, name_of, namespace_of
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
    if points := dig(thing, "status.loadBalancer.ingress"):
        yield f"LoadBalancer Ingress:\t{', '.join(map(_ingress, points))}"
    slices = _slices_of(client, thing)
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


def ingress(client: BlockingClient, thing: Object) -> Lines:
    spec, namespace = thing["spec"], namespace_of(thing)
    points = dig(thing, "status.loadBalancer.ingress", ())
    fallback = _backend(client, namespace, spec.get("defaultBackend"))
    yield f"Name:\t{name_of(thing)}"
    yield from text.assignments("Labels", labels_of(thing))
    yield f"Namespace:\t{namespace}"
    yield f"Address:\t{','.join(sorted(set(map(_ingress, points))))}"
    yield f"Ingress Class:\t{spec.get('ingressClassName', '<none>')}"
    yield f"Default backend:\t{fallback}"
    secured = (
        (each.get("secretName"), ",".join(each.get("hosts", ()))) for each in spec.get("tls", ())
    )
    yield from text.section(
        "TLS",
        (
            f"{name} terminates {hosts}" if name else f"SNI routes {hosts}"
            for name, hosts in secured
        ),
    )
    yield "Rules:"
    yield from text.table("Host\tPath\tBackends", [])
    rules = [each for each in spec.get("rules", ()) if "http" in each]
    for rule in rules:
        yield f"  {rule.get('host', '*')}\t"
        for path in rule["http"]["paths"]:
            yield f"    \t{path.get('path', '')} \t{_backend(client, namespace, path['backend'])}"
    if not rules:
        yield f"  *\t*\t{fallback}"
    yield from text.annotations(thing)


def _backend(client: BlockingClient, namespace: str, backend: Object | None) -> str:
    if backend is None:
        return "<default>"
    if other := backend.get("resource"):
        group = other.get("apiGroup", "<none>")
        return f"APIGroup: {group}, Kind: {other['kind']}, Name: {other['name']}"
    name, port = backend["service"]["name"], backend["service"]["port"]
    wanted = port.get("number") or port.get("name")
    try:
        found = client.get(SERVICES, Key(namespace, name))
    except (Forbidden, NotFound) as error:
        return f"{name}:{wanted} (<error: {error.message}>)"
    ports = found["spec"].get("ports", ())
    called = next((p.get("name", "") for p in ports if wanted in (p["port"], p.get("name"))), "")
    return f"{name}:{wanted} ({_endpoints(_slices_of(client, found), called)})"


def _slices_of(client: BlockingClient, thing: Object) -> Sequence[Object]:
    labels = f"kubernetes.io/service-name={name_of(thing)}"
    return text.related(client, ENDPOINT_SLICES, namespace=namespace_of(thing), labels=labels)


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
