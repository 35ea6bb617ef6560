"""Which backend a request's host and path lead to, and which Secrets a host's certificate is in.

Where Ingresses disagree the oldest wins, so that a new one cannot take what another serves.
"""

import asyncio
from collections.abc import Iterable, Sequence

from wherry.api.objects import Key, namespace_of
from wherry.api.types import Ingress, IngressClass
from wherry.client.cache import Cache
from wherry.rules.ingresses import Backend, Route, is_served, routes_of, seniority


class Table:
    def __init__(self, ingresses: Iterable[Ingress]) -> None:
        self._routes: dict[str, list[Route]] = {}
        self._secrets: dict[str, list[Key]] = {}
        self._last_resort: Backend | None = None
        for ingress in sorted(ingresses, key=seniority):
            for route in routes_of(ingress):
                self._routes.setdefault(route.host, []).append(route)
                if route.match == "Default":
                    self._last_resort = self._last_resort or route.backend
            self._add_secrets(ingress)
        for routes in self._routes.values():
            routes.sort(key=_precedence)

    def backend_for(self, host: str, segments: Sequence[str]) -> Backend | None:
        exactly, loosely = tuple(segments), tuple(filter(None, segments))
        for pattern in _patterns(host):
            for route in self._routes.get(pattern, ()):
                start = exactly if route.match == "Exact" else loosely[: len(route.segments)]
                if start == route.segments:
                    return route.backend
        return self._last_resort

    def secrets_for(self, host: str) -> list[Key]:
        """The best first."""
        return [key for pattern in _patterns(host) for key in self._secrets.get(pattern, ())]

    def _add_secrets(self, ingress: Ingress) -> None:
        spec = ingress["spec"]
        own_hosts = [rule.get("host", "") for rule in spec.get("rules", ())] or [""]
        for entry in spec.get("tls", ()):
            if name := entry.get("secretName"):
                for host in entry.get("hosts") or own_hosts:
                    self._secrets.setdefault(host, []).append(Key(namespace_of(ingress), name))


class Router:
    """Keeps the table. After any number of changes it is built once, when it is next needed."""

    def __init__(self, ingresses: Cache[Ingress], classes: Cache[IngressClass]) -> None:
        self._ingresses, self._classes = ingresses, classes
        self._table: Table | None = None
        self._changed = asyncio.Event()
        ingresses.listen(self._forget)
        classes.listen(self._forget)

    def served(self) -> list[Ingress]:
        return [each for each in self._ingresses.all() if is_served(each, self._classes.all())]

    def table(self) -> Table:
        self._table = self._table or Table(self.served())
        return self._table

    async def next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _forget(self, *_: object) -> None:
        self._table = None
        self._changed.set()


def _patterns(host: str) -> list[str]:
    """A wildcard stands for exactly one label."""
    first, _, rest = host.lower().removesuffix(".").partition(".")
    return [f"{first}.{rest}", f"*.{rest}", ""] if first and rest else [first, ""]


def _precedence(route: Route) -> tuple[bool, bool, int]:
    return route.match == "Default", route.match != "Exact", -len(route.segments)
