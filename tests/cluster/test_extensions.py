"""A pod behind a Service that is both an admission webhook and an extension server."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from support import extension_server
from support.kubelet import IMAGE, Pods
from support.webhooks import AUTHORITY, MUTATING, a_webhook, an_api_service, proxy_authority_of
from support.wire import Wire, config_map

from wherry.api.kinds import API_SERVICES, CONFIG_MAPS, PODS, SERVICES
from wherry.api.objects import Key, condition, key_of
from wherry.cluster import certificates
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

MAPS = "/api/v1/namespaces/{ns}/configmaps"
BOATS = "/apis/harbour.test/v1/namespaces/{ns}/boats"
APP = {"app": "harbour"}


@pytest.fixture
def pod(cluster):
    client = cluster.client
    with scratch_namespace(client) as namespace:
        pair = certificates.issue(AUTHORITY, "harbour", hosts=[f"harbour.{namespace}.svc"])
        files = {
            "server.py": Path(extension_server.__file__).read_text(),
            "tls.crt": pair.certificate.decode(),
            "tls.key": pair.key.decode(),
            "proxy-ca.crt": proxy_authority_of(client),
        }
        metadata = {"name": "harbour", "namespace": namespace}
        client.create(CONFIG_MAPS, {"metadata": metadata, "data": files})
        ports = [{"port": 443, "targetPort": "https"}]
        client.create(SERVICES, {"metadata": metadata, "spec": {"selector": APP, "ports": ports}})
        server = {  # On the node's own Python, which spares the test a large image.
            "name": "server",
            "image": IMAGE,
            "command": ["chroot", "/node", "/usr/bin/python3", "/mnt/server.py", "/mnt"],
            "ports": [{"name": "https", "containerPort": 8443}],
            "volumeMounts": [
                {"name": "node", "mountPath": "/node", "readOnly": True},
                {"name": "files", "mountPath": "/node/mnt"},
            ],
        }
        pods = Pods(client, namespace, terminationGracePeriodSeconds=0)
        volumes = [
            {"name": "files", "configMap": {"name": "harbour"}},
            {"name": "node", "hostPath": {"path": "/"}},
        ]
        pod = pods.create("harbour", server, metadata={"labels": APP}, volumes=volumes)
        yield pods.ready(pod)


def test_a_pod_is_reached_through_its_service_for_as_long_as_it_lives(cluster, pod):
    client, namespace = cluster.client, key_of(pod).namespace
    service = {"namespace": namespace, "name": "harbour", "path": "/stamp"}
    marked = {"matchLabels": {"stamp": namespace}}
    hook = a_webhook("stamp", {"service": service}, objectSelector=marked)

    def reason():
        found = client.get(API_SERVICES, Key("", "v1.harbour.test"))
        return condition(found, "Available").get("reason")

    def create(name):
        return wire.post(MAPS, json=config_map(name, labels=marked["matchLabels"])).json()

    with Wire(cluster.config, namespace) as wire, ExitStack() as cleanup:
        for kind, thing in (
            (API_SERVICES, an_api_service(namespace, 443)),
            (MUTATING, {"metadata": {"name": namespace}, "webhooks": [hook]}),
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
