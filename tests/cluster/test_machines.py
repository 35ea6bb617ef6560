"""Two nodes of one machine join the `--ha` cluster of another. The tests are one story."""

import json
from dataclasses import dataclass

import pytest
from support.machines import Machine, machines

from wherry.cluster.containers import in_parallel
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(900)  # On the first run, each machine copies the image.

NODES = "node-1", "attic", "cellar"
TRACES = """
docker ps --all --quiet; docker volume ls --quiet; docker network ls --quiet --filter type=custom
find /root/.local/state -mindepth 3 2>/dev/null || true
"""
# Each word arrives inside the tunnel as a datagram from the node, unless the hub drops it.
SEND = """
import socket, struct, sys
hub, inner_from, inner_to, *attempts = sys.argv[1:]
for sender, tunnel, word in (each.split(",") for each in attempts):
    udp = struct.pack("!4H", 9, 9, 8 + len(word), 0) + word.encode()
    ip = bytearray(struct.pack("!BBHIBBH", 0x45, 0, 20 + len(udp), 0, 64, 17, 0))
    ip += socket.inet_aton(inner_from) + socket.inet_aton(inner_to)
    ip[10:12] = (-int.from_bytes(ip) % 0xFFFF).to_bytes(2)
    frame = bytes.fromhex("020100000001 020100000002 0800") + ip + udp
    with socket.socket(type=socket.SOCK_DGRAM) as out:
        out.bind((sender, 0))
        out.sendto(struct.pack("!II", 1 << 27, int(tunnel) << 8) + frame, (hub, 6444))
"""
HEAR = """
import socket
ear = socket.socket(type=socket.SOCK_DGRAM); ear.bind(("", 9))
with open("/tmp/heard", "wb", buffering=0) as heard:
    while heard.write(ear.recv(99) + b" "): pass
"""


@dataclass(frozen=True)
class Pair:
    home: Machine
    away: Machine

    def invite(self, node, *flags):
        """The words of the line that it prints, after `wherry`."""
        printed = self.home.wherry("node", "invite", node, "--address", self.away.address, *flags)
        program, *words = printed.out.split()
        assert program == "wherry"
        return words

    def get(self, *words):
        return json.loads(self.home.wherry("get", *words, "-o", "json").out)

    def in_pod(self, node, script):
        return self.home.wherry("exec", f"on-{node}", "--", "sh", "-ec", script).out

    def refused(self, words):
        before = self.away.shell(TRACES).out
        outcome = self.away.wherry(*words, check=False)
        assert outcome.status == 1, outcome
        assert self.away.shell(TRACES).out == before
        return outcome.err


@pytest.fixture(scope="module")
def pair(docker_engine):
    with machines(docker_engine, 2) as (home, away):
        home.wherry("up", "--ha", "--nodes", 1, "--listen", home.address)
        yield Pair(home, away)


@pytest.fixture(scope="module")
def lines(pair):
    """Those by which `attic` and `cellar` have joined."""
    lines = {"attic": pair.invite("attic", "--label", "floor=top"), "cellar": pair.invite("cellar")}
    lines["cellar"][4] += ":7000"
    in_parallel(lambda words: pair.away.wherry(*words), lines.values())
    return lines


@pytest.fixture(scope="module")
def pods(pair, lines):
    """The address of one pod on each node. Each has a Service of its own name."""
    items = []
    for node in NODES:
        metadata = {"name": f"on-{node}", "labels": {"at": node}}
        spec = {"nodeName": node, "containers": [{"name": "web", "image": "wherry/hello:1"}]}
        service = {"selector": {"at": node}, "ports": [{"port": 80, "targetPort": 8080}]}
        items.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        items.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})
    listing = {"apiVersion": "v1", "kind": "List", "items": items}
    pair.home.put("pods.json", json.dumps(listing).encode())
    pair.home.wherry("apply", "-f", "pods.json")
    pair.home.wherry("wait", "pods", "--all", "--for", "condition=Ready", "--timeout", "120s")
    return {x["spec"]["nodeName"]: x["status"]["podIP"] for x in pair.get("pods")["items"]}


def changed(words, flag, value):
    at = words.index(flag) + 1
    return [*words[:at], value, *words[at + 1 :]]


def test_a_wrong_pin_token_or_name_is_refused_and_leaves_nothing(pair):
    short = pair.invite("brief", "--ttl", "1s")
    assert "the token was not sent" in pair.refused(
        changed(short, "--ca-pin", "sha256:" + "0" * 64)
    )
    assert "does not know this token" in pair.refused(changed(short, "--token", "0" * 48))
    eventually(lambda: "this token expired at" in pair.refused(short))

    taken = pair.home.wherry("node", "invite", "node-1", "--address", "10.0.0.1", check=False)
    assert "already has a node named 'node-1'" in taken.err
    late = pair.invite("late")
    pair.home.put("late.yaml", b"{apiVersion: v1, kind: Node, metadata: {name: late}}")
    pair.home.wherry("create", "-f", "late.yaml")
    assert "already has a node named 'late'" in pair.refused(late)
    pair.home.wherry("node", "remove", "late")


