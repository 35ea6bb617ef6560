"""Which Ingresses the built-in controller serves, and what they ask for.

The nodes that route, the loop that reports and the API server that guards Secrets must agree.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from wherry.api.objects import Key, annotations_of, key_of, name_of, namespace_of
from wherry.api.types import Ingress, IngressBackend, IngressClass, Service, ServicePort

BUILT_IN_CLASS = "wherry"
CONTROLLER = "wherry.dev/ingress"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"
DEFAULT_ANNOTATION = "ingressclass.kubernetes.io/is-default-class"


class Backend(NamedTuple):
    service: Key  # Its name is empty if the backend is some other resource.
    port: str | int


class Route(NamedTuple):
    host: str  # Empty for any, or such as `*.example.com`.
    match: str  # Exact, Prefix, or Default: for what no path matches.
    segments: tuple[str, ...]
    backend: Backend

    @property
    def claim(self) -> tuple[str, str, tuple[str, ...]]:
        """Of the routes with one claim, only that of the most senior Ingress is used."""
        return self.host, self.match, self.segments

    def __str__(self) -> str:
        path = f'{self.match} path "/{"/".join(self.segments)}"'
        what = "default backend" if self.match == "Default" else path
        return f"The {what} of {self.host or 'any host'}"


class Unusable(Exception):
    """Says why a backend can take no request."""


def is_served(ingress: Ingress, classes: Collection[IngressClass]) -> bool:
    """One without a class counts as of the default class, since `kubectl replace` drops it."""
    name = class_of(ingress) or default_class(classes)
    return any(
        name_of(each) == name and each["spec"].get("controller") == CONTROLLER for each in classes
    )


def class_of(ingress: Ingress) -> str | None:
    return ingress["spec"].get("ingressClassName") or annotations_of(ingress).get(CLASS_ANNOTATION)


def default_class(classes: Iterable[IngressClass]) -> str | None:
    """The newest of those marked as default, but a user's own always before the built-in one."""
    marked = [each for each in classes if annotations_of(each).get(DEFAULT_ANNOTATION) == "true"]
    chosen = max(sorted(marked, key=name_of), key=_precedence, default=None)
    return name_of(chosen) if chosen else None


def tls_secrets(ingress: Ingress) -> set[Key]:
    names = (each.get("secretName") for each in ingress["spec"].get("tls", ()))
    return {Key(namespace_of(ingress), name) for name in names if name}


def routes_of(ingress: Ingress) -> Iterator[Route]:
    """A default backend is that of the Ingress's hosts, or of any if it names none."""
    spec, namespace = ingress["spec"], namespace_of(ingress)
    rules = spec.get("rules", ())
    for rule in rules:
        for entry in rule["http"]["paths"] if "http" in rule else ():
            match = "Exact" if entry["pathType"] == "Exact" else "Prefix"
            segments = segments_of(entry.get("path", "/"))
            if match == "Prefix":
                segments = tuple(filter(None, segments))
            yield Route(
                rule.get("host", ""), match, segments, _backend(namespace, entry["backend"])
            )
    if "defaultBackend" in spec:
        for host in sorted({rule.get("host", "") for rule in rules} or {""}):
            yield Route(host, "Default", (), _backend(namespace, spec["defaultBackend"]))


def segments_of(path: str) -> tuple[str, ...]:
    """Decoded after the split, so that `%2F` is no separator."""
    return tuple(map(unquote, path.split("/")[1:]))


def seniority(ingress: Ingress) -> tuple[str, Key]:
    return ingress["metadata"].get("creationTimestamp") or "", key_of(ingress)


def service_port(backend: Backend, service: Service | None) -> ServicePort:
    """Raises Unusable."""
    if not backend.service.name:
        raise Unusable("the backend is not a Service")
    if service is None:
        raise Unusable(f"there is no Service {backend.service}")
    if service["spec"].get("type") == "ExternalName":
        raise Unusable(f"the Service {backend.service} is an ExternalName, and has no endpoints")
    for port in service["spec"].get("ports", ()):
        if backend.port in (port.get("name"), port["port"]) and port["protocol"] == "TCP":
            return port
    raise Unusable(f"the Service {backend.service} has no TCP port {backend.port}")


def _backend(namespace: str, backend: IngressBackend) -> Backend:
    if "service" not in backend:
        return Backend(Key(namespace, ""), 0)
    name, port = backend["service"]["name"], backend["service"]["port"]
    return Backend(Key(namespace, name), port.get("name") or port["number"])


def _precedence(class_: IngressClass) -> tuple[bool, str]:
    return name_of(class_) != BUILT_IN_CLASS, class_["metadata"].get("creationTimestamp") or ""
