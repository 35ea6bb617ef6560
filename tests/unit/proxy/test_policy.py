"""What NetworkPolicies decide, and that the rules for the kernel decide the same."""

import random
import re
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network
from itertools import product

import pytest
from support.dataplane import Kernel, a_pod, a_policy

from wherry.api.objects import Key
from wherry.proxy.context import NODE_DNS_ADDRESS
from wherry.proxy.guards import Guards
from wherry.proxy.policy_rules import gates
from wherry.proxy.table import Set, Table
from wherry.rules.network_policy import (
    Party,
    Policy,
    Rule,
    decide,
    dns_party,
    ingress_party,
    parse_policy,
    pod_party,
)
from wherry.rules.pod_network import CLUSTER_DNS_ADDRESS, link_name


def party(name, address, namespace="shop", http=80, **fields):
    ports = [{"name": "http", "containerPort": http}]
    return pod_party(
        a_pod(name, address, namespace, {"app": name}, ports, **fields), {"is": namespace}
    )


WEB, DB = party("web", "10.244.1.2"), party("db", "10.244.1.3", http=81)
GUEST = party("web", "10.244.2.2", "other", nodeName="node-2")
OUTSIDE = Party(IPv4Address("192.0.2.77"))
DNS = dns_party(CLUSTER_DNS_ADDRESS, {"is": "kube-system"})
INGRESS = ingress_party(IPv4Address("10.244.1.0"), {"is": "kube-system"})
PARTIES = {"web": WEB, "guest": GUEST, "outside": OUTSIDE, "dns": DNS, "ingress": INGRESS}


def pods(**labels):
    return {"podSelector": {"matchLabels": labels}}


def namespace(name):
    return {"namespaceSelector": {"matchLabels": {"is": name}}}


def block(cidr, *holes):
    return {"ipBlock": {"cidr": cidr, "except": holes}}


PEERS = [
    ([], "web guest outside dns ingress"),
    ([pods()], "web"),
    ([pods(app="web")], "web"),
    ([namespace("other")], "guest"),
    ([{"namespaceSelector": {}}], "web guest dns ingress"),
    ([{"namespaceSelector": {}, **pods(app="web")}], "web guest"),
    ([namespace("other") | pods(app="db")], ""),
    ([namespace("other"), pods(app="web")], "web guest"),
    ([namespace("kube-system")], "dns ingress"),
    ([{"namespaceSelector": {}, **pods(**{"k8s-app": "kube-dns"})}], "dns"),
    ([block("0.0.0.0/0", "10.0.0.0/8")], "outside"),
    ([block("0.0.0.0/0", "169.254.0.0/16", "10.244.1.0/24")], "guest outside dns"),
    ([block("::/0")], ""),
    ([block("0.0.0.0/0", "010.0.0.0/8")], ""),
]
PORTS = [
    ([], "TCP/53 TCP/80 TCP/81 UDP/53 UDP/80 UDP/81"),
    ([{"port": 80}], "TCP/80"),
    ([{"protocol": "UDP"}], "UDP/53 UDP/80 UDP/81"),
    ([{"port": 53, "endPort": 80}, {"port": 53, "protocol": "UDP"}], "TCP/53 TCP/80 UDP/53"),
    ([{"port": "http"}], "TCP/81"),
    ([{"port": "http", "protocol": "UDP"}], ""),
    ([{"port": "dns", "protocol": "UDP"}], ""),
    ([{"port": 0}], ""),
]
TRIED = list(product(["TCP", "UDP"], [53, 80, 81]))


@pytest.mark.parametrize(("peers", "admitted"), PEERS)
def test_peers(peers, admitted):
    spec = pods(app="db") | {"ingress": [{"from": peers}], "egress": [{"to": peers}]}
    policies = [parse_policy(a_policy(**spec))]
    for name, peer in PARTIES.items():
        assert decide(policies, peer, DB, "TCP", 80).allowed == (name in admitted.split()), name
        assert decide(policies, DB, peer, "TCP", 80).allowed == (name in admitted.split()), name


@pytest.mark.parametrize(("ports", "opened"), PORTS)
@pytest.mark.parametrize("direction", ["ingress", "egress"])
def test_ports(direction, ports, opened):
    spec = {"policyTypes": [direction.capitalize()], direction: [{"ports": ports}]}
    policies = [parse_policy(a_policy(**spec))]
    passing = [f"{p}/{n}" for p, n in TRIED if decide(policies, WEB, DB, p, n).allowed]
    assert passing == opened.split()


def test_a_decision_names_the_policies_that_isolate_and_those_that_allow():
    closed = parse_policy(a_policy("closed", policyTypes=["Ingress", "Egress"]))
    opening = parse_policy(a_policy("opening", ingress=[{}]))
    decision = decide([opening, closed], WEB, DB, "TCP", 80)
    assert decision.ingress.isolated_by == (Key("shop", "closed"), Key("shop", "opening"))
    assert decision.ingress.allowed_by == (Key("shop", "opening"),)
    assert (decision.egress.isolated_by, decision.allowed) == ((Key("shop", "closed"),), False)


