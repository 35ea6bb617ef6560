"""Definitions of a kind Widget, and a conversion webhook for two versions of it."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wherry.api.objects import holds
from wherry.cluster.certificates import issue, new_authority
from wherry.testing.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
FREE = {"x-kubernetes-preserve-unknown-fields": True}
EMBEDDED = {"type": "object", "x-kubernetes-embedded-resource": True}


def struct(**properties):
    return {"type": "object", "properties": properties}


def array(items, list_type=None, keys=None):
    more = {"x-kubernetes-list-type": list_type, "x-kubernetes-list-map-keys": keys}
    return {"type": "array", "items": items} | {key: each for key, each in more.items() if each}


def mapping(values):
    return {"type": "object", "additionalProperties": values}


def version(spec=None, name="v1", storage=True, status=None, **more):
    root = struct(spec=spec or struct(size=INTEGER), status=status or struct(count=INTEGER))
    schema = {"openAPIV3Schema": root}
    return {"name": name, "served": True, "storage": storage, "schema": schema, **more}


def definition(group, *versions, names=(), **spec):
    names = {"kind": "Widget", "plural": "widgets", **dict(names)}
    spec = {"scope": "Namespaced", "versions": list(versions) or [version()], **spec}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "names": names, **spec},
    }


class Widgets:
    """In a group and a namespace of the test's own."""

    def __init__(self, wire):
        self.wire, self.group = wire, f"{wire.namespace}.example.com"
        self.definition = f"{DEFINITIONS}/widgets.{self.group}"

    def define(self, *versions, **more):
        self.wire.ok("POST", DEFINITIONS, definition(self.group, *versions, **more))
        eventually(lambda: holds(self.wire.ok("GET", self.definition), "Established"))

    def redefine(self, *versions):
        return self.wire.ok("PATCH", self.definition, {"spec": {"versions": versions}})

    def undefine(self):
        self.wire.delete(self.definition)
        eventually(lambda: self.wire.get(self.definition).status_code == 404)

    def path(self, name="", version="v1"):
        return f"/apis/{self.group}/{version}/namespaces/{{ns}}/widgets/{name}".rstrip("/")

    def body(self, name, spec, version="v1", **metadata):
        head = {"apiVersion": f"{self.group}/{version}", "kind": "Widget"}
        return head | {"metadata": {"name": name, **metadata}, "spec": spec}

    def create(self, name, spec, version="v1", **metadata):
        body = self.body(name, spec, version, **metadata)
        return self.wire.ok("POST", self.path("", version), body)

    def get(self, name="", version="v1", **query):
        return self.wire.ok("GET", self.path(name, version), params=query)

    def patch(self, name, change, version="v1"):
        return self.wire.patch(self.path(name, version), json=change)

    def apply(self, manager, name, spec, version="v1", **query):
        return self.wire.patch(
            self.path(name, version),
            json=self.body(name, spec, version),
            params={"fieldManager": manager, **query},
            headers={"content-type": "application/apply-patch+yaml"},
        )


def converted(thing, api_version):
    """v1 has `address: HOST:PORT`, and v2 has `host` and `port`."""
    if api_version.endswith("/v2"):
        host, _, port = thing["spec"]["address"].partition(":")
        spec = {"host": host, "port": int(port)}
    else:
        spec = {"address": "{host}:{port}".format(**thing["spec"])}
    return thing | {"apiVersion": api_version, "spec": spec}


class _Converter(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = review.pop("request")
        self.server.batches.append(len(request["objects"]))
        objects = [converted(each, request["desiredAPIVersion"]) for each in request["objects"]]
        result = {"status": "Success"}
        response = {"uid": request["uid"], "result": result, "convertedObjects": objects}
        body = self.server.nonsense or json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def conversion_webhook(folder):
    """Has `conversion` for a definition, the sizes of its `batches`, and `nonsense` to answer."""
    authority = new_authority("conversion")
    pair = issue(authority, "conversion", hosts=["127.0.0.1"])
    (pem := folder / "conversion.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Converter) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        config = {
            "url": f"https://127.0.0.1:{server.server_port}/convert",
            "caBundle": base64.b64encode(authority.certificate).decode(),
        }
        webhook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
        server.conversion = {"strategy": "Webhook", "webhook": webhook}
        server.batches, server.nonsense = [], b""
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
