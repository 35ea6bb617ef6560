"""A Service that leads nowhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from wherry.api import kinds
from wherry.api.objects import (
    Key,
    Object,
    conditions_of,
    dig,
    key_of,
    labels_of,
    name_of,
    namespace_of,
)
from wherry.api.selectors import Selector
from wherry.api.types import Pod, Service
from wherry.rules import endpoints
from wherry.rules.pods import all_containers, is_alive, is_ready

from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import on, patch, workload_of
from .inquiry import Inquiry
from .probes import probed_ports
from .view import Hidden
from .words import count, listed

_WORKLOADS: list[kinds.Kind[Object]] = [kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.DAEMON_SETS]
_BUILT_IN = {  # No pods are behind these.
    Key("default", "kubernetes"): "the API server",
    Key("kube-system", "kube-dns"): "each node's proxy",
}
_INCIDENTAL = ("-hash", "-template-generation", "/pod-name", "/pod-index", "controller-uid")


def examine(ask: Inquiry, service: Service) -> Iterator[Finding]:
    if service["spec"].get("type") == "ExternalName" or _answerer(service):
        return
    yield from _balancer(ask, service)
    if not endpoints.selector_of(service):
        yield from _by_hand(ask, service)
    elif not (pods := backends(ask, service)):
        yield from _selects_nothing(ask, service)
    else:
        yield from _wrong_ports(service, pods)
        ill = ask.into(*pods)
        yield from map(Finding.as_note, ill) if any(map(is_ready, pods)) else ill


def standing(ask: Inquiry, service: Service) -> str:
    if service["spec"].get("type") == "ExternalName":
        return f"is another name for {service['spec'].get('externalName')}"
    if who := _answerer(service):
        return f"is answered by {who}"
    if not endpoints.selector_of(service):
        return f"has no selector, and {count(_ready_endpoints(ask, service), 'ready endpoint')}"
    if not (pods := backends(ask, service)):
        return "selects no pod"
    ready = sum(map(is_ready, pods))
    if ready == len(pods):
        return f"selects {count(ready, 'ready pod')}"
    return f"has {ready} of {count(len(pods), 'pod')} ready"


def backends(ask: Inquiry, service: Service) -> list[Pod]:
    if not (labels := endpoints.selector_of(service)):
        return []
    pods = ask.selected(kinds.PODS, namespace_of(service), Selector.equal_to(labels))
    return [each for each in pods if is_alive(each)]


def lasting(labels: Mapping[str, str]) -> dict[str, str]:
    """Without those that a controller gives to one pod, or to one version's."""
    return {key: value for key, value in labels.items() if not key.endswith(_INCIDENTAL)}


def _answerer(service: Service) -> str:
    return _BUILT_IN.get(key_of(service), "")


def _ready_endpoints(ask: Inquiry, service: Service) -> int:
    mine = Selector.equal_to({endpoints.SERVICE_NAME_LABEL: name_of(service)})
    slices = ask.selected(kinds.ENDPOINT_SLICES, namespace_of(service), mine)
    return sum(endpoints.is_ready(each) for part in slices for each in part.get("endpoints") or ())


def _by_hand(ask: Inquiry, service: Service) -> Iterator[Finding]:
    if not _ready_endpoints(ask, service):
        select = patch(ref(service), {"spec": {"selector": {"KEY": "VALUE"}}})
        yield finding(
            "no-selector",
            f'The Service "{name_of(service)}" has no selector, and nobody has given it endpoints.',
            Fix("Select its pods by their labels:", select),
            Fix("Or create an EndpointSlice for it."),
        )


def _selects_nothing(ask: Inquiry, service: Service) -> Iterator[Finding]:
    wanted, namespace, me = endpoints.selector_of(service), namespace_of(service), ref(service)
    selector = Selector.equal_to(wanted)
    for workload in (each for kind in _WORKLOADS for each in ask.visible(kind, namespace)):
        if selector.matches(labels_of(workload["spec"]["template"])):
            if dig(workload, "spec.replicas") == 0:
                summary = f"{ref(workload)} is scaled to 0, so its Service has no pods."
                fix = Fix("Scale it up:", on(ref(workload), "scale", "--replicas=1"))
                yield finding("scaled-to-zero", summary, fix, at=ref(workload))
                return
            if found := ask.into(workload):
                yield from found
                return
    summary = f'No pod has the labels that the Service "{me.name}" selects: {selector}.'
    pods = [each for each in ask.all(kinds.PODS, namespace) if is_alive(each)]
    if not (near := _nearest(wanted, pods)):
        fix = Fix("Start pods with those labels, or correct spec.selector.")
        yield finding("no-backends", summary, *_elsewhere(ask, service, selector), fix, scope=me)
        return
    pod, change = near
    has = listed(f"{key}={value}" for key, value in change.items() if value is not None)
    lacks = listed(f"{key}={wanted[key]}" for key in change if key in wanted)
    difference = f"has {has}, not {lacks}" if has else f"has all of them but {lacks}"
    yield finding(
        "selector-mismatch",
        summary,
        Evidence("nearest", f"{workload_of(ask, pod)} {difference}"),
        Fix("If that is the one, select it:", patch(me, {"spec": {"selector": change}})),
        scope=me,
    )