@pytest.mark.parametrize(
    ("source", "allowed"),
    [
        pytest.param(DB, True, id="itself"),
        pytest.param(party("agent", "192.0.2.1", hostNetwork=True), True, id="its node"),
        pytest.param(
            party("agent", "192.0.2.2", hostNetwork=True, nodeName="n"), False, id="another"
        ),
        pytest.param(WEB, False, id="a pod on its node"),
        pytest.param(INGRESS, False, id="the Ingress on its node"),
    ],
)
def test_who_passes_a_policy_that_denies_all(source, allowed):
    assert decide([parse_policy(a_policy())], source, DB, "TCP", 80).allowed == allowed


def test_a_finished_pod_lends_its_rights_to_no_address():
    assert party("web", "10.244.1.2", phase="Succeeded").address is None


def passes(kernel, direction, pod, packet):
    """Walks a pod's chain as the kernel would."""

    def holds(field, negated, value):
        if value.startswith("@"):
            key = " . ".join(str(packet.get(each)) for each in field.split(" . "))
            return key in kernel.sets[value[1:]]
        if field.startswith("ip"):
            return (packet[field] in IPv4Network(value)) != bool(negated)
        bounds = [int(each) for each in value.split("-")]
        return field in packet and bounds[0] <= packet[field] <= bounds[-1]

    verdict = kernel.sets[f"{direction}-links"][f'"{link_name(pod.uid)}"']
    for rule in ["accept"] if verdict == "accept" else kernel.chains[verdict.split()[1]]:
        matches = re.findall(r"(\w+ \w+(?: \. \w+ \w+)?) (!= )?(\S+) ", rule)
        if all(holds(*each) for each in matches):
            return rule.endswith("accept")
    raise AssertionError("a pod's chain must end in a verdict")


def random_policy(chance, name):
    def rules(side):
        return [
            {side: chance.choice(PEERS)[0], "ports": chance.choice(PORTS)[0]}
            for _ in range(chance.randrange(4))
        ]

    types = chance.choice([["Ingress"], ["Egress"], ["Ingress", "Egress"]])
    selector = chance.choice([pods(), pods(app="db")])
    spec = {"policyTypes": types, "ingress": rules("from"), "egress": rules("to"), **selector}
    return parse_policy(a_policy(name, **spec))


def guard(table, policies, parties):
    guards = Guards(table, WEB.node)
    guards.put_system(DNS, [INGRESS])
    for policy in policies:
        guards.put_policy(policy.key, policy)
    for party in parties:
        guards.put_party(Key(party.namespace, party.uid), party)
    guards.catch_up()
    return guards


@pytest.mark.parametrize("seed", range(20))
def test_guards_kept_change_by_change_equal_those_made_afresh(seed):
    chance, table, policies, parties = random.Random(seed), Table(), {}, {}
    guards = guard(table, [], [])
    for _ in range(40):
        name, each = chance.choice("ab"), chance.choice([WEB, DB, GUEST])
        if chance.random() < 0.3:
            policies[name] = random_policy(chance, name) if chance.random() < 0.8 else None
            guards.put_policy(Key("shop", name), policies[name])
        else:
            changed = replace(each, labels=DB.labels), replace(each, address=WEB.address)
            key = Key(each.namespace, each.uid)
            parties[key] = chance.choice([None, each, *changed, replace(each, node="node-3")])
            guards.put_party(key, parties[key])
        if chance.random() < 0.5:
            guards.catch_up()
            guard(fresh := Table(), filter(None, policies.values()), filter(None, parties.values()))
            assert set(table.entries()) == set(fresh.entries())


def test_a_pod_elsewhere_costs_one_test_for_each_set_in_use(monkeypatch):
    def admitting_all(app):
        rules = [{"from": [{"namespaceSelector": {}}]}]
        return parse_policy(a_policy(app, ingress=rules, **pods(app=app)))

    table, tests = Table(), []
    crowd = [replace(GUEST, uid=f"u{n}", address=GUEST.address + n) for n in range(1, 200)]
    guards = guard(table, map(admitting_all, ["web", *"abcdefgh"]), [WEB, *crowd])
    table.update_script()
    monkeypatch.setattr(Rule, "admits", lambda _, party: not tests.append(party))
    monkeypatch.setattr(Policy, "isolates", lambda _, party, __: tests.append(party))
    guards.put_party(Key("other", "new"), GUEST)
    guards.catch_up()
    assert tests == [GUEST]
    [command] = table.update_script()
    assert command.startswith("add element")
    assert str(GUEST.address) in command


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_and_decide_agree(seed):
    chance, table = random.Random(seed), Table()
    policies = [random_policy(chance, name) for name in "ab"]
    table.put("frame", [*gates(), Set("hairpins", "any"), Set("own-ingress", "any")])
    guard(table, policies, [WEB, DB, GUEST])
    kernel = Kernel(table.resync_script(""))
    sources, targets = [WEB, DB, GUEST, OUTSIDE, INGRESS], [WEB, DB, GUEST, OUTSIDE, DNS]
    for source, target, (protocol, port) in product(sources, targets, TRIED):
        if source is target or (target is DNS and port != 53):
            continue
        packet = {
            "ip saddr": source.address,
            "ip daddr": NODE_DNS_ADDRESS if target is DNS else target.address,
            f"{protocol.lower()} dport": port,
        }
        guarded = [
            each for each in (("egress", source), ("ingress", target)) if each[1] in (WEB, DB)
        ]
        expected = decide(policies, source, target, protocol, port).allowed
        assert all(passes(kernel, *each, packet) for each in guarded) == expected, packet
