"""`wherry up --no-docker`, and the set-up that stands behind it."""

import hashlib
import importlib
import socket
import ssl
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml
from support.clusters import EXAMPLE, ROOT, Shell, await_pods, incarnations

from wherry.api.kinds import NODES, SECRETS
from wherry.api.objects import Key
from wherry.cluster.definition import components
from wherry.cluster.home import Home
from wherry.cluster.lifecycle import runner_for
from wherry.failure import Failure


@pytest.fixture
def shell(etcd, tmp_path):
    shell = Shell(tmp_path)
    shell.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    return shell


def test_the_whole_life_of_a_cluster_without_docker(shell):
    users_config = shell.folder / ".kube/config"
    with shell.cluster("--no-docker") as client:
        runner = runner_for(Home(shell.folder / "clusters" / shell.name))
        assert len(client.list(NODES).items) == 3
        shell.run("apply", "-f", EXAMPLE)
        before = await_pods(client, "default")
        client.create(SECRETS, {"metadata": {"name": "kept", "namespace": "default"}})

        runner.kill("scheduler")
        shell.run("up", "--name", shell.name)
        assert runner.started_at("scheduler")
        assert incarnations(await_pods(client, "default")) == incarnations(before)
        assert "only simulated" in shell.run("node", "kill", "node-1", status=1)

        shell.run("stop")
        assert not any(map(runner.started_at, components(runner.settings)))
        shell.run("start")
        assert client.find(SECRETS, Key("default", "kept"))
        kept = {pod["metadata"]["uid"] for pod in await_pods(client, "default")}
        assert kept == {pod["metadata"]["uid"] for pod in before}

        assert not users_config.exists()
        shell.run("kubeconfig", "--merge")
        assert len(yaml.safe_load(users_config.read_text())["contexts"]) == 1

    assert yaml.safe_load(users_config.read_text())["contexts"] == []
    assert not runner.home.path.exists()
    socket.create_server(("127.0.0.1", shell.port)).close()


def test_a_port_in_use_is_named_and_nothing_is_made(shell):
    with socket.create_server(("127.0.0.1", shell.port)):
        assert f"port {shell.port} on 127.0.0.1 is in use" in shell.up("--no-docker", status=1)
    assert "there is no cluster" in shell.run("kubeconfig", status=1)


def test_without_an_engine_up_names_the_ways_on(shell):
    said = shell.up(status=1)
    assert "no Docker engine answers" in said
    assert "--no-docker" in said


def test_a_component_that_cannot_start_is_reported_with_its_log(shell):
    broken = shell.folder / "etcd"
    broken.write_text("#!/bin/sh\necho 'etcd Version: 3.5.0, and the disk is full'; exit 1\n")
    broken.chmod(0o755)
    shell.env["PATH"] = f"{shell.folder}:{shell.env['PATH']}"
    try:
        said = shell.up("--no-docker", status=1)
    finally:
        shell.run("down", "--name", shell.name)
    assert "etcd has stopped" in said
    assert "the disk is full" in said


@pytest.mark.parametrize(("pair", "admitted"), [("etcd-client", True), ("kubelet-client", False)])
def test_etcd_admits_only_its_own_authoritys_certificates(pair, admitted, api_server):
    folder = api_server.credentials("apiserver")
    tls = ssl.create_default_context(cafile=folder / "etcd-ca.crt")
    tls.load_cert_chain(folder / f"{pair}.crt", folder / f"{pair}.key")
    tls.maximum_version = ssl.TLSVersion.TLSv1_2  # In 1.3 a refusal comes after the handshake.
    tls.set_alpn_protocols(["h2"])

    def shakes_hands():
        with socket.create_connection(("127.0.0.1", api_server.runner.settings.etcd_ports[0])) as s:
            try:
                tls.wrap_socket(s, server_hostname="127.0.0.1").close()
            except (ssl.SSLError, ConnectionError):
                return False
            return True

    assert shakes_hands() == admitted


def test_a_fetched_release_must_match_its_checksum(tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fetch = importlib.import_module("fetch_programs").from_kubernetes_release
    served = tmp_path / "served"
    served.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    request.addfinalizer(server.server_close)
    request.addfinalizer(server.shutdown)
    release = f"http://127.0.0.1:{server.server_port}"
    (served / "kubectl.sha256").write_text(hashlib.sha256(b"genuine").hexdigest())

    (served / "kubectl").write_bytes(b"altered")
    with pytest.raises(Failure, match="does not match its checksum"):
        fetch("kubectl", tmp_path, release)
    (served / "kubectl").write_bytes(b"genuine")
    assert fetch("kubectl", tmp_path, release).read_bytes() == b"genuine"
