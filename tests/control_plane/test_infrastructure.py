"""The kinds of runtimes, drivers, devices and ranges, through a real API server."""

import pytest
from support.kind_samples import BY_KIND, INFRASTRUCTURE, sample
from support.wire import Wire

from wherry.api.errors import Forbidden, Invalid, NotFound
from wherry.api.kinds import (
    COMPONENT_STATUSES,
    NAMESPACES,
    PODS,
    RESOURCE_CLAIMS,
    RUNTIME_CLASSES,
    SERVICE_CIDRS,
)
from wherry.api.objects import Key, holds, key_of
from wherry.client import protocol
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def client(api_server):
    return api_server.client


@pytest.fixture
def namespace(client):
    with scratch_namespace(client) as name:
        yield name


def test_each_kind_is_stored_with_a_warning(api_server, namespace):
    with Wire(api_server.config) as wire:
        for name, thing in INFRASTRUCTURE.items():
            kind = BY_KIND[thing["apiVersion"], name].kind
            path = protocol.path(kind, namespace if kind.namespaced else "")
            made = wire.post(path, json=thing)
            assert "does not act on" in made.headers["warning"]
            assert made.json() in wire.ok("GET", path)["items"]
            wire.ok("DELETE", f"{path}/{thing['metadata']['name']}")


def test_a_pod_gets_its_runtime_classes_overhead_and_placement(client, namespace):
    def create(name, **spec):
        spec["containers"] = [{"name": "a", "image": "a"}]
        return client.create(
            PODS, {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
        )

    with pytest.raises(Forbidden, match=f'RuntimeClass "{namespace}" not found'):
        create("early", runtimeClassName=namespace)
    made = client.create(RUNTIME_CLASSES, sample("RuntimeClass", **{"metadata.name": namespace}))

    spec = create("good", runtimeClassName=namespace, nodeSelector={"zone": "a"})["spec"]
    assert spec["overhead"] == {"cpu": "250m", "memory": "120Mi"}
    assert spec["nodeSelector"] == {"zone": "a", "sandbox": "kata"}
    assert made["scheduling"]["tolerations"][0] in spec["tolerations"]
    for why, wish in {
        "conflict": {"runtimeClassName": namespace, "nodeSelector": {"sandbox": "none"}},
        "doesn't match": {"runtimeClassName": namespace, "overhead": {"cpu": "1m"}},
        "without corresponding": {"overhead": {"cpu": "1m"}},
    }.items():
        with pytest.raises(Forbidden, match=why):
            create("bad", **wish)
    client.delete(RUNTIME_CLASSES, key_of(made))


def test_admin_access_to_devices_needs_the_namespaces_consent(client, namespace):
    wish = {"metadata.namespace": namespace, "spec.devices.requests[0].exactly.adminAccess": True}
    with pytest.raises(Invalid, match="admin access to devices requires"):
        client.create(RESOURCE_CLAIMS, sample("ResourceClaim", **wish))
    labels = {"resource.kubernetes.io/admin-access": "true"}
    client.patch(NAMESPACES, Key("", namespace), {"metadata": {"labels": labels}})
    client.create(RESOURCE_CLAIMS, sample("ResourceClaim", **wish))


def test_clients_can_look_up_the_range_of_cluster_ips(client):
    built_in = client.get(SERVICE_CIDRS, Key("", "kubernetes"))
    assert (built_in["spec"]["cidrs"], holds(built_in, "Ready")) == (["10.96.0.0/16"], True)


def test_a_component_is_healthy_only_where_it_runs(api_server, control_plane):
    def health(cluster):
        with Wire(cluster.config) as wire:
            items = wire.ok("GET", "/api/v1/componentstatuses")["items"]
        return {key_of(each).name: each["conditions"][0]["status"] for each in items}

    assert health(api_server)["scheduler"] == "False"
    everything = dict.fromkeys(["controller-manager", "scheduler", "etcd-0"], "True")
    eventually(lambda: health(control_plane) == everything)
    assert api_server.client.get(COMPONENT_STATUSES, Key("", "etcd-0"))["kind"] == "ComponentStatus"
    with pytest.raises(NotFound):
        api_server.client.get(COMPONENT_STATUSES, Key("", "other"))
