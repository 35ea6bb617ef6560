"""The admission steps that are always on, through a real API server."""

import secrets

import pytest
from support.kind_samples import sample

from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import CONFIG_MAPS, NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Key, key_of
from wherry.client.blocking import BlockingClient
from wherry.rules.taints import NOT_READY, UNREACHABLE

TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


@pytest.fixture
def client(api_server):
    return api_server.client


@pytest.fixture
def namespace(client):
    """It has no `default` account, since no controller runs."""
    name = f"test-{secrets.token_hex(4)}"
    client.create(NAMESPACES, {"metadata": {"name": name}})
    return name


@pytest.fixture
def admit(client, namespace):
    def admit(**spec):
        pod = sample("pod", **{"metadata.namespace": namespace})
        pod["spec"] |= spec
        return client.create(PODS, pod, dry_run=True)["spec"]

    return admit


def test_a_missing_namespace_is_named(client):
    with pytest.raises(NotFound, match='namespaces "nowhere" not found'):
        client.create(CONFIG_MAPS, {"metadata": {"name": "a", "namespace": "nowhere"}})


def test_a_terminating_namespace_takes_updates_but_nothing_new(client, namespace, admit):
    kept = client.create(CONFIG_MAPS, {"metadata": {"name": "a", "namespace": namespace}})
    client.delete(NAMESPACES, Key("", namespace))
    with pytest.raises(Forbidden, match="because it is being terminated") as refusal:
        admit()
    assert refusal.value.caused_by("NamespaceTerminating")
    assert client.patch(CONFIG_MAPS, key_of(kept), {"data": {"a": "b"}})["data"] == {"a": "b"}


@pytest.mark.parametrize("name", ["default", "kube-system", "kube-public"])
def test_a_system_namespace_cannot_be_deleted(client, name):
    with pytest.raises(Forbidden, match="this namespace may not be deleted"):
        client.delete(NAMESPACES, Key("", name), dry_run=True)


def test_a_pod_need_not_wait_for_the_default_account_but_must_for_another(admit):
    spec = admit()
    assert spec["serviceAccountName"] == "default"
    (mount,) = spec["containers"][0]["volumeMounts"]
    assert mount == {"name": spec["volumes"][0]["name"], "mountPath": TOKEN_PATH, "readOnly": True}
    with pytest.raises(Forbidden, match='serviceaccount "robot" not found'):
        admit(serviceAccountName="robot")


def test_a_pod_follows_its_account_unless_it_says_otherwise(client, namespace, admit):
    account = {"automountServiceAccountToken": False, "imagePullSecrets": [{"name": "theirs"}]}
    client.create(SERVICE_ACCOUNTS, account | {"metadata": {"name": "bot", "namespace": namespace}})
    spec = admit(serviceAccount="bot")
    assert "volumes" not in spec
    assert spec["imagePullSecrets"] == [{"name": "theirs"}]
    own = {"automountServiceAccountToken": True, "imagePullSecrets": [{"name": "mine"}]}
    spec = admit(serviceAccountName="bot", **own)
    assert "projected" in spec["volumes"][0]
    assert spec["imagePullSecrets"] == [{"name": "mine"}]


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ([], [NOT_READY, UNREACHABLE]),
        ([{"key": NOT_READY, "operator": "Exists"}], [UNREACHABLE]),
        ([{"operator": "Exists", "effect": "NoSchedule"}], [NOT_READY, UNREACHABLE]),
        ([{"operator": "Exists"}], []),
    ],
)
def test_a_pod_tolerates_five_minutes_of_silence_unless_it_has_chosen(admit, given, added):
    tolerations = admit(tolerations=given)["tolerations"][len(given) :]
    assert [(t["key"], t["tolerationSeconds"]) for t in tolerations] == [(k, 300) for k in added]


def test_priority_comes_from_the_class(admit):
    assert admit()["priority"] == 0
    assert admit(priorityClassName="system-node-critical")["priority"] == 2_000_001_000
    with pytest.raises(Forbidden, match="no PriorityClass with name high was found"):
        admit(priorityClassName="high")
    with pytest.raises(Forbidden, match=r"priority \(7\) must not be provided"):
        admit(priority=7)


def test_a_new_node_is_tainted_until_it_is_ready(client):
    node = client.create(NODES, {"metadata": {"name": "newcomer"}}, dry_run=True)
    assert node["spec"]["taints"] == [{"key": NOT_READY, "effect": "NoSchedule"}]


def test_a_dropped_field_is_warned_of(api_server, namespace):
    heard = []
    pod = sample("pod", **{"metadata.namespace": namespace, "spec.hostnameOverride": "a"})
    with BlockingClient(api_server.config, on_warning=heard.append) as client:
        assert "hostnameOverride" not in client.create(PODS, pod, dry_run=True)["spec"]
    assert [warning.partition(":")[0] for warning in heard] == ["spec.hostnameOverride"]
