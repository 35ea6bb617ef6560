"""Real connections within a Docker cluster, made from a pod's or a node's place in its network."""

import json
import re

from support.kubelet import IDLE, Pods, RealNode, container, of

from wherry.api.kinds import NODES, SERVICES
from wherry.api.objects import dig, name_of
from wherry.testing.waiting import eventually

REFUSED, SILENT = "refused", "silent"
PORTS = 8080, 8081, 8082
# Answers with the pod's name and the client's address.
SERVE = (
    "mkdir /tmp/cgi-bin; cd /tmp/cgi-bin; "
    "printf '#!/bin/sh\\necho; echo %s $REMOTE_ADDR\\n' `hostname` > index.cgi; chmod +x *; "
    + "".join(f"httpd -p 0.0.0.0:{port} -h /tmp; " for port in PORTS)
    + IDLE
)
# For the node's Python, since busybox cannot tell silence from a refusal. All are asked at once.
ASK = """
import json, socket, sys, threading
def ask(index, target):
    host, port = target.split(":")
    try:
        with socket.create_connection((host, int(port)), timeout=1) as connection:
            answers[index] = "connected"
            if port != "53":
                connection.settimeout(30)
                connection.sendall(request)
                answers[index] = connection.makefile().read().strip().splitlines()[-1]
    except TimeoutError:
        answers[index] = "silent"
    except OSError:
        answers[index] = "refused"
request = b"GET / HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n" % sys.argv[1].encode()
answers = sys.argv[2:]
threads = [threading.Thread(target=ask, args=each) for each in enumerate(answers)]
[each.start() for each in threads], [each.join() for each in threads]
print(json.dumps(answers))
"""
_IN_NETWORK = 'pid=$1; shift; exec nsenter --net=/proc/$pid/ns/net python -Sc "$@"'


class Network:
    """A place is a node's name or a pod's."""

    def __init__(self, cluster, docker_engine, namespace):
        self.client, self.namespace = cluster.client, namespace
        self.pods, self.addresses = {}, {}
        self.nodes, self._places = {}, {}
        for node in self.client.list(NODES).items:
            if (name := name_of(node)) in cluster.runner.settings.nodes:
                self.nodes[name] = RealNode(cluster, docker_engine, name)
                self._places[name] = self.nodes[name], "1"
                addresses = {x["type"]: x["address"] for x in node["status"]["addresses"]}
                self.addresses[name] = addresses["InternalIP"]

    def create(self, name, node, namespace=None, ports=(), **labels):
        main = container(script=SERVE, ports=list(ports))
        pods = Pods(self.client, namespace or self.namespace, nodeName=node)
        self.pods[name] = pods.create(name, main, metadata={"labels": {"name": name, **labels}})

    def wait_for(self, *names):
        for name in names:
            pod = self.pods[name] = Pods(self.client, self.namespace).ready(self.pods[name])
            node, run = self.nodes[pod["spec"]["nodeName"]], of(pod, "containerID")
            pid = node.sh('docker inspect -f "{{.State.Pid}}" "$1"', run.removeprefix("docker://"))
            self._places[name], self.addresses[name] = (node, pid.strip()), dig(pod, "status.podIP")

    def service(self, name, **spec):
        spec = {"ports": [{"port": 80, "targetPort": 8080}], **spec}
        metadata = {"name": name, "namespace": self.namespace}
        return self.client.create(SERVICES, {"metadata": metadata, "spec": spec})

    def python(self, place, program, *arguments):
        node, pid = self._places[place]
        return node.sh(_IN_NETWORK, pid, program, *map(str, arguments))

    def ask(self, place, *targets, host="test"):
        """A target is `HOST:PORT`, where a place's name stands for its address."""
        pairs = (each.split(":") for each in targets)
        resolved = [f"{self.addresses.get(name, name)}:{port}" for name, port in pairs]
        return json.loads(self.python(place, ASK, host, *resolved))

    def expect(self, place, answers, host="test"):
        """Waits until each target gives its answer: a pattern, or a pod's name alone."""

        def answered():
            got = dict(zip(answers, self.ask(place, *answers, host=host), strict=True))
            assert all(re.fullmatch(f"({answers[x]})( .*)?", got[x]) for x in answers), (place, got)
            return True

        eventually(answered, 60)

    def servers(self, place, target, times=20):
        return {each.split()[0] for each in self.ask(place, *[target] * times)}

    def proxy_pid(self, node):
        return self.nodes[node].sh("pgrep -of '^[^ ]*python -m wherry.proxy' || true").strip()
