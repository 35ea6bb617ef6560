"""The life-cycle commands on Docker, as a user types them, beside the shared cluster."""

import os
import shutil
import subprocess
from functools import partial

import pytest
import yaml
from support.clusters import EXAMPLE, ROOT, Shell, a_balancer, an_ingress, await_pods, fetch, inside

from wherry.api.kinds import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    INGRESSES,
    NODES,
    PODS,
    REPLICA_SETS,
    SECRETS,
    SERVICES,
)
from wherry.cluster.archives import archive
from wherry.cluster.home import Home
from wherry.cluster.host import free_network
from wherry.cluster.lifecycle import runner_for
from wherry.cluster.ports import free_ports
from wherry.cluster.readiness import wait_until_usable
from wherry.testing.waiting import eventually


@pytest.fixture(scope="module")
def shell(docker_engine, tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("user"))
    with shell.cluster("--nodes", 1, "--audit-log") as client:
        shell.run("apply", "-f", EXAMPLE)
        await_pods(client, "default")
        yield shell
    assert leftovers(docker_engine, shell.name) == []
    assert list((shell.folder / "clusters").iterdir()) == []


@pytest.fixture
def client(shell):
    with shell.client() as client:
        yield client


def leftovers(engine, name):
    ours = {"label": f"com.docker.compose.project={name}"}
    containers = engine.containers.list(all=True, filters=ours)
    return [*containers, *engine.volumes.list(filters=ours), *engine.networks.list(filters=ours)]


def uids(client):
    kinds = CONFIG_MAPS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS, SECRETS
    return {each["metadata"]["uid"] for kind in kinds for each in client.list(kind).items}


def test_stop_then_start_keeps_every_object(shell, client, docker_engine):
    client.create(SECRETS, {"metadata": {"name": "kept", "namespace": "default"}})
    client.create(SERVICES, a_balancer("default", port := free_ports(1)[0]))
    eventually(lambda: fetch(port), 60)
    before = uids(client)

    docker_engine.containers.get(f"{shell.name}-cloud-1").kill()  # So it cannot clear up itself.
    shell.run("stop")
    assert not docker_engine.containers.list(filters={"label": f"wherry.dev/cluster={shell.name}"})
    assert "is not running" in shell.run("node", "add", status=1)
    shell.run("start")

    await_pods(client, "default")
    assert uids(client) == before
    assert "Hello from" in eventually(lambda: fetch(port), 60).text


def test_up_again_makes_only_what_is_missing(shell, docker_engine):
    def started(container):
        return docker_engine.containers.get(f"{shell.name}-{container}").attrs["State"]["StartedAt"]

    before = started("node-1"), started("scheduler-1")
    docker_engine.containers.get(f"{shell.name}-scheduler-1").remove(force=True)
    shell.run("up", "--name", shell.name)
    assert started("node-1") == before[0]
    assert started("scheduler-1") != before[1]


def test_the_audit_log_is_the_users(shell):
    log = Home(shell.folder / "clusters" / shell.name).audit_log
    assert eventually(lambda: "deployments" in log.read_text())
    assert log.stat().st_uid == os.getuid()


def test_a_node_is_added_with_the_loaded_images_and_removed(shell, client, docker_engine, request):
    image = f"{shell.name}:latest"
    docker_engine.api.import_image_from_data(archive({"note": b"hello"}, 0o644), shell.name)
    request.addfinalizer(lambda: docker_engine.images.remove(image))
    assert "has no image" in shell.run("image", "load", f"{shell.name}:other", status=1)
    shell.run("image", "load", shell.name)

    assert "node/node-2 added" in shell.run("node", "add", "--label", "disk=ssd")

    for node in "node-1", "node-2":
        inside(docker_engine, f"{shell.name}-{node}", "docker", "image", "inspect", image)
    assert "already has" in shell.run("node", "add", "node-2", status=1)

    shell.run("node", "remove", "node-1")

    [left] = (node["metadata"] for node in client.list(NODES).items)
    assert (left["name"], left["labels"]["disk"]) == ("node-2", "ssd")
    await_pods(client, "default", avoiding="node-1")
    assert not [each for each in leftovers(docker_engine, shell.name) if "node-1" in each.name]
    assert "It has: node-2" in shell.run("node", "kill", "node-1", status=1)


def test_a_name_that_another_user_has_is_refused(shell, tmp_path):
    other = Shell(tmp_path)
    other.name = shell.name
    assert "whose keys are not in" in other.up(status=1)
    shell.run("get", "nodes")


def test_down_spares_a_compose_project_that_is_no_cluster(docker_engine, tmp_path, request):
    shell = Shell(tmp_path)
    theirs = docker_engine.volumes.create(labels={"com.docker.compose.project": shell.name})
    request.addfinalizer(theirs.remove)
    assert "There is no cluster" in shell.run("down", "--name", shell.name)
    assert leftovers(docker_engine, shell.name) == [theirs]


def test_compose_gives_the_same_cluster(compose, docker_engine, tmp_path):
    shell, network = Shell(tmp_path), free_network(docker_engine)
    del shell.env["WHERRY_HOME"]  # It must be found from the current folder.
    shell.env |= {
        "COMPOSE_PROJECT_NAME": shell.name,
        "WHERRY_API_PORT": str(shell.port),
        "WHERRY_HTTP_PORT": str(shell.http_port),
        "WHERRY_HTTPS_PORT": str(shell.https_port),
        "WHERRY_NETWORK": network,
    }
    for name in "docker-compose.yml", ".env":
        shutil.copy(ROOT / name, tmp_path)
    if os.getuid() == 0:  # Root's files would look right even if the job gave nothing away.
        os.chown(tmp_path / "docker-compose.yml", 0, 4321)
    (tmp_path / "docker-compose.override.yml").write_text(yaml.safe_dump(offline(network)))

    def run_compose(*words):
        subprocess.run([*compose, *words], env=shell.env, cwd=tmp_path, check=True)

    try:
        run_compose("up", "--detach")
        home = Home(tmp_path / ".wherry" / shell.name)
        wait_until_usable(runner_for(home), ["controllers", "node-1", "node-2", "node-3"], print)
        ours, model = home.kubeconfig.stat(), (tmp_path / "docker-compose.yml").stat()
        assert (ours.st_uid, ours.st_gid) == (model.st_uid, model.st_gid)
        with shell.client() as client:
            shell.run("apply", "-f", EXAMPLE, "--kubeconfig", home.kubeconfig)
            node = await_pods(client, "default")[0]["spec"]["nodeName"]
            shell.run("node", "kill", node, "--name", shell.name)
            await_pods(client, "default", avoiding=node)
            client.create(SERVICES, a_balancer("default", 80, type="ClusterIP"))
            client.create(INGRESSES, an_ingress("default"))
            page = partial(fetch, shell.http_port, "hello.localhost")
            eventually(lambda: "Hello from" in getattr(page(), "text", ""), 60)
    finally:
        run_compose("down", "--volumes", "--timeout", "0")
    assert leftovers(docker_engine, shell.name) == []


def offline(network):
    """An override that does for Compose what --offline does for `wherry up`."""
    # Compose 1.29 replaces a network's definition, where later ones merge.
    cluster = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["networks"]["cluster"]
    edge = {
        "ipam": {"config": [{"subnet": f"{network}.2.0/24"}]},
        "driver_opts": {"com.docker.network.bridge.enable_ip_masquerade": "false"},
    }
    return {
        "services": {each: {"networks": {"edge": {}}} for each in ("apiserver", "cloud")},
        "networks": {"cluster": {**cluster, "internal": True}, "edge": edge},
    }
