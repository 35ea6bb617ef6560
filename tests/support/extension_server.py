"""A TLS server that is both an admission webhook and an extension server.

It needs only the standard library, so that it can also be a pod's program.
"""

import base64
import json
import ssl
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BOATS = {"name": "boats", "kind": "Boat", "namespaced": True, "singularName": "boat"}


def answer(review, patch=None, **response):
    response = {"uid": review["request"]["uid"], "allowed": True, **response}
    if patch is not None:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response = {"patch": encoded, "patchType": "JSONPatch", **response}
    return {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


class Server(ThreadingHTTPServer):
    """`hooks` has, by path, a function from a review to JSON, to bytes, or to (code, bytes)."""

    def __init__(self, address, folder, proxy_authority=None):
        super().__init__(address, Handler)
        self.hooks, self.connections, self.hangs = {}, 0, False
        self.released = threading.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(Path(folder) / "tls.crt", Path(folder) / "tls.key")
        if proxy_authority:
            self.tls.load_verify_locations(cadata=proxy_authority)
            self.tls.verify_mode = ssl.CERT_OPTIONAL

    def finish_request(self, request, client_address):
        self.connections += 1
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if hook := self.server.hooks.get(self.path.partition("?")[0]):
            self.reply(hook(json.loads(body)))
            self.close_connection |= self.path.startswith("/curt")  # Without saying so.
        else:
            self.do_GET(body.decode())

    def do_GET(self, body=""):
        if self.server.hangs:
            self.server.released.wait()
        path, _, query = self.path.partition("?")
        if not (certificate := self.connection.getpeercert()):
            return self.reply((401, b"no front-proxy certificate"))
        match path.strip("/").split("/"):
            case ["apis", _, _]:
                boats = {**BOATS, "verbs": ["get", "list", "watch"]}
                return self.reply({"resources": [boats, {**BOATS, "name": "boats/status"}]})
            case ["openapi", "v3"]:
                link = {"serverRelativeURL": "/openapi/v3/apis/harbour.test/v1?hash=ABC"}
                return self.reply({"paths": {"apis/harbour.test/v1": link}})
            case [*_, "moved"]:
                return self.reply((302, b""), location="/api/v1/secrets")
        if "upgrade" in self.headers:
            self.wfile.write(b"HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
            return self.wfile.write(self.rfile.readline().upper())
        if "watch=true" in query:
            self.wfile.write(b'HTTP/1.1 200 OK\r\n\r\n{"type":"ADDED"}\n')
            return self.rfile.read()  # Until the watcher leaves.
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        peer = certificate["subject"][-1][0][1]
        return self.reply({"path": self.path, "headers": headers, "peer": peer, "body": body})

    def reply(self, content, **headers):
        if content is None:
            self.close_connection = True
            return
        code, body = content if isinstance(content, tuple) else (200, content)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = Server(("", 8443), sys.argv[1], (Path(sys.argv[1]) / "proxy-ca.crt").read_text())
    server.hooks["/stamp"] = lambda review: answer(review, [add("/data/stamped", "in a pod")])
    server.serve_forever()
