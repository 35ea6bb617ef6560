"""Real containers die, and the workload does not notice, or moves."""

import pytest
from playwright.sync_api import expect
from support.clusters import await_pods, deploy_example, incarnations, inside
from support.dashboard import browser_of, dashboard, page_at

from wherry.api.errors import Unavailable
from wherry.api.kinds import CONFIG_MAPS, DEPLOYMENTS, LEASES
from wherry.api.objects import Key
from wherry.client.blocking import BlockingClient
from wherry.cluster.definition import components
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

CONNECT = "import socket, sys; s = socket.socket(); s.settimeout(2); print(s.connect_ex((sys.argv[1], 2379)))"  # noqa: E501


@pytest.fixture
def namespace(cluster):
    """Whatever a test kills is running again for the next one."""
    with scratch_namespace(cluster.client) as name:
        yield name
        for component in components(cluster.runner.settings):
            if not cluster.runner.started_at(component):
                cluster.start(component)


def assert_undisturbed(cluster, namespace, before):
    """One more replica takes every component, so by then any harm to the others would show."""
    cluster.client.patch(DEPLOYMENTS, Key(namespace, "hello"), {"spec": {"replicas": 4}})
    assert incarnations(before) < incarnations(await_pods(cluster.client, namespace, 4))


def test_a_killed_nodes_pods_run_elsewhere_and_it_stays_dead(cluster, namespace, docker_engine):
    before = deploy_example(cluster.client, namespace)
    node = before[0]["spec"]["nodeName"]
    container = docker_engine.containers.get(f"{cluster.name}-{node}")

    container.kill()

    after = await_pods(cluster.client, namespace, avoiding=node)
    spared = [pod for pod in before if pod["spec"]["nodeName"] != node]
    assert incarnations(spared) < incarnations(after)
    container.reload()
    assert container.status == "exited"
    cluster.start(node)
    assert incarnations(await_pods(cluster.client, namespace)) == incarnations(after)


def test_a_nodes_death_plays_out_on_the_dashboard(cluster, namespace, chromium):
    name = deploy_example(cluster.client, namespace)[0]["spec"]["nodeName"]
    with (
        dashboard(cluster.kubeconfig, "-n", namespace) as link,
        browser_of(chromium) as browser,
        page_at(browser, link) as page,
    ):
        node = page.get_by_role("article", name=name)
        expect(node.locator(".meter", has_text="Memory")).to_contain_text("iB /")
        node.locator(".chip.ok").first.click()
        page.get_by_role("tab", name="Logs").click()
        expect(page.get_by_role("tabpanel")).to_contain_text("listening on port 8080")

        cluster.kill(name)

        expect(node.locator(".badge")).to_have_text("NotReady")
        expect(node.locator(".chip")).to_have_count(0)
        expect(page.locator(".node.ok .chip.ok")).to_have_count(3)
        expect(page.locator(".trouble", has_text=f"node/{name}")).to_be_visible()
        cluster.start(name)
        expect(node.locator(".badge")).to_have_text("Ready")


@pytest.mark.parametrize("component", ["apiserver", "controllers", "scheduler", "cloud"])
def test_no_pod_is_lost_doubled_or_restarted_with(component, cluster, namespace):
    before = deploy_example(cluster.client, namespace)
    cluster.kill(component)
    assert not cluster.runner.started_at(component)
    cluster.start(component)
    assert_undisturbed(cluster, namespace, before)


def test_without_etcd_the_api_answers_503_and_then_recovers(cluster, namespace):
    before = deploy_example(cluster.client, namespace)
    note = {"metadata": {"namespace": namespace, "generateName": "note-"}}

    cluster.kill("etcd")

    with BlockingClient(cluster.config, deadline_seconds=20) as client:
        for attempt in lambda: client.create(CONFIG_MAPS, note), lambda: client.list(CONFIG_MAPS):
            with pytest.raises(Unavailable) as refusal:
                attempt()
            assert refusal.type is Unavailable, "the server must answer, not merely hang up"
    cluster.start("etcd")
    eventually(lambda: cluster.client.create(CONFIG_MAPS, note))
    assert_undisturbed(cluster, namespace, before)


@pytest.mark.parametrize(
    "program", ["python -m wherry.kubelet", "python -m wherry.proxy", "dockerd"]
)
def test_a_node_restarts_one_program_and_keeps_its_pods(program, cluster, namespace, docker_engine):
    before = deploy_example(cluster.client, namespace)
    node = before[0]["spec"]["nodeName"]

    def on_node(*words):
        return inside(docker_engine, f"{cluster.name}-{node}", *words)

    def renewed():
        return cluster.client.get(LEASES, Key("kube-node-lease", node))["spec"]["renewTime"]

    def pid():
        return on_node("pgrep", "--oldest", "--full", f"^{program}").strip()

    old = pid()
    on_node("kill", "-KILL", old)

    eventually(lambda: pid() != old)
    last = renewed()
    eventually(lambda: renewed() != last, 60)
    assert_undisturbed(cluster, namespace, before)
    running = eventually(lambda: on_node("docker", "ps", "--quiet", "--no-trunc"))
    assert before[0]["status"]["containerStatuses"][0]["containerID"].split("//")[1] in running


def test_only_the_api_server_can_reach_etcd(cluster, docker_engine):
    def error_number(container):
        etcd = f"{cluster.runner.settings.network}.1.2"
        name = f"{cluster.name}-{container}"
        return int(inside(docker_engine, name, "python", "-c", CONNECT, etcd))

    assert error_number("apiserver-1") == 0
    assert error_number("node-1") != 0
    forwarding = "/proc/sys/net/ipv4/ip_forward"
    assert inside(docker_engine, f"{cluster.name}-apiserver-1", "cat", forwarding) == "0\n"
