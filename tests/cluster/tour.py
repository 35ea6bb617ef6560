"""The default `wherry up`, which is not offline: the README's tour, and then a second machine.

`make test-tour` runs it. So that nothing can leave this host, it runs on machines of its own.
"""

import json
from pathlib import Path

import pytest
from support.machines import machines

from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(900)

EXAMPLES = Path(__file__).parents[2] / "examples"
# As curl does, it takes any name under `localhost` for 127.0.0.1.
FETCH = (
    "import urllib.request as web; "
    "asked = web.Request('http://127.0.0.1:8080', headers={'host': 'hello.localhost:8080'}); "
    "print(web.urlopen(asked, timeout=5).read().decode())"
)


@pytest.fixture(scope="module")
def both(docker_engine):
    with machines(docker_engine, 2) as (home, away):
        for example in "hello.yaml", "ingress.yaml":
            home.put(example, (EXAMPLES / example).read_bytes())
        print(welcome := home.wherry("up").out)
        assert "http://NAME.localhost:8080" in welcome
        yield home, away


def hosts_of(machine, app):
    pods = json.loads(machine.wherry("get", "pods", "-l", f"app={app}", "-o", "json").out)
    assert [each["status"]["phase"] for each in pods["items"]] == ["Running"] * 3
    return {each["spec"]["nodeName"] for each in pods["items"]}


def page(machine):
    return eventually(lambda: machine.run("python", "-c", FETCH).out)


def test_the_tour(both):
    home, _ = both
    home.wherry("apply", "-f", "hello.yaml")
    assert "node-2" in eventually(lambda: hosts_of(home, "hello"), 90)
    home.run("docker", "kill", "wherry-node-2")
    eventually(lambda: "node-2" not in hosts_of(home, "hello"), 90)
    home.wherry("node", "start", "node-2")
    home.wherry("delete", "-f", "hello.yaml")

    home.wherry("apply", "-f", "ingress.yaml")
    home.wherry("rollout", "status", "deployment/site")
    assert page(home).startswith("Hello from site-")
    home.run("docker", "kill", "wherry-node-1")
    assert page(home).startswith("Hello from site-")


@pytest.mark.parametrize("event", ["restart_daemon", "reboot"])
def test_the_cluster_comes_back_by_itself(both, event):
    home, _ = both
    home.wherry("node", "start", "node-1")
    home.wherry("create", "configmap", name := event.replace("_", "-"))
    getattr(home, event)()
    eventually(lambda: home.wherry("status"), 180)
    home.wherry("get", "configmap", name)
    eventually(lambda: home.run("python", "-c", FETCH).out.startswith("Hello from site-"), 120)


def test_a_running_cluster_is_opened_joined_and_closed_again(both):
    home, away = both
    for node in "node-1", "node-2":  # The node that joins gets an address that was just in use.
        home.wherry("node", "remove", node)
    closed = home.wherry("node", "invite", "--address", away.address, check=False)
    assert "is closed to other machines" in closed.err
    assert "is none" in home.wherry("up", "--listen", away.address, check=False).err
    assert "Replacing" not in home.wherry("up", "--listen", home.address).err
    away.wherry(*home.wherry("node", "invite", "attic", "--address", away.address).out.split()[1:])
    eventually(lambda: home.wherry("status"))

    away.shell("tar -C /usr -c bin/busybox | docker import - only/here:1")
    away.wherry("image", "load", "--joined", "attic", "only/here:1")
    assert "only/here" in away.run("docker", "exec", "wherry-joined-attic", "docker", "images").out

    home.wherry("apply", "-f", "ingress.yaml")
    home.wherry("drain", "node-3")
    eventually(lambda: hosts_of(home, "site") == {"attic"}, 90)
    assert page(home).startswith("Hello from site-")

    home.wherry("up", "--listen", "none")
    assert home.address not in home.run("docker", "ps", "--format", "{{.Ports}}").out
    assert "--force" in away.wherry("node", "leave", check=False).err
    assert "was not told" in away.wherry("node", "leave", "--force").err
    home.wherry("node", "remove", "attic")
    home.wherry("up", "--listen", home.address)
    home.wherry("node", "invite", "attic", "--address", away.address)

    home.wherry("down")
    for machine in both:
        assert machine.shell("docker ps --all --quiet; docker volume ls --quiet").out == ""
