"""The resources that are served, and finding one by its URL."""

from collections.abc import Sequence
from typing import Any

from .resource import Resource


class Catalog:
    def __init__(self, resources: Sequence[Resource[Any]]) -> None:
        self.resources = resources
        self._by_url = {(r.kind.group, r.kind.version, r.kind.plural): r for r in resources}
        self._stored = {r.kind.resource: r for r in resources if not r.conversion}

    def served(self, group: str, version: str, plural: str) -> Resource[Any] | None:
        return self._by_url.get((group, version, plural))

    def stored(self, resource: str) -> Resource[Any] | None:
        """By its name in etcd, such as `deployments.apps`."""
        return self._stored.get(resource)
