"""Driving whole clusters from tests: the `wherry` command, and a workload to watch."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from wherry.api.kinds import DEPLOYMENTS, PODS
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.cluster.ports import free_ports
from wherry.testing.waiting import eventually

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/hello.yaml"


class Shell:
    """A user with a home folder, a cluster's name and a port of their own."""

    def __init__(self, folder, program=(sys.executable, "-m", "wherry.cli")):
        self.folder, self.program = folder, program
        self.name = f"test-{secrets.token_hex(3)}"
        self.port, self.http_port, self.https_port = free_ports(3)
        hidden = ("KUBECONFIG", "WHERRY_HOME", "XDG_STATE_HOME", "PYTHONPATH")
        self.env = {key: value for key, value in os.environ.items() if key not in hidden}
        self.env["WHERRY_HOME"] = str(folder / "clusters")
        self.env.setdefault("DOCKER_CONFIG", str(Path.home() / ".docker"))
        self.env["HOME"] = str(folder)

    def run(self, *words, status=0):
        """All that `wherry` printed."""
        command = [*self.program, *map(str, words)]
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert not done.stderr.startswith("Traceback")
        return done.stdout + done.stderr

    def up(self, *flags, status=0):
        common = ["--name", self.name, "--api-port", self.port, "--offline"]
        if "--no-docker" not in flags:
            common += ["--http-port", self.http_port, "--https-port", self.https_port]
        return self.run("up", *common, *flags, status=status)

    @contextmanager
    def cluster(self, *flags):
        try:
            self.up(*flags)
            with self.client() as client:
                yield client
        finally:
            self.run("down", "--name", self.name)

    def client(self):
        return BlockingClient(load_config(self.run("kubeconfig", "--name", self.name).strip()))


def deploy_example(client, namespace):
    deployment = yaml.safe_load(EXAMPLE.read_text())
    deployment["metadata"]["namespace"] = namespace
    client.create(DEPLOYMENTS, deployment)
    return await_pods(client, namespace)


def await_pods(client, namespace, count=3, avoiding=None):
    """The namespace's pods, once there are exactly `count` and all are Ready."""

    def ready_pods():
        pods = client.list(PODS, namespace=namespace).items
        assert [is_ready(pod) for pod in pods] == [True] * count
        assert avoiding not in {pod["spec"]["nodeName"] for pod in pods}
        return pods

    return eventually(ready_pods, 90)


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def incarnations(pods):
    """What changes if a pod is replaced or its container is restarted."""
    return {
        (pod["metadata"]["uid"], each["containerID"], each["restartCount"])
        for pod in pods
        for each in pod["status"]["containerStatuses"]
    }


def inside(engine, container, *words):
    status, output = engine.containers.get(container).exec_run(list(words))
    assert status == 0, output.decode()
    return output.decode()


def a_balancer(namespace, port, name="hello", **spec):
    """A LoadBalancer Service for the example."""
    ports = [{"port": port, "targetPort": 8080}]
    spec = {"type": "LoadBalancer", "selector": {"app": "hello"}, "ports": ports, **spec}
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def fetch(port, host="localhost"):
    """The reply from that port of the host's loopback, or None."""
    with suppress(httpx.TransportError):
        url = f"http://127.0.0.1:{port}"
        return httpx.get(url, headers={"host": host}, timeout=10, trust_env=False, verify=False)
    return None


def an_ingress(namespace):
    """It leads `hello.localhost` to the Service `hello`."""
    backend = {"service": {"name": "hello", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    rules = [{"host": "hello.localhost", "http": {"paths": paths}}]
    return {"metadata": {"name": "hello", "namespace": namespace}, "spec": {"rules": rules}}
