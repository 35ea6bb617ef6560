"""Discovery: the documents from which clients learn what resources there are."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object

from .resource import Command, Resource, Scale, Stream
from .scale import SCALE

AGGREGATED_KIND, AGGREGATED_VERSION = "APIGroupDiscoveryList", "apidiscovery.k8s.io/v2"
_USUAL_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")
CUSTOM_PRIORITIES = 1000, 100  # Of the group and of the version, to rank among APIServices.


class Remote(NamedTuple):
    """A version that an extension's server has."""

    group: str
    version: str
    group_priority: int
    version_priority: int
    resources: Sequence[Json]  # As aggregated discovery has them.
    is_fresh: bool


class Discovery:
    """Clients take order as preference. Built-in groups come first, in the catalog's order.

    The other groups, and the versions of each, go by priority. Equal versions go by maturity.
    """

    def __init__(self, resources: Sequence[Resource[Any]], remote: Sequence[Remote] = ()) -> None:
        self._remote = {(each.group, each.version): each for each in remote}
        self._groups: dict[str, dict[str, list[Resource[Any]]]] = {}
        for resource in resources:
            versions = self._groups.setdefault(resource.kind.group, {})
            versions.setdefault(resource.kind.version, []).append(resource)
        built_in = dict.fromkeys(each.kind.group for each in resources if not each.definition)
        for group, version in self._remote:
            self._groups.setdefault(group, {})[version] = []
        others = sorted(self._groups.keys() - built_in.keys(), key=self._group_rank)
        self._groups = {name: self._ranked_versions(name) for name in (*built_in, *others)}

    def roots(self) -> list[str]:
        named = [f"/apis/{group}" for group in self._groups if group]
        served = [
            f"/apis/{group}/{version}" if group else f"/api/{version}"
            for group, versions in self._groups.items()
            for version in versions
        ]
        return ["/api", "/apis", *named, *served]

    def core_versions(self, address: str) -> Json:
        reachable = [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]
        versions = list(self._groups[""])
        return {
            "kind": "APIVersions",
            "versions": versions,
            "serverAddressByClientCIDRs": reachable,
        }

    def group_list(self) -> Json:
        groups = [self._group(name) for name in self._groups if name]
        return {"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}

    def group(self, name: str) -> Json | None:
        if name not in self._groups:
            return None
        return {"kind": "APIGroup", "apiVersion": "v1", **self._group(name)}

    def resource_list(self, group: str, version: str) -> Json | None:
        if not (resources := self._groups.get(group, {}).get(version)):
            return None
        entries = [entry for resource in resources for entry in _plain(resource)]
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": resources[0].kind.api_version,
            "resources": sorted(entries, key=lambda entry: entry["name"]),
        }

    def aggregated(self, core: bool) -> Json:
        """All of the above in one document, for `/api` or for `/apis`."""
        items = [
            {
                "metadata": {"name": name} if name else {},
                "versions": [self._aggregated_version(name, version) for version in versions],
            }
            for name, versions in self._groups.items()
            if core != bool(name)
        ]
        head = {"kind": AGGREGATED_KIND, "apiVersion": AGGREGATED_VERSION, "metadata": {}}
        return {**head, "items": items}

    def _aggregated_version(self, group: str, version: str) -> Json:
        remote = self._remote.get((group, version))
        return {
            "version": version,
            "resources": remote.resources if remote else _aggregated(self._groups[group][version]),
            "freshness": "Stale" if remote and not remote.is_fresh else "Current",
        }

    def _priorities(self, group: str, version: str) -> tuple[int, int]:
        remote = self._remote.get((group, version))
        return (remote.group_priority, remote.version_priority) if remote else CUSTOM_PRIORITIES

    def _group_rank(self, group: str) -> tuple[int, str]:
        return -max(self._priorities(group, version)[0] for version in self._groups[group]), group

    def _ranked_versions(self, group: str) -> dict[str, list[Resource[Any]]]:
        versions = self._groups[group]
        ranked = sorted(versions, key=lambda v: (-self._priorities(group, v)[1], version_rank(v)))
        return {version: versions[version] for version in ranked}

    def _group(self, name: str) -> Json:
        versions = [{"groupVersion": f"{name}/{v}", "version": v} for v in self._groups[name]]
        return {"name": name, "versions": versions, "preferredVersion": versions[0]}


def version_rank(version: str) -> tuple[int, int, int, str]:
    """Sorts as v2, v1, v2beta1, v1beta2, v1beta1, v1alpha1, and then any others by name."""
    if not (usual := _USUAL_VERSION.fullmatch(version)):
        return 3, 0, 0, version
    return (None, "beta", "alpha").index(usual[2]), -int(usual[1]), -int(usual[3] or 0), version


def _plain(resource: Resource[Any]) -> Iterator[Json]:
    kind = resource.kind
    scope = {"namespaced": kind.namespaced}
    names = {"name": kind.plural, "singularName": resource.singular}
    yield {**names, **scope, "kind": kind.name, "verbs": resource.verbs, **_aliases(resource)}
    for name, verbs, speaks in _subresources(resource):
        entry = {"name": f"{kind.plural}/{name}", "singularName": "", **scope, "kind": speaks.name}
        if speaks.api_version != kind.api_version:
            entry |= {"group": speaks.group, "version": speaks.version}
        yield {**entry, "verbs": verbs}


def _aggregated(resources: Sequence[Resource[Any]]) -> list[Json]:
    return [
        {
            "resource": resource.kind.plural,
            "responseKind": _type(resource.kind),
            "scope": "Namespaced" if resource.kind.namespaced else "Cluster",
            "singularResource": resource.singular,
            "verbs": resource.verbs,
            **_aliases(resource),
            "subresources": [
                {"subresource": name, "responseKind": _type(speaks), "verbs": verbs}
                for name, verbs, speaks in _subresources(resource)
            ],
        }
        for resource in sorted(resources, key=lambda resource: resource.kind.plural)
    ]


def _subresources(resource: Resource[Any]) -> Iterator[tuple[str, Sequence[str], Kind[Object]]]:
    for each in resource.subresources:
        match each:
            case Scale():
                speaks = SCALE
            case Command():
                speaks = each.takes
            case Stream() if each.options_kind:
                speaks = Kind(resource.kind.api_version, each.options_kind, "")
            case _:
                speaks = resource.kind
        # A proxy passes OPTIONS on, but that is no verb of the API.
        yield each.name, [verb for verb in each.verbs if verb != "options"], speaks


def _aliases(resource: Resource[Any]) -> Json:
    given = {"shortNames": resource.short_names, "categories": resource.categories}
    return {key: value for key, value in given.items() if value}


def _type(kind: Kind[Object]) -> Json:
    return {"group": kind.group, "version": kind.version, "kind": kind.name}
