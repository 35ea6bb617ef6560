"""Whether one pod can reach others, and which NetworkPolicy decides."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wherry.api.kinds import NAMESPACES, NETWORK_POLICIES, NODES
from wherry.api.objects import Json, Key, Object, dig, encode, labels_of, namespace_of
from wherry.api.types import Pod, Service, ServicePort
from wherry.rules import network_policy as rules
from wherry.rules.endpoints import target_port
from wherry.rules.network_policy import Direction, Party, Policy
from wherry.rules.pod_network import CLUSTER_DNS_ADDRESS, ingress_source, parse_network
from wherry.rules.pods import node_name

from .findings import Evidence, Finding, Fix, Ref, finding, ref
from .inquiry import Inquiry
from .services import backends, lasting
from .view import Hidden
from .words import listed

NAME_LABEL = "kubernetes.io/metadata.name"


class Attempt(NamedTuple):
    pod: Pod
    protocol: str
    port: int


class Outcome(NamedTuple):
    findings: list[Finding]
    allowed_by: set[Key]
    passed: list[Attempt]


def to_service(ask: Inquiry, service: Service, ports: Sequence[ServicePort]) -> list[Attempt]:
    """A policy sees the pod and the port behind the Service."""
    pairs = ((pod, port) for pod in backends(ask, service) for port in ports)
    return [Attempt(pod, p["protocol"], n) for pod, p in pairs if (n := target_port(p, pod))]


def from_pod(ask: Inquiry, source: Pod, attempts: Sequence[Attempt]) -> Outcome:
    outcome, spaces = Outcome([], set(), []), {namespace_of(each.pod) for each in attempts}
    policies = _policies(ask, namespace_of(source), *spaces)
    party = _party(ask, source, policies)
    for pod, protocol, port in attempts:
        target = _party(ask, pod, policies)
        decision = rules.decide(policies, party, target, protocol, port)
        if decision.allowed:
            outcome.passed.append(Attempt(pod, protocol, port))
        outcome.allowed_by.update(decision.egress.allowed_by, decision.ingress.allowed_by)
        for each in _denials(policies, decision, party, target, protocol, port, ref(source)):
            outcome.findings.append(each.under(ref(pod)))
    return outcome


def lookups(ask: Inquiry, source: Pod) -> Iterator[Finding]:
    """The usual surprise of a first egress policy: names no longer resolve."""
    policies = _policies(ask, namespace_of(source))
    party = _party(ask, source, policies)
    dns = rules.dns_party(CLUSTER_DNS_ADDRESS, _labels(ask, rules.SYSTEM_NAMESPACE, policies))
    if not (ruling := rules.decide(policies, party, dns, "UDP", 53).egress).allowed:
        yield finding(
            "dns-blocked",
            f"{ref(source)} cannot look up names: {_keeping(ruling.isolated_by)} it from DNS.",
            *_readings(policies, ruling, "egress", dns, dns, "UDP", 53),
            _opening("egress", party, dns, [("UDP", 53), ("TCP", 53)]),
            at=Ref("NetworkPolicy", *ruling.isolated_by[0]),
        )


def from_ingress(ask: Inquiry, service: Service, port: ServicePort) -> Iterator[Finding]:
    policies = _policies(ask, namespace_of(service))
    for pod, protocol, number in to_service(ask, service, [port]) if policies else ():
        if pod_range := parse_network(dig(ask.get(NODES, "", node_name(pod)), "spec.podCIDR", "")):
            system = _labels(ask, rules.SYSTEM_NAMESPACE, policies)
            source = rules.ingress_party(ingress_source(pod_range), system)
            target = _party(ask, pod, policies)
            decision = rules.decide(policies, source, target, protocol, number)
            who = "the Ingress controller"
            for each in _denials(policies, decision, source, target, protocol, number, who):
                yield each.under(ref(pod))


def _policies(ask: Inquiry, *namespaces: str) -> list[Policy]:
    found = (each for name in set(namespaces) for each in ask.all(NETWORK_POLICIES, name))
    return [rules.parse_policy(each) for each in found]


def _party(ask: Inquiry, pod: Pod, policies: Sequence[Policy]) -> Party:
    return rules.pod_party(pod, _labels(ask, namespace_of(pod), policies))


def _labels(ask: Inquiry, namespace: str, policies: Sequence[Policy]) -> Mapping[str, str]:
    """A hidden namespace still has its name as a label, and that is all that most policies ask."""
    try:
        return labels_of(ask.get(NAMESPACES, "", namespace) or {})
    except Hidden:
        every_rule = (rule for each in policies for its in each.rules.values() for rule in its)
        for peer in (peer for rule in every_rule for peer in rule.peers or ()):
            spaces = peer.namespaces if isinstance(peer, rules.PodPeers) else ""
            if not isinstance(spaces, str) and {r.key for r in spaces.requirements} - {NAME_LABEL}:
                raise
        return {NAME_LABEL: namespace}


def _denials(
    policies: Sequence[Policy],
    decision: rules.Decision,
    source: Party,
    target: Party,
    protocol: str,
    port: int,
    who: object,
) -> Iterator[Finding]:
    sides: list[tuple[Direction, rules.Ruling, Party, Party, str]] = [
        ("egress", decision.egress, source, target, f"{who} from connecting out to"),
        ("ingress", decision.ingress, target, source, f"{who} out of"),
    ]
    for direction, ruling, subject, peer, verdict in sides:
        if not ruling.allowed:
            summary = f"{_keeping(ruling.isolated_by)} {verdict} {protocol} port {port} of the pod."
            yield finding(
                f"{direction}-denied",
                summary,
                *_readings(policies, ruling, direction, peer, target, protocol, port),
                _opening(direction, subject, peer, [(protocol, port)]),
                at=Ref("NetworkPolicy", *ruling.isolated_by[0]),
            )


def _keeping(keys: Sequence[Key]) -> str:
    names = listed(f'"{each.name}"' for each in keys)
    return f"NetworkPolicy {names} keeps" if len(keys) == 1 else f"NetworkPolicies {names} keep"


def _readings(
    policies: Sequence[Policy],
    ruling: rules.Ruling,
    direction: Direction,
    peer: Party,
    target: Party,
    protocol: str,
    port: int,
) -> Iterator[Evidence]:
    """For each policy that isolates the pod, where each of its rules falls short."""
    for policy in (each for each in policies if each.key in ruling.isolated_by):
        lines = [f"selects {_pods(policy.pods)}, and allows {direction} only as its rules say"]
        for number, rule in enumerate(policy.rules[direction], 1):
            if rule.admits(peer):
                ports = (f"{each.protocol} {each.name or each.first}" for each in rule.ports or ())
                lines.append(f"rule {number} fits the pod, but opens only {listed(ports)}")
            else:
                also = "" if rule.covers(target, protocol, port) else ", and for other ports"
                peers = listed(map(_peer, rule.peers or ())) or "nobody"
                lines.append(f"rule {number} is for {peers}{also}")
        if not policy.rules[direction]:
            lines = [f"selects {_pods(policy.pods)}, and has no rule that allows any {direction}"]
        yield Evidence(policy.key.name, "\n".join(lines))
    labels = ",".join(f"{key}={value}" for key, value in peer.labels.items()) or "no labels"
    side = "source" if direction == "ingress" else "target"
    yield Evidence(f"the {side}", f"has {labels}, in the namespace {peer.namespace or '(none)'}")


def _pods(selector: object) -> str:
    return f"pods with {selector}" if str(selector) else "all pods"


def _peer(peer: rules.Block | rules.PodPeers) -> str:
    if isinstance(peer, rules.Block):
        return f"addresses in {peer.network}"
    if isinstance(peer.namespaces, str):
        return f"{_pods(peer.pods)} in {peer.namespaces}"
    spaces = f"namespaces with {peer.namespaces}" if str(peer.namespaces) else "any namespace"
    return f"{_pods(peer.pods)} in {spaces}"


def _opening(
    direction: Direction, subject: Party, peer: Party, ports: list[tuple[str, int]]
) -> Fix:
    """Policies only add up, so a new one opens this way and leaves the others as they are."""
    other: Object = {
        "namespaceSelector": {"matchLabels": {NAME_LABEL: peer.namespace}},
        "podSelector": _selecting(peer),
    }
    if not peer.namespace:
        other = {"ipBlock": {"cidr": f"{peer.address}/32"}}
    rule = {
        "from" if direction == "ingress" else "to": [other],
        "ports": [{"protocol": protocol, "port": port} for protocol, port in ports],
    }
    policy = {
        "apiVersion": NETWORK_POLICIES.api_version,
        "kind": NETWORK_POLICIES.name,
        "metadata": {"generateName": f"allow-{direction}-", "namespace": subject.namespace},
        "spec": {
            "podSelector": _selecting(subject),
            "policyTypes": [direction.capitalize()],
            direction: [rule],
        },
    }
    create = f"echo {shlex.quote(encode(policy).decode())} | wherry create -f -"
    if not (subject.labels and (peer.labels or not peer.namespace)):
        return Fix(
            "Add a policy that allows it. With no labels to go by, this takes all pods:", create
        )
    return Fix("Add a policy that allows it between pods with these labels:", create)


def _selecting(party: Party) -> Json:
    return {"matchLabels": lasting(party.labels)}
