"""The example's Ingress, on real nodes."""

import yaml
from support.access import thing
from support.clusters import ROOT, await_pods
from support.services import tls_data
from support.traffic import Network

from wherry.api.kinds import DEPLOYMENTS, INGRESSES, PODS, SECRETS, SERVICES
from wherry.api.objects import Key, name_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

# It believes only the certificate that it is given.
ASK_WITH_TLS = """
import base64, socket, ssl, sys
address, host, certificate = sys.argv[1:]
tls = ssl.create_default_context(cadata=base64.b64decode(certificate).decode())
tls.check_hostname, tls.verify_flags = False, 0
with tls.wrap_socket(socket.create_connection((address, 10443), 30), server_hostname=host) as s:
    s.sendall(b"GET / HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n" % host.encode())
    print(s.makefile().read())
"""


def test_the_example_is_served_by_each_node_with_tls_and_through_an_update(cluster, docker_engine):
    client = cluster.client
    with scratch_namespace(client) as namespace:
        network, site = Network(cluster, docker_engine, namespace), Key(namespace, "site")
        documents = yaml.safe_load_all((ROOT / "examples/ingress.yaml").read_text())
        for kind, each in zip((DEPLOYMENTS, SERVICES, INGRESSES), documents, strict=True):
            client.create(kind, each | {"metadata": site._asdict()})
        host = f"{namespace}.localhost"  # Another test may have the example's own.
        own_host = [{"op": "replace", "path": "/spec/rules/0/host", "value": host}]
        client.patch(INGRESSES, site, own_host, "json")
        old = set(map(name_of, await_pods(client, namespace)))
        doors = [f"{node}:10080" for node in network.nodes]
        network.expect("node-1", dict.fromkeys(doors, "Hello from site-.*"), host)

        data = tls_data(host)
        client.create(SECRETS, thing(SECRETS, "tls", namespace, data=data))
        client.patch(INGRESSES, site, {"spec": {"tls": [{"secretName": "tls"}]}})
        arguments = network.addresses["node-1"], host, data["tls.crt"]
        eventually(lambda: "Hello from" in network.python("node-1", ASK_WITH_TLS, *arguments), 60)

        answers = []

        def old_pods_are_gone():
            answers.extend(network.ask("node-1", *doors * 3, host=host))
            return old.isdisjoint(map(name_of, client.list(PODS, namespace=namespace).items))

        restart = {"spec": {"template": {"metadata": {"annotations": {"round": "2"}}}}}
        client.patch(DEPLOYMENTS, site, restart)
        eventually(old_pods_are_gone, 120)
        assert [answer for answer in answers if not answer.startswith("Hello from site-")] == []
