"""Webhooks and APIServices that lead to a server inside the test's own process."""

import base64
import threading
from contextlib import contextmanager, suppress

from support.extension_server import Server, answer

from wherry.api import kinds
from wherry.api.errors import NotFound
from wherry.api.objects import Key
from wherry.cluster import certificates

AUTHORITY = certificates.new_authority("webhooks-ca")
CA_BUNDLE = base64.b64encode(AUTHORITY.certificate).decode()
MUTATING = kinds.MUTATING_WEBHOOK_CONFIGURATIONS
VALIDATING = kinds.VALIDATING_WEBHOOK_CONFIGURATIONS


@contextmanager
def serving(folder, *hosts, proxy_authority=None):
    pair = certificates.issue(AUTHORITY, "server", hosts=hosts)
    (folder / "tls.crt").write_bytes(pair.certificate)
    (folder / "tls.key").write_bytes(pair.key)
    with Server(("127.0.0.1", 0), folder, proxy_authority) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


def proxy_authority_of(client):
    key = Key("kube-system", "extension-apiserver-authentication")
    return client.get(kinds.CONFIG_MAPS, key)["data"]["requestheader-client-ca-file"]


def rule(resources="configmaps", operations="CREATE", group="", version="*", **more):
    names = {"apiGroups": [group], "apiVersions": [version], "resources": resources.split()}
    return {"operations": operations.split(), **names, **more}


def a_webhook(name, client_config, *rules, **fields):
    return {
        "name": f"{name}.wherry.test",
        "clientConfig": {"caBundle": CA_BUNDLE, **client_config},
        "rules": list(rules) or [rule()],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        **fields,
    }


def an_api_service(namespace, port, group="harbour.test", service="harbour", **spec):
    reference = {"namespace": namespace, "name": service, "port": port}
    priorities = {"groupPriorityMinimum": 100, "versionPriority": 100}
    spec = {"group": group, "version": "v1", "service": reference, **priorities, **spec}
    return {"metadata": {"name": f"v1.{group}"}, "spec": {"caBundle": CA_BUNDLE, **spec}}


class Webhooks:
    """Each sees only one namespace. They are asked in the order in which they were added."""

    def __init__(self, client, server, namespace):
        self.client, self.server, self.namespace = client, server, namespace
        self.asked, self._installed = [], []  # Pairs: a webhook's name and a request.

    def add(self, kind, name, behave=answer, *rules, url=None, **fields):
        def note(review):
            self.asked.append((name, review["request"]))
            return behave(review)

        self.server.hooks[f"/{name}"] = note
        url = url or f"https://127.0.0.1:{self.server.server_port}/{name}"
        selector = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        hook = a_webhook(name, {"url": url}, *rules, **{"namespaceSelector": selector, **fields})
        key = Key("", f"{self.namespace}-{len(self._installed)}")
        self._installed.append((kind, key))
        return self.client.create(kind, {"metadata": {"name": key.name}, "webhooks": [hook]})

    @property
    def names(self):
        return [name for name, _ in self.asked]

    @property
    def last(self):
        return self.asked[-1][1]

    def close(self):
        for kind, key in self._installed:
            with suppress(NotFound):
                self.client.delete(kind, key)
