"""Addresses and node ports are taken and released in the transaction that stores their Service."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.kind_samples import sample

from wherry.api.errors import Invalid
from wherry.api.kinds import SERVICES
from wherry.api.objects import Key, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def create(api_server):
    client = api_server.client
    with scratch_namespace(client) as namespace:

        def create(name, node_port=None, dry_run=False, **spec):
            service = sample("service", metadata={"name": name, "namespace": namespace})
            if node_port:
                spec |= {"type": "NodePort", "ports": [{"port": 80, "nodePort": node_port}]}
            service["spec"] |= spec
            return client.create(SERVICES, service, dry_run=dry_run)

        yield create
        for service in client.list(SERVICES, namespace=namespace).items:
            client.delete(SERVICES, key_of(service))


def test_the_api_has_the_first_address(api_server):
    service = eventually(lambda: api_server.client.find(SERVICES, Key("default", "kubernetes")))
    assert service["spec"]["clusterIP"] == "10.96.0.1"


def test_of_many_that_ask_for_one_port_at_once_one_gets_it(create):
    def attempt(number):
        try:
            return create(f"rival-{number}", node_port=30011)["kind"]
        except Invalid as refusal:
            return refusal.causes[0]["message"]

    with ThreadPoolExecutor(8) as pool:
        outcomes = sorted(pool.map(attempt, range(8)))
    assert outcomes == ["Invalid value: 30011: provided port is already allocated"] * 7 + [
        "Service"
    ]


def test_a_dry_run_and_a_refused_service_take_nothing(create):
    create("dry", node_port=30012, dry_run=True)
    with pytest.raises(Invalid, match="sessionAffinity"):
        create("bad", node_port=30012, sessionAffinity="Sticky")
    assert create("real", node_port=30012)["spec"]["ports"][0]["nodePort"] == 30012


def test_a_change_of_type_frees_the_port_and_a_delete_the_address(api_server, create):
    first = create("first", node_port=30013)
    address = first["spec"]["clusterIP"]
    api_server.client.patch(SERVICES, key_of(first), {"spec": {"type": "ClusterIP"}})
    with pytest.raises(Invalid, match="provided IP is already allocated"):
        create("second", clusterIP=address)
    create("third", node_port=30013)
    api_server.client.delete(SERVICES, key_of(first))
    assert create("second", clusterIP=address)["spec"]["clusterIPs"] == [address]
