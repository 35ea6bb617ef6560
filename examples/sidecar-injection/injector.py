"""A mutating webhook that puts each new pod's TCP traffic through a proxy, as service meshes do.

Which pods it is asked about is not decided here, but by the selector in injector.yaml.
"""

import asyncio
import base64
import os
import ssl
from contextlib import suppress
from tempfile import NamedTemporaryFile

from aiohttp import web
from sidecar import INBOUND_PORT, OUTBOUND_PORT

from wherry.api.errors import AlreadyExists
from wherry.api.kinds import MUTATING_WEBHOOK_CONFIGURATIONS, SECRETS
from wherry.api.objects import Json, Key, Object, encode
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.daemon import run_daemon
from wherry.cluster import certificates

NAME = "sidecar-injector"  # Of the Service, the Secret and the webhook's configuration.
PROXY_USER = 1337

# All containers of a pod share one network namespace, so these rules outlive the one that sets
# them. The proxy's own connections are known by its user, or they would come back to it.
RULES = f"""
add table ip mesh
flush table ip mesh
table ip mesh {{
    chain inbound {{
        type nat hook prerouting priority -100
        meta l4proto tcp redirect to :{INBOUND_PORT}
    }}
    chain outbound {{
        type nat hook output priority -100
        meta skuid {PROXY_USER} return
        oifname "lo" return
        meta l4proto tcp redirect to :{OUTBOUND_PORT}
    }}
}}
"""


def patch_for(pod: Object, image: str) -> list[Json]:
    """A JSON patch. Ours go first, so that the pod's own init containers have the proxy too."""
    theirs = pod["spec"].get("initContainers", [])
    if pod["spec"].get("hostNetwork"):
        return []  # The rules would catch the whole node's traffic.
    if any(each["name"] == "mesh-proxy" for each in theirs):
        return []  # A copy of a pod that has been here.
    redirect = {
        "name": "mesh-redirect",
        "image": image,
        "command": ["nft", RULES],
        "securityContext": confined(0, "NET_ADMIN"),
    }
    proxy = {
        "name": "mesh-proxy",
        "image": image,
        "command": ["python3", "-u", "/examples/sidecar.py"],
        "securityContext": confined(PROXY_USER),
        "restartPolicy": "Always",  # A sidecar: it starts before the others, and stops after them.
        "startupProbe": {
            "tcpSocket": {"port": INBOUND_PORT},
            "periodSeconds": 1,
            "failureThreshold": 60,
        },
    }
    return [{"op": "add", "path": "/spec/initContainers", "value": [redirect, proxy, *theirs]}]


def confined(user: int, *capabilities: str) -> Json:
    return {
        "runAsUser": user,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": list(capabilities)},
    }


async def inject(request: web.Request) -> web.Response:
    review = await request.json()
    asked = review.pop("request")
    patch = patch_for(asked["object"], os.environ["PROXY_IMAGE"])
    answer = {"allowed": True, "patchType": "JSONPatch", "patch": in_base64(encode(patch))}
    return web.json_response(review | {"response": answer | {"uid": asked["uid"]}})


async def certify(client: Client) -> ssl.SSLContext:
    """Make a certificate, and tell the API server to trust it.

    The first pod to store one wins, so replicas and restarts all serve the same.
    """
    key = Key(client.config.namespace, NAME)
    authority = certificates.new_authority(NAME)
    pair = certificates.issue(authority, NAME, hosts=[f"{NAME}.{key.namespace}.svc"])
    ours = {"ca.crt": authority.certificate, "tls.pem": pair.certificate + pair.key}
    with suppress(AlreadyExists):
        data = {name: in_base64(pem) for name, pem in ours.items()}
        await client.create(SECRETS, {"metadata": key._asdict(), "data": data})
    stored = (await client.get(SECRETS, key))["data"]

    trust = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": stored["ca.crt"]}
    await client.patch(MUTATING_WEBHOOK_CONFIGURATIONS, Key("", NAME), [trust], "json")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with NamedTemporaryFile(buffering=0) as file:  # `ssl` reads only files.
        file.write(base64.b64decode(stored["tls.pem"]))
        tls.load_cert_chain(file.name)
    return tls


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


async def main() -> None:
    async with Client(load_config(), NAME) as client:
        tls = await certify(client)
    app = web.Application(client_max_size=8 * 2**20)
    app.router.add_post("/inject", inject)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "0.0.0.0", 8443, ssl_context=tls).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


if __name__ == "__main__":
    run_daemon(NAME, main)
