"""Roles, bindings and callers, and a store in memory for the gate to read."""

from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import httpx

from wherry.api import kinds
from wherry.api.objects import key_of
from wherry.api.selectors import EVERYTHING
from wherry.client.config import load_config
from wherry.testing.namespaces import scratch_namespace

RBAC = "rbac.authorization.k8s.io"


def thing(kind, name, namespace="", labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def rule(verbs, resources, group="", names=""):
    named = {"resourceNames": names.split()} if names else {}
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **named}


def role(name, *rules, namespace="", **fields):
    kind = kinds.ROLES if namespace else kinds.CLUSTER_ROLES
    return thing(kind, name, namespace, rules=list(rules), **fields)


def binding(name, to, namespace="", subject="User", of="ClusterRole"):
    kind = kinds.ROLE_BINDINGS if namespace else kinds.CLUSTER_ROLE_BINDINGS
    reference = {"apiGroup": RBAC, "kind": of, "name": name}
    subjects = [{"kind": subject, "name": to}]
    return thing(kind, f"{name}-{to}", namespace, roleRef=reference, subjects=subjects)


def pod(name, namespace, node="", **spec):
    containers = [{"name": "main", "image": "wherry/hello:1"}]
    placed = {"nodeName": node} if node else {}
    return thing(kinds.PODS, name, namespace, spec={"containers": containers, **placed, **spec})


def kind_of(thing):
    return next(k for k in vars(kinds).values() if getattr(k, "name", None) == thing["kind"])


class Caller:
    """Speaks plain HTTP, since these tests are about codes and messages."""

    def __init__(self, config):
        self.http = httpx.Client(
            base_url=config.server, verify=config.tls(), headers=config.credentials(), timeout=20
        )

    def send(self, method, path, body=None, headers=()):
        style = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = [("content-type", style), *headers]
        return self.http.request(method, path, json=body, headers=headers)

    def code(self, method, path, body=None, headers=()):
        return self.send(method, path, body, headers).status_code

    def post(self, thing):
        kind, namespace = kind_of(thing), thing["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace else ""
        return self.send("POST", f"{kind.root}{scope}/{kind.plural}", thing)

    def create(self, thing):
        reply = self.post(thing)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def review(self, kind, **spec):
        return self.create(thing(kind, "", **({"spec": spec} if spec else {})))["status"]


class MemoryStore:
    """With `lagging`, a write reaches the cache only at the next `sync`."""

    def __init__(self, *things):
        self.objects, self.revisions, self.pending, self.syncs = {}, {}, [], 0
        self.put(*things)

    def put(self, *things, lagging=False):
        for each in things:
            if lagging:
                self.pending.append(each)
            else:
                self.objects[each["kind"], key_of(each)] = each
                self.revisions[each["kind"]] = self.revisions.get(each["kind"], 0) + 1

    def remove(self, thing):
        self.put(thing)
        del self.objects[thing["kind"], key_of(thing)]

    def changed_at(self, kind):
        return self.revisions.get(kind.name, 0)

    def entry(self, kind, key):
        if found := self.peek(kind, key):
            fields = {"spec.nodeName": found.get("spec", {}).get("nodeName", "")}
            return SimpleNamespace(labels=found["metadata"].get("labels", {}), fields=fields)
        return None

    def peek(self, kind, key):
        return self.objects.get((kind.name, key))

    def peek_all(self, kind, namespace="", fields=EVERYTHING):
        return [
            each
            for (name, key), each in self.objects.items()
            if name == kind.name
            and namespace in ("", key.namespace)
            and fields.matches({"spec.nodeName": each.get("spec", {}).get("nodeName", "")})
        ]

    async def sync(self):
        self.syncs += 1
        self.put(*self.pending)
        self.pending = []

    async def get(self, kind, key):
        await self.sync()
        return self.peek(kind, key)


class Access:
    """An admin who works in one namespace, and makes other callers."""

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace, self._callers = cluster, namespace, []
        self.core = f"/api/v1/namespaces/{namespace}"
        self.admin = self.caller(cluster.config)

    def caller(self, config=None, **credentials):
        config = config or replace(self.cluster.config, **{"token": None, **credentials})
        self._callers.append(Caller(config))
        return self._callers[-1]

    def component(self, name, file="kubeconfig"):
        return self.caller(load_config(self.cluster.credentials(name) / file))

    def account(self, name, *rules):
        """A new service account that holds these rules in the namespace."""
        self.admin.create(thing(kinds.SERVICE_ACCOUNTS, name, self.namespace))
        self.admin.create(role(name, *rules, namespace=self.namespace))
        self.admin.create(binding(name, name, self.namespace, "ServiceAccount", "Role"))
        return self.caller(token=self.token(name).json()["status"]["token"])

    def token(self, account, asker=None, **spec):
        path = f"{self.core}/serviceaccounts/{account}/token"
        return (asker or self.admin).send("POST", path, {"spec": spec})

    def close(self):
        for each in self._callers:
            each.http.close()


@contextmanager
def access_to(cluster):
    with (
        scratch_namespace(cluster.client) as namespace,
        closing(Access(cluster, namespace)) as made,
    ):
        yield made
