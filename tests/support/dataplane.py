"""Objects for the proxy's tests, and a model of the kernel's table that is as strict as nft."""

import re
from ipaddress import IPv4Address

from wherry.client.cache import Cache
from wherry.proxy.context import Settings
from wherry.proxy.desired import Caches, Desired
from wherry.proxy.routes import Here

HERE = Here("node-1", IPv4Address("192.0.2.1"), "east")
SETTINGS = Settings(HERE.name, HERE.address)


def thing(kind, name, namespace="shop", labels=None, born="2030", **body):
    metadata = {"name": name, "uid": f"{namespace}/{name}", "creationTimestamp": born}
    return {
        "kind": kind,
        "metadata": {**metadata, "namespace": namespace, "labels": labels or {}},
        **body,
    }


def a_service(name="web", address="10.96.0.7", born="2030", labels=None, balancers=(), **spec):
    spec = {"clusterIP": address, "ports": [{"port": 80}], **spec}
    status = {"loadBalancer": {"ingress": list(balancers)}}
    return thing("Service", name, labels=labels, born=born, spec=spec, status=status)


def an_endpoint(address, node="node-1", hints=None, **conditions):
    return {"addresses": [address], "nodeName": node, "conditions": conditions, "hints": hints}


def a_slice(*endpoints, service="web", **fields):
    fields = {"addressType": "IPv4", "ports": [{"port": 8080}], **fields}
    labels = {"kubernetes.io/service-name": service}
    return thing("EndpointSlice", service, labels=labels, endpoints=list(endpoints), **fields)


def a_pod(name, address="", namespace="shop", labels=None, ports=(), phase="Running", **spec):
    spec = {"nodeName": "node-1", "containers": [{"ports": list(ports)}], **spec}
    return thing(
        "Pod", name, namespace, labels, spec=spec, status={"podIP": address, "phase": phase}
    )


def a_policy(name="policy", namespace="shop", **spec):
    return thing("NetworkPolicy", name, namespace, spec={"podSelector": {}, **spec})


def a_node(number, pod_range=None, address=None, **metadata):
    addresses = [{"type": "InternalIP", "address": address or f"192.0.2.{number}"}]
    spec = {"podCIDR": f"10.244.{number}.0/24" if pod_range is None else pod_range}
    return thing(
        "Node", f"node-{number}", "", spec=spec, status={"addresses": addresses}, **metadata
    )


class World:
    """A `Desired`, fed by hand."""

    KINDS = ("Node", "Namespace", "Pod", "Service", "EndpointSlice", "NetworkPolicy")

    def __init__(self, *things):
        self.caches = {kind: Cache() for kind in self.KINDS}
        self.warnings = []
        self.desired = Desired(Caches(*self.caches.values()), SETTINGS, self._warn, lambda: None)
        self.put(*things)

    def put(self, *things):
        for each in things:
            self.caches[each["kind"]].put(each)
        self.desired.catch_up()

    def remove(self, gone):
        self.caches[gone["kind"]].remove(gone)
        self.desired.catch_up()

    def things(self):
        return [each for cache in self.caches.values() for each in cache.all()]

    def _warn(self, about, reason, message):
        self.warnings.append((about["metadata"]["name"], reason, message))


class Kernel:
    """Refuses what nft would: a dangling reference, a key with two values, a missing element."""

    def __init__(self, script=()):
        self.chains, self.sets, self.kinds = {}, {}, {}
        self.apply(script)

    def apply(self, script):
        for line in script:
            verb, kind, name, rest = re.fullmatch(
                r"(\w+) (\w+) ip wherry ?(\S*) ?(.*)", line
            ).groups()
            getattr(self, f"_{verb}")(kind, name, rest)

    def listing(self):
        return "".join(f"\t{kind} {name} {{\n\t}}\n" for name, kind in self.kinds.items())

    def state(self):
        return self.chains, self.sets

    def _add(self, kind, name, rest):
        assert _references(rest) <= self.kinds.keys(), rest
        if kind == "rule":
            self.chains[name].append(rest)
        elif kind == "element":
            for key, _, value in (each.partition(" : ") for each in rest[2:-2].split(", ")):
                assert self.sets[name].setdefault(key, value) == value
        elif kind != "table" and name not in self.kinds:
            self.kinds[name] = kind
            self._holder(kind)[name] = [] if kind == "chain" else {}

    def _flush(self, kind, name, _):
        for each in self.chains.values() if kind == "table" else [self._holder(kind)[name]]:
            each.clear()

    def _delete(self, kind, name, rest):
        if kind == "table":
            self.chains, self.sets, self.kinds = {}, {}, {}
        elif kind == "element":
            for key in rest[2:-2].split(", "):
                del self.sets[name][key]
        else:
            texts = [*self.chains.values(), *(each.values() for each in self.sets.values())]
            assert not any(name in _references(text) for each in texts for text in each), name
            del self.kinds[name], self._holder(kind)[name]

    def _holder(self, kind):
        return self.chains if kind == "chain" else self.sets


def _references(text):
    return set(re.findall(r"(?:@|goto |jump )([\w.-]+)", text))