def _nearest(
    wanted: Mapping[str, str], pods: Sequence[Pod]
) -> tuple[Pod, dict[str, str | None]] | None:
    """The pod whose labels are most like these, and the patch that would make them match it."""
    best, least = None, 0.55
    distinct = {tuple(lasting(labels_of(pod)).items()): pod for pod in pods}
    likeness: dict[tuple[tuple[str, str], tuple[str, str]], float] = {}
    for labels, pod in distinct.items():
        change: dict[str, str | None] = {}
        total = 0.0
        for term in wanted.items():
            related = [each for each in labels if each[0] == term[0] or each[1] == term[1]]
            for each in related:
                if (term, each) not in likeness:
                    likeness[term, each] = _likeness(term, each)
            label = max(related, key=lambda each: likeness[term, each], default=None)
            total += likeness[term, label] if label else 0.25
            if label != term:
                change |= {term[0]: None} | dict([label] if label else [])
        if total / len(wanted) > least:
            best, least = (pod, change), total / len(wanted)
    return best


def _likeness(term: tuple[str, str], label: tuple[str, str]) -> float:
    """They share the key or the value. The same value under another key is a likely slip."""
    if term[0] != label[0]:
        return 0.6 + 0.3 * SequenceMatcher(None, term[0], label[0]).ratio()
    return 0.25 + 0.75 * SequenceMatcher(None, term[1].lower(), label[1].lower()).ratio()


def _elsewhere(ask: Inquiry, service: Service, selector: Selector) -> Iterator[Evidence]:
    with suppress(Hidden):
        others = {namespace_of(each) for each in ask.selected(kinds.PODS, "", selector)}
        if names := listed(sorted(others - {namespace_of(service)})):
            text = f"there are such pods in {names}, but a Service sees only its own namespace"
            yield Evidence("elsewhere", text)


def _wrong_ports(service: Service, pods: Sequence[Pod]) -> Iterator[Finding]:
    """A program may listen on a port that it does not declare, so a number is only suspect."""
    containers = [each for pod in pods for each in all_containers(pod["spec"])]
    declared = {
        (port["containerPort"], port.get("protocol", "TCP")): port.get("name", "")
        for each in containers
        for port in each.get("ports", ())
    }
    ports, me = service["spec"].get("ports", ()), ref(service)
    for index, port in enumerate(ports):
        target, protocol = port["targetPort"], port["protocol"]
        if isinstance(target, str):
            if any(endpoints.target_port(port, pod) for pod in pods):
                continue
            fault = f'a {protocol} port named "{target}", and its pods have none'
        elif (
            not declared
            or (target, protocol) in declared
            or (protocol == "TCP" and any(target in probed_ports(each) for each in containers))
        ):
            continue
        else:
            fault = f"{protocol} port {target}, which its pods do not declare"
        used = {endpoints.target_port(each, pods[0]) for each in ports}
        spare = [number for number, its in declared if its == protocol and number not in used]
        offered = (f"{n}/{its}" + f" ({name})" * bool(name) for (n, its), name in declared.items())
        value = spare[0] if spare else "PORT"
        change = [{"op": "replace", "path": f"/spec/ports/{index}/targetPort", "value": value}]
        is_headless = service["spec"].get("clusterIP") == "None"  # Clients choose the port.
        is_doubtful = is_headless or (isinstance(target, int) and not spare and len(ports) > 1)
        yield finding(
            "wrong-target-port",
            f'The Service "{me.name}" sends port {port["port"]} to {fault}.',
            Evidence("pods declare", listed(offered) or "no ports"),
            Fix("Aim it at the port that they listen on:", patch(me, change, "json")),
            level=Level.HEALTHY if is_doubtful else Level.BROKEN,
            scope=me,
        )


def _balancer(ask: Inquiry, service: Service) -> Iterator[Finding]:
    spec = service["spec"]
    if spec.get("type") != "LoadBalancer" or dig(service, "status.loadBalancer.ingress"):
        return
    what = f'The load balancer of "{name_of(service)}"'
    refusal = next((e for e in conditions_of(service) if e["reason"] == "NotPublished"), None)
    if event := refusal or ask.last_event(service, "SyncLoadBalancerFailed"):
        fix = Fix("If its port is taken on the host, free it or give the Service another.")
        says = Evidence("cloud", event.get("message", ""))
        yield finding("no-load-balancer", f"{what} cannot be made.", says, fix)
    else:
        who = spec.get("loadBalancerClass") or "the cloud controller"
        summary = f"{what} has yet to get an address from {who}."
        yield finding("balancer-pending", summary, level=Level.WAITING)
