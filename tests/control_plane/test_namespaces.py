"""What every namespace is given, and how one ends."""

import pytest
from support.workloads import template, workload_spec

from wherry.api.kinds import CONFIG_MAPS, DEPLOYMENTS, EVENTS, NAMESPACES, PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Key, condition, dig, is_deleting, key_of, uid_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.mark.parametrize(
    ("kind", "name"), [(SERVICE_ACCOUNTS, "default"), (CONFIG_MAPS, "kube-root-ca.crt")]
)
def test_what_every_namespace_needs_comes_back_when_deleted(control_plane, kind, name):
    client = control_plane.client
    with scratch_namespace(client) as namespace:
        key = Key(namespace, name)
        first = eventually(lambda: client.get(kind, key))
        client.delete(kind, key)
        again = eventually(lambda: client.get(kind, key))
    assert uid_of(again) != uid_of(first)
    if kind == CONFIG_MAPS:
        assert again["data"] == {"ca.crt": control_plane.config.authority.decode()}


def test_a_deleted_namespace_loses_its_pods_first_and_says_what_it_waits_for(control_plane):
    client = control_plane.client
    with scratch_namespace(client) as name:
        held = {"namespace": name, "name": "held", "finalizers": ["example.com/hold"]}
        pod = client.create(PODS, {**template(), "metadata": held})
        config = client.create(CONFIG_MAPS, {"metadata": held})
        metadata = {"namespace": name, "name": "web"}
        web = client.create(DEPLOYMENTS, {"metadata": metadata, "spec": workload_spec(2)})
        eventually(lambda: dig(client.get(DEPLOYMENTS, key_of(web)), "status.readyReplicas") == 2)

    def says(type_, ending):
        found = condition(client.get(NAMESPACES, Key("", name)), type_)
        return found.get("message", "").endswith(ending)

    eventually(lambda: says("NamespaceContentRemaining", ": pods. has 1 resource instances"))
    assert not is_deleting(client.get(CONFIG_MAPS, key_of(config)))
    client.patch(PODS, key_of(pod), {"metadata": {"finalizers": None}})
    eventually(lambda: says("NamespaceContentRemaining", ": configmaps. has 1 resource instances"))
    assert says("NamespaceFinalizersRemaining", "example.com/hold in 1 resource instances")
    client.patch(CONFIG_MAPS, key_of(config), {"metadata": {"finalizers": None}})
    eventually(lambda: not client.find(NAMESPACES, Key("", name)))
    for kind in PODS, CONFIG_MAPS, DEPLOYMENTS, EVENTS:
        assert not client.list(kind, namespace=name).items
