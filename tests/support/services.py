"""Services, their slices and Ingresses, as the API would return them."""

import asyncio
import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.workloads import at, stored

from wherry.api.times import format_time
from wherry.client.cache import Cache

NETWORKING = "networking.k8s.io/v1"
HTTP = {"name": "http", "port": 80, "protocol": "TCP", "targetPort": 8080}


def cache_of(*things):
    cache = Cache()
    cache.replace(things)
    return cache


def a_service(name="web", **spec):
    usual = {"type": "ClusterIP", "clusterIP": "10.96.0.20", "ports": [HTTP]}
    spec = {field: value for field, value in (usual | spec).items() if value is not None}
    return stored("Service", name) | {"spec": spec}


def a_slice(service, *endpoints, port=8080, name=None, family="IPv4"):
    """An endpoint is an address, or a whole one."""
    labels = {"kubernetes.io/service-name": service}
    return stored("EndpointSlice", name or service, "discovery.k8s.io/v1", labels=labels) | {
        "addressType": family,
        "ports": [{"name": "http", "protocol": "TCP", "port": port}] if port else None,
        "endpoints": [an_endpoint(e) if isinstance(e, str) else e for e in endpoints] or None,
    }


def an_endpoint(address, hostname=None, **conditions):
    named = {"hostname": hostname} if hostname else {}
    return {"addresses": [address], "conditions": conditions, **named}


def a_class(name="wherry", controller="wherry.dev/ingress", default=True, born=0):
    notes = {"ingressclass.kubernetes.io/is-default-class": str(default).lower()}
    since = format_time(at(born))
    made = stored("IngressClass", name, NETWORKING, annotations=notes, creationTimestamp=since)
    del made["metadata"]["namespace"]
    return made | {"spec": {"controller": controller}}


def an_ingress(name, *rules, born=0, **spec):
    made = stored("Ingress", name, NETWORKING, creationTimestamp=format_time(at(born)))
    return made | {"spec": ({"rules": list(rules)} if rules else {}) | spec}


def rule(host, service, path="/", type="Prefix", port=80):
    paths = [{"path": path, "pathType": type, "backend": backend(service, port)}]
    return ({"host": host} if host else {}) | {"http": {"paths": paths}}


def backend(service, port=80):
    field = "name" if isinstance(port, str) else "number"
    return {"service": {"name": service, "port": {field: port}}}


def tls_data(host):
    """A Secret's data, with a certificate that signs itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    day, pem = timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    texts = {
        "tls.crt": builder.sign(key, hashes.SHA256()).public_bytes(pem),
        "tls.key": key.private_bytes(pem, *plain),
    }
    return {field: base64.b64encode(text).decode() for field, text in texts.items()}


async def soon(check):
    """The first truthy result of an asynchronous check. A closed port counts as "not yet"."""
    async with asyncio.timeout(60):
        while True:
            try:
                if result := await check():
                    return result
            except ConnectionRefusedError:
                pass
            await asyncio.sleep(0.01)
