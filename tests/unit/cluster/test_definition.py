import random
from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest
from support.clusters import ROOT

from wherry.cluster import image, layout
from wherry.cluster.choices import Choices, settle
from wherry.cluster.definition import components
from wherry.cluster.settings import Settings, next_node_name, numbered_nodes, with_node
from wherry.failure import Failure

THREE = Settings("demo", numbered_nodes(3), network="10.201")


def some_cluster(seed):
    """After any history of nodes added and removed."""
    chance = random.Random(seed)
    settings = replace(THREE, offline=bool(seed % 2), simulated=chance.randrange(2))
    for _ in range(chance.randrange(30)):
        nodes = with_node(settings, next_node_name(settings))
        if chance.random() < 0.4:
            del nodes[chance.choice(list(nodes))]
        settings = replace(settings, nodes=nodes)
    return settings, {each: layout.container(settings, each) for each in components(settings)}


@pytest.mark.parametrize("seed", range(10))
def test_components_are_kept_apart(seed):
    _, containers = some_cluster(seed)

    def having(quality):
        return {name for name, each in containers.items() if quality(each)}

    assert having(lambda each: "store" in each.networks) == {"etcd", "apiserver"}
    assert list(containers["etcd"].networks) == ["store"]
    assert having(lambda each: each.binds) == {"cloud"}
    assert having(lambda each: each.ports) == {"apiserver", "cloud"}
    assert having(lambda each: each.privileged) == set()
    volumes = [name for each in containers.values() for name in each.volumes]
    assert len(volumes) == len(set(volumes))


@pytest.mark.parametrize("seed", range(10))
def test_fixed_addresses_are_distinct_and_never_handed_out_by_docker(seed):
    settings, containers = some_cluster(seed)
    networks = layout.networks(settings)
    fixed = [pair for each in containers.values() for pair in each.networks.items() if pair[1]]
    assert len(set(fixed)) == len(settings.nodes) + 3
    for name, address in fixed:
        assert ip_address(address) in ip_network(networks[name].subnet)
        assert ip_address(address) not in ip_network(networks[name].dynamic_range)


def test_offline_nodes_are_only_on_closed_networks():
    settings = replace(THREE, offline=True)
    [name] = layout.container(settings, "node-1").networks
    assert layout.networks(settings)[name].internal
    assert "com.docker.network.bridge.inhibit_ipv4" in layout.networks(settings)[name].options


def test_a_nodes_provider_id_names_its_container():
    node = layout.container(THREE, "node-2")
    assert node.name == "demo-node-2"
    assert "--provider-id=wherry://demo/demo-node-2" in node.command


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (Choices(), "cloud node-1 node-2 node-3"),
        (Choices(nodes=0), "cloud"),
        (Choices(nodes=1, fencing=False, simulated=5), "cloud simulator node-1"),
        (Choices(docker=False), "simulator"),
        (Choices(docker=False, simulated=0, nodes=0), ""),
    ],
)
def test_flags_choose_the_components(choices, expected):
    assert components(settle("demo", choices, None))[4:] == expected.split()


def test_only_the_flags_given_change_a_cluster():
    existing = replace(THREE, offline=True, api_port=7000)
    assert settle("demo", Choices(), existing) == existing
    assert settle("demo", Choices(fencing=False), existing) == replace(existing, fencing=False)


@pytest.mark.parametrize(
    ("choices", "existing", "complaint"),
    [
        (Choices(nodes=-1), None, "0 to 117 real nodes"),
        (Choices(nodes=500), None, "use --simulated"),
        (Choices(simulated=-1), None, "--simulated takes a number"),
        (Choices(docker=False, nodes=2), None, "--nodes needs containers"),
        (Choices(docker=False), THREE, "runs on Docker"),
        (Choices(offline=True), THREE, "is not offline"),
        (Choices(nodes=5), THREE, "wherry node add"),
    ],
)
def test_impossible_flags_are_refused(choices, existing, complaint):
    with pytest.raises(Failure, match=complaint):
        settle("demo", choices, existing)


@pytest.mark.parametrize("name", ["", "../x", "A", "a b", "x" * 31, "etcd", "etcd-1", "admin"])
def test_a_node_cannot_take_a_name_that_means_something_else(name):
    with pytest.raises(Failure, match="name"):
        with_node(THREE, name)


def test_every_component_and_no_key_goes_into_the_image():
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests", "benchmarks"}
    assert folders == {"wherry", *image.COMPONENTS}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == folders
