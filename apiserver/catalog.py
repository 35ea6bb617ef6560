"""The resources that are served, and finding one by its URL.

The built-in ones never change. Custom ones come and go with their definitions, and never take the
place of a built-in one.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .discovery import Discovery
from .resource import Resource
from .schema.openapi import OpenApi


class Redefined(Exception):
    """A write's resource is no longer the catalog's. Nothing was written: look it up again."""


class Catalog:
    def __init__(self, built_in: Sequence[Resource[Any]]) -> None:
        self.built_in = built_in
        self.edition = 0  # Rises with each change, so what was derived from the catalog can tell.
        self.listeners: list[Callable[[], object]] = []  # Told of each change, as it begins.
        self._custom: dict[str, Sequence[Resource[Any]]] = {}
        self._by_url = {_url(resource): resource for resource in built_in}
        self._stored = {r.kind.resource: r for r in built_in if not r.conversion}
        self._built_in_names = {resource.kind.resource for resource in built_in}
        self._versions: dict[Resource[Any], list[Resource[Any]]] = {}
        for resource in built_in:
            self._versions.setdefault(resource.stored, []).append(resource)
        self._discovery: Discovery | None = None
        self._openapi, self._openapi_edition = OpenApi(built_in), 0

    @property
    def resources(self) -> list[Resource[Any]]:
        """Every served version of each, the built-in ones first."""
        return [*self.built_in, *(r for name in sorted(self._custom) for r in self._custom[name])]

    @property
    def discovery(self) -> Discovery:
        self._discovery = self._discovery or Discovery(self.resources)
        return self._discovery

    @property
    def openapi(self) -> OpenApi:
        if self._openapi_edition != self.edition:
            self._openapi.follow(self.resources)
            self._openapi_edition = self.edition
        return self._openapi

    def served(self, group: str, version: str, plural: str) -> Resource[Any] | None:
        return self._by_url.get((group, version, plural))

    def stored(self, resource: str) -> Resource[Any] | None:
        """By its name in etcd, such as `deployments.apps`."""
        return self._stored.get(resource)

    def versions_of(self, resource: Resource[Any]) -> Sequence[Resource[Any]]:
        """All that are served and show the same objects, itself included."""
        if resource.definition:
            return self._custom.get(resource.kind.resource, ())
        return self._versions.get(resource.stored, ())

    def is_built_in(self, resource: str) -> bool:
        return resource in self._built_in_names

    def is_current(self, resource: Resource[Any]) -> bool:
        """False once the definition that it was built from has changed or gone."""
        if not resource.definition:
            return True
        return resource in (self._by_url.get(_url(resource)), self.stored(resource.kind.resource))

    def define(self, stored: Resource[Any], served: Sequence[Resource[Any]]) -> None:
        """Add or replace all versions of a custom resource. The stored one need not be served."""
        name = stored.kind.resource
        self.withdraw(name)
        self._custom[name], self._stored[name] = served, stored
        self._by_url |= {_url(resource): resource for resource in served}

    def withdraw(self, name: str) -> None:
        assert not self.is_built_in(name)
        for resource in self._custom.pop(name, ()):
            del self._by_url[_url(resource)]
        self._stored.pop(name, None)
        self._discovery = None
        self.edition += 1
        for listener in self.listeners:
            listener()


def _url(resource: Resource[Any]) -> tuple[str, str, str]:
    return resource.kind.group, resource.kind.version, resource.kind.plural
