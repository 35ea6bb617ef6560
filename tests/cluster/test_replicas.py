"""`--ha` on Docker: what only containers can suffer, and what only real pods can show."""

import json

import pytest
from support.busy_clients import BusyClients
from support.clusters import Shell, await_pods, deploy_example, incarnations, inside

from wherry.api.kinds import NODES, SERVICES
from wherry.testing.clusters import docker_cluster
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

GET = (
    "import ssl, sys, urllib.request as web; tls = ssl.create_default_context(cafile='/etc/wherry/ca.crt'); "  # noqa: E501
    "print(web.urlopen(sys.argv[1], timeout=5, context=tls).status)"
)


@pytest.fixture(scope="module")
def ha(docker_engine, tmp_path_factory):
    with docker_cluster(tmp_path_factory.mktemp("ha") / "clusters", nodes=1, ha=True) as running:
        yield running


def from_the_node(ha, engine, url):
    return inside(engine, f"{ha.name}-node-1", "python", "-c", GET, url).strip()


@pytest.mark.parametrize("victim", ["etcd's leader", "apiserver"])
def test_clients_go_on_while_one_member_is_cut_off(ha, victim, docker_engine):
    if victim == "etcd's leader":
        victim = eventually(lambda: ha.leader("etcd"))
    with scratch_namespace(ha.client) as namespace, BusyClients(ha.config, namespace) as clients:
        ha.partition(victim)
        clients.go_on()
        eventually(lambda: from_the_node(ha, docker_engine, "https://10.96.0.1/readyz") == "200")
        ha.heal(victim)
        clients.go_on()
    eventually(lambda: ha.client.list(NODES))


def test_a_gateway_that_is_killed_comes_back_by_itself(ha):
    before = ha.runner.started_at("gateway")
    with scratch_namespace(ha.client) as namespace, BusyClients(ha.config, namespace) as clients:
        ha.kill("gateway")
        clients.go_on()
    assert ha.runner.started_at("gateway") > before


def test_pods_and_services_outlast_a_lost_quorum_and_status_explains_it(ha, docker_engine):
    shell = Shell(ha.runner.home.path.parents[1])
    pods = deploy_example(ha.client, "default")
    spec = {"selector": {"app": "hello"}, "ports": [{"port": 80, "targetPort": 8080}]}
    metadata = {"name": "hello", "namespace": "default"}
    service = ha.client.create(SERVICES, {"metadata": metadata, "spec": spec})
    url = f"http://{service['spec']['clusterIP']}"
    eventually(lambda: from_the_node(ha, docker_engine, url) == "200")

    ha.kill("etcd")
    ha.pause("etcd-2")

    status = json.loads(shell.run("status", "-o", "json", status=4))
    assert not status["etcd"]["quorum"]
    assert [each["component"] for each in status["problems"]] == ["etcd", "etcd-2", "etcd"]
    assert from_the_node(ha, docker_engine, url) == "200"
    shell.run("start")
    assert incarnations(await_pods(ha.client, "default")) == incarnations(pods)
    shell.run("logs", "--export", "saved")
    assert "apiserver-2 is ready" in (shell.folder / "saved/gateway.log").read_text()
    assert len(list(shell.folder.glob("saved/pods/default/hello-*/*.log"))) == len(pods)
