"""An Ingress: its class, its certificate, and the way from each route to a pod."""

from collections.abc import Iterator
from contextlib import suppress

from wherry.api import kinds
from wherry.api.objects import dig, key_of, name_of
from wherry.api.types import Ingress, IngressClass
from wherry.rules import ingresses as rules

from . import reach
from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import command, on, patch
from .inquiry import Inquiry
from .references import missing
from .view import Hidden
from .words import count, listed


def examine(ask: Inquiry, ingress: Ingress) -> Iterator[Finding]:
    classes = list(ask.visible(kinds.INGRESS_CLASSES))
    is_ours = rules.is_served(ingress, classes)
    if not is_ours and not dig(ingress, "status.loadBalancer.ingress"):
        yield _unserved(ask, ingress)
    for key in sorted(rules.tls_secrets(ingress)):
        with suppress(Hidden):
            if not ask.get(kinds.SECRETS, *key):
                flags = "--cert=FILE", "--key=FILE"
                create = command(key.namespace, "create", "secret", "tls", key.name, *flags)
                so = "the Ingress has no certificate of its own"
                yield missing(ask, kinds.SECRETS, *key, so, Fix("Create it:", create))
    for route in rules.routes_of(ingress):
        yield from _route(ask, ingress, route, is_ours)
        yield from _taken(ask, ingress, route, classes) if is_ours else ()


def standing(ingress: Ingress) -> str:
    routes = list(rules.routes_of(ingress))
    services = sorted({f"service/{each.backend.service.name}" for each in routes})
    return f"has {count(len(routes), 'route')}, to {listed(services) or 'nothing'}"


def _unserved(ask: Inquiry, ingress: Ingress) -> Finding:
    name = rules.class_of(ingress) or rules.default_class(ask.all(kinds.INGRESS_CLASSES)) or ""
    change = patch(ref(ingress), {"spec": {"ingressClassName": rules.BUILT_IN_CLASS}})
    fix = Fix("Use the built-in controller, which needs no installing:", change)
    if name and not ask.get(kinds.INGRESS_CLASSES, "", name):
        return missing(ask, kinds.INGRESS_CLASSES, "", name, "nothing serves the Ingress", fix)
    why = f'the controller of its class "{name}" has not taken it up' if name else "it has no class"
    return finding(
        "ingress-unserved", f"Nothing serves the Ingress: {why}.", fix, scope=ref(ingress)
    )


def _route(ask: Inquiry, ingress: Ingress, route: rules.Route, is_ours: bool) -> Iterator[Finding]:
    backend = route.backend
    if not backend.service.name and not is_ours:
        return
    service, says = ask.get(kinds.SERVICES, *backend.service), Evidence("route", str(route))
    if backend.service.name and not service:
        yield missing(ask, kinds.SERVICES, *backend.service, "the route to it answers 503", says)
        return
    try:
        port = rules.service_port(backend, service)
    except rules.Unusable as why:
        ports = [each["port"] for each in dig(service, "spec.ports", ())]
        yield finding(
            "wrong-backend",
            f"A route answers 503, because {why}.",
            says,
            Evidence("Service has", f"port {listed(ports)}" if ports else ""),
            Fix(f"Edit {ref(ingress)}: name a Service's own `port`, not its targetPort."),
            at=ref(service) if service else None,
            level=Level.BROKEN if is_ours or ports else Level.HEALTHY,
        )
        return
    assert service is not None
    yield from ask.into(service)
    if is_ours:
        with suppress(Hidden):
            yield from (each.under(ref(service)) for each in reach.from_ingress(ask, service, port))


def _taken(
    ask: Inquiry, ingress: Ingress, route: rules.Route, classes: list[IngressClass]
) -> Iterator[Finding]:
    def holders() -> dict[object, Ingress]:
        served = (each for each in ask.visible(kinds.INGRESSES) if rules.is_served(each, classes))
        by_age = sorted(served, key=rules.seniority, reverse=True)
        return {its.claim: each for each in by_age for its in rules.routes_of(each)}

    first = ask.once("routes", holders).get(route.claim, ingress)
    if key_of(first) != key_of(ingress):
        yield finding(
            "route-taken",
            f'{route} is served by the older Ingress {key_of(first)}, not by "{name_of(ingress)}".',
            Fix("Choose another host or path, or remove the other:", on(ref(first), "delete")),
            at=ref(first),
        )
