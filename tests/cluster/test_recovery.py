"""One cluster with a volume goes through a power cut, a renewal, and snapshots."""

import random
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from support.clusters import ROOT, Shell, await_pods, inside

from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.client.protocol import Request, path
from wherry.cluster import certificates, lifecycle
from wherry.cluster.choices import Choices
from wherry.cluster.containers import in_parallel
from wherry.cluster.definition import components, container_name
from wherry.cluster.home import Home
from wherry.cluster.readiness import wait_until_usable
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(480)  # One test starts three clusters.

# All that a copy could lose: owners, modes, links of both kinds, and odd names. No pod mounts
# this folder: an fsGroup would change the modes, as it does the diary's at each start.
ODDITIES = """mkdir /var/lib/wherry/volumes/odd; cd /var/lib/wherry/volumes/odd
mkdir -m 2750 sub; echo kept > "sub/é $(printf '%0120d' 1)"; chown -R 12:34 sub
echo twice > one; ln one two; ln -s /etc/passwd out; mkfifo pipe
touch program; chmod 4711 program"""
LISTING = r"""cd /var/lib/wherry/volumes; find . ! -name diary -printf '%p %y %U %m %n %l\n' | sort
cat */sub/* */two"""
HOLD_FROZEN = """
import sys
from pathlib import Path
from wherry.cluster import home, lifecycle
from wherry.cluster.snapshots.freezing import frozen
with frozen(lifecycle.runner_for(home.Home(Path(sys.argv[1])))):
    input()
"""


@pytest.fixture(scope="module")
def shell(docker_engine, tmp_path_factory):
    """Its certificates are made with a month to live."""
    shell = Shell(tmp_path_factory.mktemp("recovery"))
    ports = {"api_port": shell.port, "http_port": shell.http_port, "https_port": shell.https_port}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(certificates, "LIFETIME", timedelta(days=30))
            patch.setattr(certificates, "RENEWAL_MARGIN", timedelta(days=10))
            lifecycle.up(home_of(shell), Choices(1, offline=True, **ports), print)
        shell.run("apply", "-f", ROOT / "examples/claim.yaml")
        yield shell
    finally:
        lifecycle.down(home_of(shell))


@pytest.fixture
def runner(shell):
    return lifecycle.runner_for(home_of(shell))


@pytest.fixture
def client(runner):
    with BlockingClient(load_config(runner.home.kubeconfig)) as client:
        await_pods(client, "default", 1)
        yield client


def home_of(shell):
    return Home(shell.folder / "clusters" / shell.name)


def diary(client):
    """As the pod's latest run found it, with a line of its own."""
    (pod,) = client.list(PODS, namespace="default").items
    request = Request("GET", path(PODS, "default", pod["metadata"]["name"], "log"))
    return b"".join(client.stream(request, 10)).decode().splitlines()


def await_diary(client, lines):
    def check():
        try:
            found = diary(client)
        except Exception as error:  # Whatever the way to the kubelet lacks yet.
            raise AssertionError(error) from error
        assert len(found) == lines
        return found

    return eventually(check, 90)


def test_cloud_renews_certificates_and_no_pod_notices(runner, client):
    def certificate(component):
        return runner.execute(component, ["cat", "tls.crt"])

    holders = "etcd", "apiserver", "node-1", "cloud"
    before, started = list(map(certificate, holders)), runner.started_at("cloud")
    kubelet = runner.execute("node-1", ["cat", "/run/kubelet.pid"])
    words = ["python", "-m", "wherry.cluster.renewal", f"--cluster={runner.settings.name}"]
    cloud = runner.client.containers.get(container_name(runner.settings, "cloud"))
    _, said = cloud.exec_run([*words, "--credentials=/etc/wherry"])
    assert b"Traceback" not in said, said.decode()
    eventually(lambda: runner.started_at("cloud") not in (None, started), 60)
    assert not set(before) & set(map(certificate, holders))
    assert runner.execute("node-1", ["cat", "/run/kubelet.pid"]) != kubelet
    await_diary(client, 1)


def test_the_cluster_comes_back_whole_after_a_power_cut(runner, client):
    """Docker starts containers in no order, and without `wherry`."""
    lines, everything = len(diary(client)), components(runner.settings)
    before = {pod["metadata"]["uid"] for pod in client.list(PODS, namespace="default").items}
    runner.kill("cloud")  # It would see the others die, as it never does in a real one.
    in_parallel(runner.kill, everything)
    for component in random.Random(1).sample(everything, len(everything)):
        runner.client.api.start(container_name(runner.settings, component))
    wait_until_usable(runner, everything, print)
    await_diary(client, lines + 1)
    assert {pod["metadata"]["uid"] for pod in await_pods(client, "default", 1)} == before


def test_nodes_are_thawed_even_if_the_save_is_killed(runner):
    words = [sys.executable, "-c", HOLD_FROZEN, runner.home.path]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as saver:
        eventually(lambda: runner.state("node-1") == "paused", 60)
        saver.send_signal(signal.SIGKILL)
    eventually(lambda: runner.state("node-1") == "running", 60)


def test_volumes_are_restored_into_the_same_cluster_and_a_new_one(shell, runner, client):
    def on_node(cluster, script):
        return inside(runner.client, f"{cluster}-node-1", "sh", "-ec", script)

    on_node(shell.name, ODDITIES)
    saved, listing = diary(client), on_node(shell.name, LISTING)
    shell.run("snapshot", "save", "kept")
    assert runner.state("node-1") == "running"

    on_node(shell.name, "cd /var/lib/wherry/volumes; rm odd/one; echo later | tee -a new */diary")
    shell.run("snapshot", "restore", "kept")
    assert await_diary(client, len(saved) + 1)[:-1] == saved
    assert on_node(shell.name, LISTING) == listing

    other = Shell(shell.folder)
    ports = ["--api-port", other.port, "--http-port", other.http_port]
    try:
        other.run("snapshot", "restore", "kept", "--name", other.name, *ports)
        with other.client() as copy:
            assert await_diary(copy, len(saved) + 1)[:-1] == saved
            node = copy.get(NODES, Key("", "node-1"))
        assert node["spec"]["providerID"] == f"wherry://{other.name}/{other.name}-node-1"
        assert on_node(other.name, LISTING) == listing
    finally:
        other.run("down", "--name", other.name)
