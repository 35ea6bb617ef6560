"""A pod behind a Service that is both an admission webhook and an extension server."""

from contextlib import ExitStack

import pytest
from support import harbour
from support.kubelet import Pods
from support.webhooks import MUTATING, an_api_service
from support.wire import Wire, config_map

from wherry.api.kinds import API_SERVICES, PODS
from wherry.api.objects import Key, condition, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

MAPS = "/api/v1/namespaces/{ns}/configmaps"
BOATS = "/apis/harbour.test/v1/namespaces/{ns}/boats"


@pytest.fixture
def pod(cluster):
    client = cluster.client
    with scratch_namespace(client) as namespace:
        harbour.prepare(client, namespace)
        pods = Pods(client, namespace, terminationGracePeriodSeconds=0)
        pod = pods.create(
            "harbour", harbour.SERVER, metadata={"labels": harbour.APP}, volumes=harbour.VOLUMES
        )
        yield pods.ready(pod)


def test_a_pod_is_reached_through_its_service_for_as_long_as_it_lives(cluster, pod):
    client, namespace = cluster.client, key_of(pod).namespace

    def reason():
        found = client.get(API_SERVICES, Key("", "v1.harbour.test"))
        return condition(found, "Available").get("reason")

    def create(name):
        return wire.post(MAPS, json=config_map(name, labels={"stamp": namespace})).json()

    with Wire(cluster.config, namespace) as wire, ExitStack() as cleanup:
        for kind, thing in (
            (API_SERVICES, an_api_service(namespace, 443)),
            (MUTATING, harbour.stamping(namespace)),
        ):
            cleanup.callback(client.delete, kind, key_of(client.create(kind, thing)))
        eventually(lambda: reason() == "Passed", 60)
        assert [create(name)["data"]["stamped"] for name in "ab"] == ["in a pod"] * 2
        seen = wire.ok("GET", BOATS)
        assert seen["peer"] == "front-proxy-client"
        assert ["x-remote-user", "wherry:admin"] in seen["headers"]
        with wire.watch(BOATS) as events:
            assert next(events) == {"type": "ADDED"}

        client.delete(PODS, key_of(pod))
        eventually(lambda: reason() == "MissingEndpoints")
        assert wire.get(BOATS).status_code == 503
        assert 'no endpoints available for service "harbour"' in create("c")["message"]
