"""The certificate for each name that a client asks for.

Each Secret that a served Ingress names has one watch, by name: a node may read no others. For a
name without a usable Secret there is a self-made certificate, so a bad one harms only its hosts.
"""

import asyncio
import base64
import ssl
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from wherry.api import times
from wherry.api.kinds import SECRETS
from wherry.api.objects import Key, uid_of
from wherry.api.selectors import field_term
from wherry.api.types import Ingress, Secret
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder
from wherry.client.informer import Informer
from wherry.rules.ingresses import Unusable, tls_secrets

from .routing import Router

FIRST_READ_SECONDS = 5
FALLBACK_NAME = "Wherry Ingress fallback certificate"
_IN_MEMORY = Path("/dev/shm")


@dataclass
class _Watch:
    informer: Informer[Secret]
    users: list[Ingress]
    task: asyncio.Task[None] | None = None
    context: ssl.SSLContext | None = None
    problem: str = ""


class Certificates:
    def __init__(self, client: Client, events: Recorder, router: Router) -> None:
        self._client, self._events, self._router = client, events, router
        self._watches: dict[Key, _Watch] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                users: dict[Key, list[Ingress]] = {}
                for ingress in self._router.served():
                    for key in tls_secrets(ingress):
                        users.setdefault(key, []).append(ingress)
                for key in self._watches.keys() - users.keys():
                    if task := self._watches.pop(key).task:
                        task.cancel()
                for key, ingresses in users.items():
                    self._use(key, ingresses, tasks)
                await self._router.next_change()

    async def loaded(self) -> None:
        """So that no client is shown the fallback just because the proxy has restarted."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_READ_SECONDS):
                for watch in list(self._watches.values()):
                    await watch.informer.synced.wait()

    def front(self) -> ssl.SSLContext:
        """It has no certificate itself: each handshake is handed to one that has."""
        context = _server_context()
        context.sni_callback = self._choose
        return context

    def _choose(
        self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object
    ) -> None:
        watches = map(self._watches.get, self._router.table().secrets_for(name or ""))
        usable = (watch.context for watch in watches if watch and watch.context)
        connection.context = next(usable, None) or _fallback()

    def _use(self, key: Key, ingresses: list[Ingress], tasks: asyncio.TaskGroup) -> None:
        if watch := self._watches.get(key):
            told, watch.users = set(map(uid_of, watch.users)), ingresses
            self._tell(key, watch, [each for each in ingresses if uid_of(each) not in told])
            return
        by_name = field_term("metadata.name", key.name)
        informer = Informer(self._client, SECRETS, namespace=key.namespace, fields=by_name)
        watch = self._watches[key] = _Watch(informer, ingresses)
        watch.task = tasks.create_task(self._follow(key, watch), name=f"secret/{key}")

    async def _follow(self, key: Key, watch: _Watch) -> None:
        watch.informer.listen(lambda _old, _new: self._load(key, watch))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.informer.run())
            await watch.informer.synced.wait()
            if watch.informer.get(key) is None:
                self._load(key, watch)

    def _load(self, key: Key, watch: _Watch) -> None:
        try:
            watch.context, watch.problem = context_of(watch.informer.get(key)), ""
        except Unusable as why:
            watch.context, watch.problem = None, str(why)
        self._tell(key, watch, watch.users)

    def _tell(self, key: Key, watch: _Watch, ingresses: list[Ingress]) -> None:
        for ingress in ingresses if watch.problem else ():
            message = f"The Secret {key} {watch.problem}, so a self-signed certificate is served"
            self._events.warning(ingress, "BadCertificate", message)


def context_of(secret: Secret | None) -> ssl.SSLContext:
    """Raises Unusable."""
    if secret is None:
        raise Unusable("does not exist")
    data = secret.get("data", {})
    for field in "tls.crt", "tls.key":
        if not data.get(field):
            raise Unusable(f"has no {field}")
    try:
        return _context_with(base64.b64decode(data["tls.crt"]), base64.b64decode(data["tls.key"]))
    except ssl.SSLError as error:
        cause = (error.reason or "not PEM, or encrypted").lower().replace("_", " ")
        raise Unusable(f"has no usable certificate and key ({cause})") from error
    except OSError as error:
        raise Unusable(f"cannot be loaded ({error.strerror})") from error


def _context_with(chain: bytes, key: bytes) -> ssl.SSLContext:
    context = _server_context()
    # Python reads keys only from files.
    with tempfile.NamedTemporaryFile(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None) as file:
        file.write(chain + b"\n" + key)
        file.flush()
        context.load_cert_chain(file.name, password="")  # Or OpenSSL would ask the terminal.
    return context


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    return context


@cache
def _fallback() -> ssl.SSLContext:
    from cryptography import x509  # Megabytes, which most nodes never need.
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), times.now()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, FALLBACK_NAME)])
    span = now - timedelta(days=1), now + timedelta(days=365)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    certificate = (
        builder.not_valid_before(span[0]).not_valid_after(span[1]).sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return _context_with(certificate.public_bytes(pem), private)
