"""The pytest plugin: one cluster without Docker for the run, and a namespace for each test.

pytest loads this wherever Wherry is installed, so it imports nothing until a fixture is used.
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from wherry.client.blocking import BlockingClient

    from .clusters import RunningCluster

MOST_EVENTS = 40


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("wherry_nodes", "How many simulated nodes the cluster has.", default="3")
    parser.addini("wherry_manifests", "Files and folders to apply first, such as CRDs.", "paths")


@pytest.fixture(scope="session")
def wherry_cluster(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["RunningCluster"]:
    """A real etcd, API server, controllers and scheduler, with simulated nodes."""
    from wherry.api.errors import ApiError
    from wherry.failure import Failure

    from .clusters import local_cluster
    from .manifests import apply_manifests

    if not (nodes := pytestconfig.getini("wherry_nodes")).isdecimal():
        pytest.fail(f"wherry_nodes must be a number, not {nodes!r}", pytrace=False)
    try:
        with local_cluster(tmp_path_factory.mktemp("wherry"), int(nodes)) as cluster:
            apply_manifests(cluster.client, *pytestconfig.getini("wherry_manifests"))
            yield cluster
    except (ApiError, Failure) as error:
        raise pytest.fail.Exception(f"wherry: {error}", pytrace=False) from None


@pytest.fixture
def wherry_namespace(wherry_cluster: "RunningCluster") -> Iterator[str]:
    """The name of a new namespace, which is deleted afterwards with all that is in it."""
    from .namespaces import scratch_namespace

    with scratch_namespace(wherry_cluster.client) as namespace:
        yield namespace


@pytest.fixture
def wherry_kubeconfig(
    wherry_cluster: "RunningCluster",
    wherry_namespace: str,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
) -> Path:
    """The admin's kubeconfig, set to the test's namespace. $KUBECONFIG names it meanwhile."""
    import yaml

    content = yaml.safe_load(wherry_cluster.kubeconfig.read_text())
    content["contexts"][0]["context"]["namespace"] = wherry_namespace
    path = tmp_path_factory.mktemp("kubeconfig") / "kubeconfig"
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(content))
    monkeypatch.setenv("KUBECONFIG", str(path))
    return path


@pytest.fixture
def wherry_client(wherry_kubeconfig: Path) -> Iterator["BlockingClient"]:
    """A client of that kubeconfig."""
    from wherry.client.blocking import BlockingClient
    from wherry.client.config import load_config

    with BlockingClient(load_config(wherry_kubeconfig), "pytest") as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A failed test's report gets its namespace's Events, which are about to be deleted."""
    report = yield
    given = getattr(item, "funcargs", None) or {}
    if report.failed and report.when == "call" and "wherry_namespace" in given:
        namespace = given["wherry_namespace"]
        if text := _events(given["wherry_cluster"].client, namespace):
            report.sections.append((f"Events in {namespace}", text))
    return report


def _events(client: "BlockingClient", namespace: str) -> str:
    from wherry.api.errors import ApiError
    from wherry.api.kinds import EVENTS
    from wherry.api.objects import dig, version_of

    try:
        events = sorted(client.list(EVENTS, namespace=namespace).items, key=version_of)
    except ApiError as error:
        return f"cannot list them: {error}"
    parts = "type", "involvedObject.kind", "involvedObject.name", "reason", "message"
    return "\n".join(
        " ".join(dig(event, part, "") for part in parts) for event in events[-MOST_EVENTS:]
    )
