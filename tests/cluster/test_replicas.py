"""`--ha` on Docker: what only containers can suffer, and what only real pods can show."""

import json

import pytest
from chaos.checker import check
from chaos.history import Fault, only
from chaos.plants import PLANTS
from chaos.schedule import Blow
from chaos.trial import PATIENCE_SECONDS, chaos_cluster, trial
from chaos.workloads import recovery
from support.busy_clients import BusyClients
from support.clusters import Shell, await_pods, deploy_example, incarnations, inside
from support.custom import Widgets
from support.wire import Wire

from wherry.api.kinds import SERVICES
from wherry.cluster.definition import components
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

GET = (
    "import ssl, sys, urllib.request as web; tls = ssl.create_default_context(cafile='/etc/wherry/ca.crt'); "  # noqa: E501
    "print(web.urlopen(sys.argv[1], timeout=5, context=tls).status)"
)
SHORT_RUN = [
    [Blow(0, 3, "partition", "etcd leader"), Blow(1, 3, "kill", "node")],
    [Blow(0, 3, "partition", "apiserver"), Blow(0, 3, "kill", "scheduler leader")],
    [Blow(0, 3, "pause", "etcd leader"), Blow(1, 2, "kill", "etcd follower")],
]

pytestmark = pytest.mark.timeout(3 * PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def shared(docker_engine, tmp_path_factory):
    with chaos_cluster(tmp_path_factory.mktemp("ha") / "clusters") as running:
        yield running


@pytest.fixture
def ha(shared):
    yield shared
    shared.runner.start(components(shared.runner.settings))  # Even if the test failed.


@pytest.fixture
def namespace(ha):
    with scratch_namespace(ha.client) as name:
        yield name


def from_the_node(ha, engine, url):
    return inside(engine, f"{ha.name}-node-1", "python", "-c", GET, url).strip()


def test_a_short_run_of_chaos_breaks_no_promise(ha):
    records = trial(ha, 1, SHORT_RUN)
    assert check(records) == []
    assert len(only(Fault, records)) == sum(map(len, SHORT_RUN))


def test_the_checker_catches_what_is_planted_in_a_real_cluster(ha):
    breaches = check(trial(ha, 1, [], PLANTS.values()))
    assert {"twins", "lost write"} <= {breach for breach, _ in breaches}


def test_extensions_go_on_without_a_leader_and_an_api_server(ha, namespace, docker_engine):
    ha.kill(eventually(lambda: ha.leader("controllers")))
    ha.pause("apiserver")

    assert recovery(ha, PATIENCE_SECONDS, away=["apiserver"]).lacks == ()  # Webhook and metrics.
    eventually(lambda: from_the_node(ha, docker_engine, "https://10.96.0.1/readyz") == "200")
    with Wire(ha.config, namespace) as wire:
        widgets = Widgets(wire)
        widgets.define()
        widgets.create("one", {"size": 1})
        widgets.undefine()


def test_a_gateway_comes_back_by_itself_whatever_befalls_it(ha, namespace, docker_engine):
    name, network = f"{ha.name}-gateway-1", docker_engine.networks.get(f"{ha.name}_cluster")
    with BusyClients(ha.config, namespace) as clients:
        for fault in ha.kill, ha.pause, lambda _: network.disconnect(name), ha.partition:
            fault("gateway")
            clients.go_on()
    # Each watch inside was cut without a word, and must have found out.
    assert recovery(ha, PATIENCE_SECONDS).lacks == ()


def test_pods_and_services_outlast_a_lost_quorum_and_status_explains_it(
    ha, namespace, docker_engine
):
    shell = Shell(ha.runner.home.path.parents[1])
    pods = deploy_example(ha.client, namespace)
    spec = {"selector": {"app": "hello"}, "ports": [{"port": 80, "targetPort": 8080}]}
    metadata = {"name": "hello", "namespace": namespace}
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
    assert incarnations(await_pods(ha.client, namespace)) == incarnations(pods)
    shell.run("logs", "--export", "saved")
    assert "apiserver-2 is ready" in (shell.folder / "saved/gateway.log").read_text()
    assert len(list(shell.folder.glob(f"saved/pods/{namespace}/hello-*/*.log"))) == len(pods)