def test_a_node_gets_only_its_own_identities_and_its_token_works_once(pair, lines):
    assert "this token has been used" in pair.refused(lines["attic"])
    node = pair.get("node", "attic")
    assert node["metadata"]["labels"]["floor"] == "top"
    assert node["spec"]["providerID"] == "wherry-joined://wherry/attic"

    secret = "grep -rlE 'PRIVATE KEY|token' /etc/wherry | sort | xargs -n1 basename"
    held = pair.away.run("docker", "exec", "wherry-joined-attic", "sh", "-c", secret).out
    assert held.split() == ["kubeconfig", "proxy-kubeconfig", "tls.key"]
    folder = "/root/.local/state/wherry/wherry/credentials"
    of_the_ca = pair.home.shell(f"grep -A1 'BEGIN PRIVATE' {folder}/authority/cluster.ca.pem").out
    everywhere = "/root/.local", "/var/lib/docker/volumes/wherry-joined_attic-credentials"
    assert pair.away.run("grep", "-rF", of_the_ca.split()[-1], *everywhere, check=False).status == 1


def test_only_the_named_addresses_are_opened(pair, lines):
    def opened(machine):
        listed = machine.run("docker", "ps", "--format", "{{.Ports}}").out.replace(",", " ").split()
        return {each for each in listed if "->" in each and not each.startswith("127.0.0.1:")}

    home, away = pair.home.address, pair.away.address
    assert opened(pair.home) == {f"{home}:6444->6444/tcp", f"{home}:6444->8473/udp"}
    assert opened(pair.away) == {f"{away}:6445->8473/udp", f"{away}:7000->8473/udp"}


def test_pods_reach_each_other_by_address_and_by_service(pair, pods):
    for node in NODES:
        script = "".join(
            f"wget -qO- -T5 {pods[to]}:8080; wget -qO- -T5 on-{to}.default;"
            f"ping -c1 -s4000 {pods[to]};"
            for to in NODES
        )
        said = eventually(lambda: pair.in_pod(node, script), 60)  # noqa: B023
        assert [said.count(f"Hello from on-{to}") for to in NODES] == [2, 2, 2]


def test_large_transfers_cross_in_both_directions(pair, pods):
    for node in "node-1", "attic":
        pair.in_pod(node, "head -c 5000000 /dev/zero >/www/large")
    for node, to in ("node-1", "attic"), ("attic", "node-1"), ("cellar", "attic"):
        assert pair.in_pod(node, f"wget -qO- -T20 on-{to}/large | wc -c").strip() == "5000000"


def test_logs_and_metrics_come_from_the_other_machine(pair, pods):
    assert "Hello from on-attic" in pair.home.wherry("logs", "on-attic").out
    eventually(lambda: "on-cellar" in pair.home.wherry("top", "pod", "on-cellar").out, 90)


def test_the_hub_hears_only_a_members_machine_with_its_tunnels_id(pair, lines):
    hub = "docker", "exec", "wherry-hub-1"
    roster = json.loads(pair.home.run(*hub, "cat", "/var/lib/wherry/roster.json").out)
    terms, tunnel = (roster["members"]["attic"][each] for each in ("terms", "tunnel_id"))
    inside = f"{terms['network']}.0.{terms['host']}", f"{terms['network']}.0.9"
    pair.home.run("docker", "exec", "--detach", "wherry-hub-1", "python", "-c", HEAR)
    member, stranger = pair.away.address, pair.away.address.rpartition(".")[0] + ".250"
    pair.away.run("ip", "address", "add", f"{stranger}/32", "dev", "eth0")
    attempts = f"{stranger},{tunnel},stranger", f"{member},1,guess", f"{member},{tunnel},member"

    def heard():
        pair.away.run("python", "-c", SEND, pair.home.address, *inside, *attempts)
        return pair.home.run(*hub, "cat", "/tmp/heard").out

    assert set(eventually(heard).split()) == {"member"}


def test_a_joined_node_is_never_fenced_and_outlasts_restarts_at_both_ends(pair, pods):
    pair.away.run("docker", "kill", "wherry-joined-cellar")
    pair.home.run("docker", "restart", "wherry-hub-1", "wherry-cloud-1")
    eventually(lambda: pair.in_pod("attic", "wget -qO- -T2 on-node-1"), 60)
    node = pair.get("node", "cellar")
    assert "out-of-service" not in json.dumps(node["spec"])
    assert "wherry.dev/engine" not in node["metadata"].get("annotations", {})
    pair.away.run("docker", "start", "wherry-joined-cellar")
    eventually(lambda: pair.in_pod("attic", "wget -qO- -T2 on-cellar"), 120)


def test_a_node_leaves_or_is_removed_and_nothing_of_it_stays(pair, lines):
    assert "several joined nodes" in pair.refused(["node", "leave"])
    pair.home.wherry("node", "remove", "cellar")
    in_parallel(lambda node: pair.away.wherry("node", "leave", node), ["attic", "cellar"])
    assert pair.away.shell(TRACES).out == ""
    assert [each["metadata"]["name"] for each in pair.get("nodes")["items"]] == ["node-1"]
    assert "does not know this token" in pair.refused(lines["attic"])


def test_a_join_whose_tunnel_is_blocked_is_undone_and_keeps_its_token(pair):
    line = pair.invite("attic")
    wall = "chain in { type filter hook prerouting priority -400; udp dport 6444 drop; }"
    pair.home.run("nft", f"table ip wall {{ {wall}; }}")
    assert "No firewall may block UDP" in pair.refused(line)
    roster = pair.home.run("docker", "exec", "wherry-hub-1", "cat", "/var/lib/wherry/roster.json")
    known = json.loads(roster.out)  # An earlier test's expired invitation may still be listed.
    assert ("attic" in known["invitations"], list(known["members"])) == (True, [])
