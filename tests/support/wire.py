"""The API as raw HTTP, for tests of the server itself."""

import dataclasses
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx

from wherry.cluster.ports import free_ports
from wherry.testing.waiting import eventually


class Wire(httpx.Client):
    """`{ns}` in a path stands for the test's namespace."""

    def __init__(self, config, namespace=""):
        super().__init__(
            base_url=config.server,
            verify=config.tls(),
            headers=config.credentials(),
            timeout=30,
            trust_env=False,
        )
        self.config, self.namespace = config, namespace

    def build_request(self, method, url, **options):
        if method == "PATCH":
            merge = {"content-type": "application/merge-patch+json"}
            options["headers"] = merge | (options.get("headers") or {})
        return super().build_request(method, url.replace("{ns}", self.namespace), **options)

    def ok(self, method, path, body=None, **options):
        reply = self.request(method, path, json=body, **options)
        assert reply.is_success, reply.text
        return reply.json()

    @contextmanager
    def watch(self, path, headers=None, **query):
        with self.stream("GET", path, params={"watch": "true", **query}, headers=headers) as reply:
            assert reply.status_code == 200, reply.read()
            yield map(json.loads, reply.iter_lines())

    def socket(self):
        """For what no HTTP client would send."""
        url = urlsplit(self.config.server)
        plain = socket.create_connection((url.hostname, url.port), timeout=30)
        return self.config.tls().wrap_socket(plain, server_hostname=url.hostname)

    def head_of(self, method, path, *more):
        lines = [f"{method} {path.replace('{ns}', self.namespace)} HTTP/1.1", "Host: api"]
        lines += [f"Authorization: Bearer {self.config.token}", *more, "", ""]
        return "\r\n".join(lines).encode()


def refusal(reply):
    """The code and reason of a failure, whose body must be a Status that says why."""
    status = reply.json()
    assert (status["kind"], status["status"]) == ("Status", "Failure"), status
    assert status["code"] == reply.status_code
    assert status["message"]
    return reply.status_code, status["reason"]


def config_map(name, value="one", **metadata):
    return {"metadata": {"name": name, **metadata}, "data": {"key": value}}


def version(thing):
    return int(thing["metadata"]["resourceVersion"])


def names(listing):
    return [item["metadata"]["name"] for item in listing["items"]]


def etcd_url(cluster):
    return f"https://127.0.0.1:{cluster.runner.settings.etcd_ports[0]}"


@contextmanager
def another_api_server(cluster, *flags):
    """A second server on the cluster's etcd. Yields the Config that reaches it."""
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "wherry.apiserver", "--bind=127.0.0.1", f"--port={port}"]
    command += [f"--credentials={cluster.credentials('apiserver')}", f"--etcd={etcd_url(cluster)}"]
    config = dataclasses.replace(cluster.config, server=f"https://127.0.0.1:{port}")

    def is_ready():
        try:
            return wire.get("/readyz").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, *flags]) as process, Wire(config) as wire:
        try:
            eventually(is_ready, 60)
            yield config
        finally:
            process.kill()
