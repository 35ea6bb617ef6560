"""Traefik, unchanged, as an ingress controller beside the built-in one."""

import json

import pytest
from support.clients import FILES, installed
from support.clusters import a_balancer, an_ingress, await_pods, deploy_example, fetch
from support.tar_images import program_image

from wherry.api.kinds import INGRESSES, PODS, SERVICES
from wherry.api.objects import Key, dig, key_of, name_of
from wherry.cluster.ports import free_ports
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # Its image has over 200 MB.


@pytest.fixture
def port(traefik, docker_engine, run):
    """Where the host reaches Traefik."""
    (port,), image = free_ports(1), program_image(docker_engine, traefik)
    with installed(run, FILES / "traefik.yaml", image=image, port=port):
        run("rollout", "status", "deployment/traefik", "--timeout=400s")
        run("wait", "service/traefik", "--for=condition=wherry.dev/OnHost")
        yield port
        print(run.attempt("logs", "deployment/traefik"))


def test_traefik_serves_an_ingress_and_follows_its_pods(cluster, namespace, run, port):
    client = cluster.client

    def all_answer(pods):
        replies = [fetch(port, "hello.localhost") for _ in range(2 * len(pods))]
        assert {x and x.text for x in replies} == {f"Hello from {name_of(x)}\n" for x in pods}
        return True

    with scratch_namespace(client) as shop:
        client.create(SERVICES, a_balancer(shop, 80, type="ClusterIP"))
        pods = deploy_example(client, shop)
        ingress = an_ingress(shop)
        ingress["spec"]["ingressClassName"] = "traefik"
        key = key_of(client.create(INGRESSES, ingress))
        eventually(lambda: all_answer(pods), 60)
        assert fetch(port, "other.localhost").status_code == 404

        (own,) = dig(client.get(SERVICES, Key(namespace, "traefik")), "status.loadBalancer.ingress")
        published = eventually(
            lambda: dig(client.get(INGRESSES, key), "status.loadBalancer.ingress")
        )
        assert [each["ip"] for each in published] == [own["ip"]]

        client.delete(PODS, key_of(pods[0]))
        eventually(lambda: all_answer(await_pods(client, shop)), 60)
        client.delete(INGRESSES, key)
        eventually(lambda: fetch(port, "hello.localhost").status_code == 404)

        lines = run("logs", "deployment/traefik").splitlines()
    assert [each for each in lines if is_trouble(each)] == []


def is_trouble(line):
    """Lines that are not JSON are client-go's. Traefik's warnings are notes on its own release."""
    return not line.startswith("{") or json.loads(line)["level"] not in ("info", "warn")
