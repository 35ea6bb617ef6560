"""The clusters that tests share, and the leaving out of tests that this machine cannot run.

A test is left out, and named as such at the end, when a fixture that it uses lacks its tool.
With STRICT=1 that is an error instead.
"""

import functools
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from wherry.testing.clusters import local_cluster

# Set-up links the tools that it fetches beside this Python.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

NEEDS = {
    "etcd": "etcd",
    "kubectl": "kubectl",
    "helm": "Helm",
    "chromium": "Chromium",
    "prometheus": "Prometheus",
    "traefik": "Traefik",
    "kube_scheduler": "kube-scheduler",
    "k9s": "k9s",
    "tmux": "tmux",
    "compose": "Docker Compose",
    "docker_engine": "a Docker engine",
}
LEFT_OUT = pytest.StashKey[Counter]()

collect_ignore = ["go"]  # Unless it is named, as `make test-go` does.


@pytest.fixture(scope="session")
def api_server(etcd, tmp_path_factory):
    """etcd and the API server, and nothing that acts on what is stored."""
    with local_cluster(tmp_path_factory.mktemp("api"), only=["etcd", "apiserver"]) as running:
        yield running


@pytest.fixture(scope="session")
def control_plane(etcd, tmp_path_factory):
    """Every local process, with the simulated nodes node-1, node-2 and node-3."""
    with local_cluster(tmp_path_factory.mktemp("control-plane")) as running:
        yield running


@pytest.fixture(scope="session")
def cluster(docker_engine, tmp_path_factory):
    """Three real nodes on Docker, offline."""
    from wherry.testing.clusters import docker_cluster

    with docker_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="session")
def etcd():
    return find("etcd")


@pytest.fixture(scope="session")
def kubectl():
    return find("kubectl")


@pytest.fixture(scope="session")
def helm():
    return find("helm")


@pytest.fixture(scope="session")
def chromium():
    return find("chromium")


@pytest.fixture(scope="session")
def prometheus():
    return find("prometheus")


@pytest.fixture(scope="session")
def traefik():
    return find("traefik")


@pytest.fixture(scope="session")
def kube_scheduler():
    return find("kube_scheduler")


@pytest.fixture(scope="session")
def k9s():
    return find("k9s")


@pytest.fixture(scope="session")
def tmux():
    return find("tmux")


@pytest.fixture(scope="session")
def compose():
    """The words that run Compose."""
    return find("compose")


@pytest.fixture(scope="session")
def docker_engine():
    """A client of the host's engine, from the `docker` SDK."""
    return find("docker_engine")


@functools.cache
def find(need):
    if need == "docker_engine":
        from wherry.cluster.engine import connect
        from wherry.failure import Failure

        try:
            return connect()
        except Failure:
            return None
    if need == "compose":
        for words in ["docker", "compose"], ["docker-compose"]:
            if shutil.which(words[0]):
                answer = subprocess.run([*words, "version"], capture_output=True)
                if answer.returncode == 0:
                    return words
        return None
    return shutil.which(need.replace("_", "-"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    left_out = config.stash[LEFT_OUT] = Counter()
    kept, dropped = [], []
    for item in items:
        lacking = [NEEDS[each] for each in NEEDS if each in item.fixturenames and not find(each)]
        if lacking:
            left_out[lacking[0], item.nodeid.partition("::")[0]] += 1
        (dropped if lacking else kept).append(item)
    if dropped and os.environ.get("STRICT") == "1":
        raise pytest.UsageError("\n".join(["STRICT=1, and tests cannot run:", *lines(left_out)]))
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_collection_finish(session):
    """The image's first build takes minutes, which no one test's time limit should have to hold."""
    wanted = any("docker_engine" in item.fixturenames for item in session.items)
    if wanted and not session.config.option.collectonly:
        from wherry.cluster.image import ensure_image

        ensure_image(find("docker_engine"), print)


def pytest_terminal_summary(terminalreporter, config):
    if left_out := config.stash.get(LEFT_OUT, None):
        terminalreporter.section("LEFT OUT: this machine cannot run these", yellow=True, bold=True)
        for line in lines(left_out):
            terminalreporter.line(line)


def lines(left_out):
    return [f"{path}: {n} left out, for lack of {need}" for (need, path), n in left_out.items()]
