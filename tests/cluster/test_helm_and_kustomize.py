"""A release's whole life under Helm, and a kustomization's under kubectl."""

import json

import pytest
from support.clients import FILES, Program

from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, DEPLOYMENTS, JOBS, PODS, SECRETS
from wherry.api.objects import Key, holds
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

CHART = FILES / "chart"
WAIT = "--wait", "--timeout=90s"


@pytest.fixture
def namespace(cluster):
    with scratch_namespace(cluster.client) as name:
        yield name


@pytest.fixture
def run(kubectl, cluster, namespace, tmp_path):
    return Program(kubectl, cluster, namespace, tmp_path)


def test_a_kustomization_is_applied_overlaid_pruned_and_deleted(cluster, namespace, run):
    def greetings_after(folder):
        pruning = "--prune", "--all", "--prune-allowlist=core/v1/ConfigMap"
        said = run("apply", "-k", FILES / "kustomize" / folder, *pruning)
        run("rollout", "status", "deployment/web", "--timeout=90s")
        pods = cluster.client.list(PODS, namespace=namespace).items
        names = [x["metadata"]["name"] for x in pods if "deletionTimestamp" not in x["metadata"]]
        return said, [run("exec", name, "--", "sh", "-c", "echo $GREETING") for name in names]

    assert greetings_after("base")[1] == ["hello\n"]
    assert run.attempt("diff", "-k", FILES / "kustomize/base").code == 0
    assert "+  replicas: 2" in run.attempt("diff", "-k", FILES / "kustomize/overlay").out
    said, greetings = greetings_after("overlay")
    assert greetings == ["grüezi\n"] * 2
    assert said.split()[1::2] == ["created", "configured", "pruned"]
    run("delete", "-k", FILES / "kustomize/overlay")
    eventually(lambda: not cluster.client.list(PODS, namespace=namespace).items)


@pytest.fixture
def release(helm, cluster, namespace, tmp_path):
    """Helm, once it has installed the chart. It never removes a definition itself."""
    program = Program(helm, cluster, namespace, tmp_path)
    program("install", "shop", CHART, *WAIT)
    yield program
    cluster.client.delete(CUSTOM_RESOURCE_DEFINITIONS, Key("", "boats.chart.wherry.test"))


def test_a_release_is_upgraded_rolled_back_tested_and_uninstalled(cluster, namespace, release, run):
    client, boats = cluster.client, cluster.client.kind_of("chart.wherry.test/v1", "Boat")

    def state():
        """Helm has waited, so nothing here has to."""
        web = client.get(DEPLOYMENTS, Key(namespace, "web"))
        assert web["status"]["observedGeneration"] == web["metadata"]["generation"]
        assert web["status"]["updatedReplicas"] == web["status"]["availableReplicas"] == 1
        greeting = run("exec", "deployment/web", "--", "cat", "/www/greeting")
        return greeting.strip(), client.get(boats, Key(namespace, "wherry"))["spec"]

    def password():
        return client.get(SECRETS, Key(namespace, "password"))["data"]

    first, first_password = state(), password()
    assert first == ("hello", {"masts": 1, "hull": "wood"})

    refused = release.attempt("upgrade", "shop", CHART, "--set=masts=3,migrationExit=3", *WAIT)
    assert "pre-upgrade hooks failed" in refused.err
    assert holds(client.get(JOBS, Key(namespace, "migrate")), "Failed")
    assert state() == first

    release("upgrade", "shop", CHART, "--set=masts=2,greeting=ahoy", *WAIT)
    assert state() == ("ahoy", {"masts": 2, "hull": "wood"})
    assert client.find(JOBS, Key(namespace, "migrate")) is None

    release("rollback", "shop", "1", *WAIT)
    assert state() == first
    history = json.loads(release("history", "shop", "-o", "json"))
    assert [x["status"] for x in history] == ["superseded", "failed", "superseded", "deployed"]
    assert "web says hello" in release("test", "shop", "--logs", "--timeout=90s")

    release("uninstall", "shop", *WAIT)
    assert run("get", "deployments,services,secrets,boats", "-o", "name") == "secret/password\n"
    assert password() == first_password
