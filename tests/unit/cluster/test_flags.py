"""What `up`'s flags for ports, mounts, nodes and drills come to."""

import json
import socket
from dataclasses import replace

import pytest

from wherry.cluster import layout
from wherry.cluster.choices import Choices, idle_flags, settle
from wherry.cluster.home import RECORD, Home
from wherry.cluster.mounts import Mount
from wherry.cluster.ports import free_ports, with_free_ports
from wherry.cluster.settings import Settings
from wherry.cluster.traits import Traits
from wherry.cluster.way_out import AUTHORITIES_FILE, ENVIRONMENT_FILE, node_files
from wherry.failure import Failure


def made(component, **choices):
    settings = replace(settle("demo", Choices(**choices), None), network="10.201")
    return layout.container(settings, component)


@pytest.mark.parametrize(
    ("choices", "component", "flag"),
    [
        ({"fencing": False}, "cloud", "--no-fencing"),
        ({"ingress": False}, "apiserver", "--no-ingress"),
        ({"ingress": False}, "node-1", "--no-ingress"),
        ({"ports": ["53:30053/UDP"]}, "cloud", "--forward=11002:30053/udp"),
        ({"node_timeout_seconds": 8}, "node-1", "--heartbeat-seconds=2.0"),
        ({"node_timeout_seconds": 8}, "controllers", "--node-grace-seconds=8"),
        ({"node_timeout_seconds": 8}, "apiserver", "--toleration-seconds=8"),
        ({"traits": Traits(labels=["a=b"])}, "node-3", "--label=a=b"),
        ({"traits": Traits(taints=["a:NoSchedule@node-2"])}, "node-2", "--taint=a:NoSchedule"),
        ({"traits": Traits(capacity=["cpu=9"]), "simulated": 1}, "simulator", "--capacity=cpu=9"),
    ],
)
def test_a_flag_reaches_its_component(choices, component, flag):
    assert flag in made(component, **choices).command
    assert flag not in made(component, simulated=1).command


def test_a_trait_for_one_node_is_not_anothers():
    assert "--label=a=b" not in made("node-1", traits=Traits(["a=b@node-2"])).command


def test_only_what_is_wanted_is_published():
    assert made("cloud", ingress=False, ports=["80:30080"]).ports == {"11000/tcp": 80}


def test_nodes_know_the_host_unless_offline():
    assert made("node-1").hosts[layout.HOST_NAME] == "host-gateway"
    assert layout.HOST_NAME not in made("node-1", offline=True).hosts


def test_a_mount_is_kept_by_its_absolute_path(tmp_path, monkeypatch):
    (folder := tmp_path / "a:b c").mkdir()
    monkeypatch.chdir(tmp_path)
    node = made("node-1", mounts=["a:b c:/mnt//x/:ro", ".:/mnt/y"])
    assert node.mounts == [
        Mount(str(folder), "/mnt/x", True),
        Mount(str(tmp_path), "/mnt/y", False),
    ]


@pytest.mark.parametrize(
    ("choices", "complaint"),
    [
        ({"ports": ["80"]}, "HOST:NODEPORT"),
        ({"ports": ["80:70000"]}, "from 1 to 65535"),
        ({"ports": ["80:80/sctp"]}, "HOST:NODEPORT"),
        ({"ports": ["80:80"], "docker": False}, "--port needs containers"),
        ({"http_port": 0}, "is not a port"),
        ({"mounts": [".:data"]}, "absolute path"),
        ({"mounts": ["no-such-folder:/mnt"]}, "does not exist"),
        ({"mounts": [".:/mnt/../var"]}, "a node needs"),
        ({"mounts": [".:/etc/wherry/x"]}, "a node needs"),
        ({"mounts": [".:/mnt", "..:/mnt/"]}, "twice"),
        ({"node_timeout_seconds": 1}, "from 4 seconds"),
        ({"traits": Traits(labels=["a"])}, "KEY=VALUE"),
        ({"traits": Traits(labels=["a=b c"])}, "a valid label"),
        ({"traits": Traits(labels=["a=b@node-9"])}, "none of the nodes"),
        ({"traits": Traits(taints=["a=b"])}, "EFFECT is one of"),
        ({"traits": Traits(taints=["a=b:NoExecute", "a:NoExecute@node-1"])}, "two taints"),
        ({"traits": Traits(capacity=["memory=16g"])}, "not a quantity"),
        ({"traits": Traits(capacity=["cpu=-1"])}, "negative"),
        ({"traits": Traits(capacity=["pods=1.5"])}, "whole number"),
    ],
)
def test_bad_flags_are_refused(choices, complaint):
    with pytest.raises(Failure, match=complaint):
        settle("demo", Choices(**choices), None)


def test_the_same_flags_can_be_given_again_but_no_new_trait(tmp_path):
    choices = Choices(ports=["80:30080"], mounts=[f"{tmp_path}:/mnt"], traits=Traits(["a=b"]))
    (home := Home(tmp_path / "demo")).save(settle("demo", choices, None))
    assert settle("demo", choices, home.load()) == home.load()
    assert not settle("demo", Choices(ports=["none"]), home.load()).ports
    with pytest.raises(Failure, match="are for new nodes"):
        settle("demo", Choices(traits=Traits(["a=c"])), home.load())


def test_a_record_without_the_later_settings_loads(tmp_path):
    (tmp_path / RECORD).write_text(json.dumps({"name": "demo", "nodes": {}, "fencing": False}))
    assert Home(tmp_path).load() == Settings("demo", fencing=False)


def test_flags_that_do_nothing_say_so():
    choices = Choices(docker=False, offline=True, fencing=False, http_port=80, audit_log=True)
    notes = idle_flags(choices, settle("demo", choices, None))
    assert [note.split()[1] for note in notes] == ["--offline", "--no-fencing", "--http-port"]


def test_a_taken_port_of_the_ingress_moves_unless_it_was_asked_for():
    http, https = free_ports(2)
    settings = Settings(http_port=http, https_port=https, api_port=http + 1)
    with socket.create_server(("127.0.0.1", http)):
        assert with_free_ports(settings, [], []).http_port > http + 1
        assert with_free_ports(settings, [http], [(http, "tcp")]).http_port == http
        with pytest.raises(Failure, match=f"port {http} .* is in use.*--http-port"):
            with_free_ports(settings, [http], [])
    with pytest.raises(Failure, match="asked for twice"):
        with_free_ports(replace(settings, ports=[f"{http}:1/tcp", f"{http}:2/tcp"]), [], [])


def test_nodes_pull_as_the_host_does_unless_offline(tmp_path):
    (bundle := tmp_path / "ca.pem").write_text("authorities")
    host = {
        "https_proxy": "http://me:secret@localhost:3128",
        "HTTP_PROXY": "http://localhost.example:3128\nPATH=x",
        "no_proxy": ".corp.example",
        "SSL_CERT_FILE": str(bundle),
    }
    files = node_files(Settings(network="10.201"), host)
    given = dict(line.split("=", 1) for line in files[ENVIRONMENT_FILE].decode().splitlines())
    assert given.keys() == {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"}
    assert given["HTTPS_PROXY"] == "http://me:secret@host.wherry.internal:3128"
    direct = {".corp.example", "10.201.0.0/22", "10.244.0.0/16", "10.96.0.0/16", ".cluster.local"}
    assert direct < set(given["NO_PROXY"].split(","))
    assert files[AUTHORITIES_FILE] == b"authorities"
    assert not any(node_files(Settings(offline=True), host).values())
