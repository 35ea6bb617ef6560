"""The table follows the caches, in transactions that the kernel takes."""

import random

import pytest
from support.dataplane import (
    Kernel,
    World,
    a_node,
    a_pod,
    a_policy,
    a_service,
    a_slice,
    an_endpoint,
    thing,
)

from wherry.rules import pod_network


def kernel_of(world):
    return Kernel(world.desired.table.resync_script(""))


def random_thing(chance):
    pick, number = chance.choice, chance.randrange(3)
    name, labels = f"n{number}", {"app": pick("ab")}
    address = f"10.244.{pick([1, 2])}.{chance.randrange(2, 5)}"
    protocol = {"protocol": pick(["TCP", "UDP"])}
    service = a_service(
        name,
        f"10.96.0.{number + 9}",
        type="LoadBalancer",
        ports=[{"port": pick([53, 80]), "nodePort": pick([0, 30000, 30001]), **protocol}],
        externalIPs=pick([[], ["192.0.2.9"], ["10.96.0.9"]]),
        balancers=pick([[], [{"ip": "192.0.2.9"}]]),
        loadBalancerSourceRanges=pick([[], ["10.0.0.0/8"]]),
        sessionAffinity=pick(["None", "ClientIP"]),
        externalTrafficPolicy=pick(["Cluster", "Local"]),
    )
    endpoints = [
        an_endpoint(f"10.244.1.{n}", pick(["node-1", "node-2"]))
        for n in chance.sample(range(2, 6), chance.randrange(4))
    ]
    ports = [{"name": "http", "containerPort": 80, "hostPort": 30000}]
    peers = [{pick(["podSelector", "namespaceSelector"]): {"matchLabels": labels}}]
    rule = {"from": peers, "to": peers, "ports": pick([[], [{"port": "http"}]])}
    return pick(
        [
            service,
            a_slice(*endpoints, service=name, ports=[{"port": 8080, **protocol}]),
            a_pod(name, address, labels=labels, ports=ports, nodeName=f"node-{pick([1, 2])}"),
            a_policy(name, **{pick(["ingress", "egress"]): [rule]}),
            a_node(number, f"10.244.{pick([1, 2, 3])}.0/28"),
            thing("Namespace", "shop", "", labels),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_small_steps_and_resyncs_end_where_a_fresh_start_would(seed):
    chance, world = random.Random(seed), World()
    kernel, table = kernel_of(world), world.desired.table
    for _ in range(60):
        for _ in range(chance.randint(1, 3)):
            (world.remove if chance.random() < 0.25 else world.put)(random_thing(chance))
        if chance.random() < 0.1:
            table.update_script()  # A transaction that failed.
            kernel.apply(table.resync_script(kernel.listing()))
        kernel.apply(table.update_script())
        assert kernel.state() == kernel_of(World(*world.things())).state()
        assert table.update_script() == []


def test_a_new_endpoint_is_a_few_lines_among_many_services():
    world = World()
    for n in range(200):
        endpoints = [an_endpoint(f"10.244.1.{k}") for k in range(2, 3 + n % 2)]
        world.put(a_service(f"s{n}", f"10.96.1.{n}"), a_slice(*endpoints, service=f"s{n}"))
    world.desired.table.update_script()
    world.put(a_slice(an_endpoint("10.244.1.2"), an_endpoint("10.244.1.9"), service="s0"))
    assert sorted(world.desired.table.update_script()) == [
        "add element ip wherry any-backends { 10.96.1.0 . 6 . 80 . 1 : 10.244.1.9 . 8080 }",
        "add element ip wherry any-frontends { 10.96.1.0 . 6 . 80 : goto any-of-2 }",
        "delete element ip wherry any-frontends { 10.96.1.0 . 6 . 80 }",
    ]


def test_a_resync_repairs_the_table_and_keeps_clients_with_their_backends():
    world = World(a_service(sessionAffinity="ClientIP"), a_slice(an_endpoint("10.244.1.2")))
    kernel, expected = kernel_of(world), kernel_of(world)
    (clients,) = (name for name in kernel.sets if name.startswith("clients-"))
    kernel.sets[clients]["10.244.2.2"] = expected.sets[clients]["10.244.2.2"] = ""
    kernel.apply(["add chain ip wherry stray", "add rule ip wherry senders goto stray"])
    kernel.apply(["flush map ip wherry any-frontends"])
    kernel.apply(world.desired.table.resync_script(kernel.listing()))
    assert kernel.state() == expected.state()


def test_no_text_of_a_user_reaches_a_script():
    text = 'EVIL"; flush ruleset\n'
    ports = [{"name": text, "port": 80, "containerPort": 80}]
    peers = [{"podSelector": {"matchLabels": {text: text}}}, {"ipBlock": {"cidr": text}}]
    rule = {"from": peers, "to": peers, "ports": [{"port": text}, {"protocol": text}]}
    world = World(
        a_service(text, ports=ports, sessionAffinity="ClientIP", externalIPs=[text]),
        a_slice(an_endpoint("10.244.1.2"), an_endpoint(text), service=text, ports=ports),
        a_pod(text, "10.244.1.2", text, {text: text}, ports),
        a_policy(text, text, ingress=[rule], egress=[rule]),
        a_node(2, text, text),
    )
    script = "\n".join(world.desired.table.resync_script(""))
    assert all(each in script for each in ("sticky-", "peers-", "named-"))
    assert "evil" not in script.lower()


def test_an_object_that_cannot_be_read_affects_no_other():
    world = World(a_service("bad", "10.96.0.8", ports=[7]), a_service())
    assert kernel_of(world).sets["any-frontends"]["10.96.0.7 . 6 . 80"] == "goto refuse"


def test_a_frontend_goes_to_its_rightful_then_its_oldest_claimant():
    def claimant(name, number, born):
        service = a_service(name, f"10.96.1.{number}", born, externalIPs=["10.96.0.7"])
        return service, a_slice(an_endpoint(f"10.244.1.{number}"), service=name)

    def backend():
        return kernel_of(world).sets["any-backends"]["10.96.0.7 . 6 . 80 . 0"]

    world = World(*claimant("young", 3, "2029"), *claimant("old", 4, "2028"))
    world.put(a_service(), a_slice(an_endpoint("10.244.1.2")))
    assert backend() == "10.244.1.2 . 8080"
    message = "10.96.0.7:80/TCP already leads to Service shop/web. Choose another address or port."
    assert ("old", "AddressInUse", message) in world.warnings
    world.remove(a_service())
    assert backend() == "10.244.1.4 . 8080"


def test_the_dns_service_leads_to_the_node_and_draws_no_warning():
    world = World(a_service("kube-dns", "10.96.0.10", ports=[{"port": 53, "protocol": "UDP"}]))
    assert kernel_of(world).sets["any-backends"]["10.96.0.10 . 17 . 53 . 0"] == "169.254.53.53 . 53"
    assert world.warnings == []


def test_a_host_port_on_another_address_draws_a_warning():
    ports = [{"containerPort": 80, "hostPort": 80, "hostIP": "127.0.0.1"}]
    ((name, reason, _),) = World(a_pod("web", "10.244.1.2", ports=ports)).warnings
    assert (name, reason) == ("web", "HostPortNotOpened")


def test_a_pod_is_guarded_before_it_has_an_address():
    link = pod_network.link_name("shop/new")
    kernel = kernel_of(World(a_policy(), a_pod("new", phase="Pending")))
    assert kernel.sets["ingress-links"] == {f'"{link}"': f"goto ingress-{link}"}
    assert kernel.chains[f"ingress-{link}"] == ["drop"]
