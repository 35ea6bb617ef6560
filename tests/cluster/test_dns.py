"""Names, as a real pod's resolver finds them."""

from support.access import thing
from support.kubelet import Pods, RealNode, container

from wherry.api.kinds import SERVICES
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

SERVE = {"name": "main", "image": "wherry/hello:1"}


def test_a_pod_finds_services_and_pods_by_name(cluster, docker_engine):
    client, node = cluster.client, RealNode(cluster, docker_engine, "node-1")
    with scratch_namespace(client) as namespace:
        pods, domain = Pods(client, namespace), f"{namespace}.svc.cluster.local"
        asking = pods.create("asking", container(), nodeName="node-1")
        named = {"hostname": "first", "subdomain": "peers", "metadata": {"labels": {"app": "web"}}}
        server = pods.create("server", SERVE, **named)
        selecting = {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 8080}]}
        for name, spec in {
            "web": selecting,
            "peers": selecting | {"clusterIP": "None"},
            "alias": {"type": "ExternalName", "externalName": f"web.{domain}"},
        }.items():
            client.create(SERVICES, thing(SERVICES, name, namespace, spec=spec))
        asking, address = pods.ready(asking), pods.ready(server)["status"]["podIP"]

        def prints(script, expected):
            def check():
                assert expected in node.inside(asking, f"timeout 10 {script} 2>&1; true")
                return True

            eventually(check, 60)

        for name in "web", f"web.{namespace}", "peers", "first.peers", "alias":
            prints(f"wget -qO- {name}:8080", "Hello from first")
        prints(f"nslookup -type=srv _http._tcp.peers.{domain}", f"8080 first.peers.{domain}")
        prints(f"nslookup {address}", f"first.peers.{domain}")
        prints("nslookup -type=a kubernetes.default.svc.cluster.local", "10.96.0.1\n")
        prints("nslookup -type=a outside.test", "NXDOMAIN")
