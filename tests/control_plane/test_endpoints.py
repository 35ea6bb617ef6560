"""Endpoints and Ingresses' status, by the real controllers, and what a node may read for TLS."""

import pytest
from support.access import access_to, thing
from support.clusters import await_pods, deploy_example
from support.services import backend, rule

from wherry.api.kinds import (
    ENDPOINT_SLICES,
    ENDPOINTS,
    EVENTS,
    INGRESSES,
    PODS,
    SECRETS,
    SERVICES,
)
from wherry.api.objects import Key, dig, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]


@pytest.fixture
def client(control_plane):
    return control_plane.client


@pytest.fixture
def namespace(client):
    with scratch_namespace(client) as name:
        yield name


def await_ready(client, namespace, expected):
    """Slices and Endpoints both have these addresses as ready."""

    def check():
        slices = client.list(ENDPOINT_SLICES, namespace=namespace).items
        listed = [each for part in slices for each in part["endpoints"] or ()]
        assert {each["addresses"][0] for each in listed if each["conditions"]["ready"]} == expected
        subsets = client.get(ENDPOINTS, Key(namespace, "web")).get("subsets", ())
        assert {each["ip"] for part in subsets for each in part.get("addresses", ())} == expected
        return slices

    return eventually(check, 60)


def await_none_left(client, namespace):
    kinds = ENDPOINTS, ENDPOINT_SLICES
    eventually(lambda: not any(client.list(k, namespace=namespace).items for k in kinds), 60)


def test_endpoints_follow_the_pods_and_go_with_the_service(client, namespace):
    spec = {"selector": {"app": "hello"}, "ports": PORTS}
    service = client.create(SERVICES, thing(SERVICES, "web", namespace, spec=spec))
    await_ready(client, namespace, set())
    pods = deploy_example(client, namespace)
    addresses = {pod["status"]["podIP"] for pod in pods}
    (part,) = await_ready(client, namespace, addresses)
    client.delete(ENDPOINT_SLICES, key_of(part))
    await_ready(client, namespace, addresses)

    client.delete(PODS, key_of(pods[0]))
    addresses = {pod["status"]["podIP"] for pod in await_pods(client, namespace)}
    await_ready(client, namespace, addresses)
    client.patch(SERVICES, key_of(service), {"spec": {"selector": {"app": "other"}}})
    await_ready(client, namespace, set())
    client.delete(SERVICES, key_of(service))
    await_none_left(client, namespace)


def test_hand_made_endpoints_are_mirrored(client, namespace):
    def subsets(ip):
        return [{"addresses": [{"ip": ip}], "ports": [{"name": "http", "port": 8080}]}]

    made = client.create(
        ENDPOINTS, thing(ENDPOINTS, "web", namespace, subsets=subsets("192.0.2.1"))
    )
    client.create(SERVICES, thing(SERVICES, "web", namespace, spec={"ports": PORTS}))
    await_ready(client, namespace, {"192.0.2.1"})
    client.patch(ENDPOINTS, key_of(made), {"subsets": subsets("192.0.2.2")})
    await_ready(client, namespace, {"192.0.2.2"})
    client.delete(SERVICES, key_of(made))
    await_none_left(client, namespace)


def test_an_ingress_gets_the_default_class_an_address_and_its_faults_told(client, namespace):
    spec = {"rules": [rule(f"{namespace}.test", "absent")]}
    made = client.create(INGRESSES, thing(INGRESSES, "web", namespace, spec=spec))
    assert made["spec"]["ingressClassName"] == "wherry"

    def address():
        return dig(client.get(INGRESSES, key_of(made)), "status.loadBalancer.ingress")

    assert eventually(address, 60) == [{"hostname": "localhost"}]
    (event,) = eventually(lambda: client.list(EVENTS, namespace=namespace).items, 60)
    assert event["message"] == f"Requests get 503: there is no Service {namespace}/absent"
    client.patch(INGRESSES, key_of(made), {"spec": {"ingressClassName": "other"}})
    eventually(lambda: not address(), 60)


def test_a_proxy_reads_only_the_secrets_that_served_ingresses_name(api_server):
    with access_to(api_server) as access:
        node, namespace = access.component("node-1", "proxy-kubeconfig"), access.namespace
        for name, class_ in ("ours", "wherry"), ("theirs", "other"):
            access.admin.create(thing(SECRETS, name, namespace))
            spec = {"defaultBackend": backend("web"), "tls": [{"secretName": name}]}
            ingress = thing(INGRESSES, name, namespace, spec=spec | {"ingressClassName": class_})
            ingress["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/auth-type": "basic"}
            warning = access.admin.post(ingress).headers["warning"]
            assert ("another Ingress controller" in warning) == (name == "ours")
        secrets = f"{access.core}/secrets"
        eventually(lambda: node.code("GET", f"{secrets}?fieldSelector=metadata.name=ours") == 200)
        assert [node.code("GET", path) for path in (secrets, f"{secrets}/theirs")] == [403, 403]
        kubelet = access.component("node-1")
        assert [kubelet.code("GET", path) for path in (f"{secrets}/ours", "/api/v1/pods")] == [
            403,
            403,
        ]
        api_server.client.delete(INGRESSES, Key(namespace, "ours"))
        eventually(lambda: node.code("GET", f"{secrets}/ours") == 403)
        api_server.client.delete(INGRESSES, Key(namespace, "theirs"))
