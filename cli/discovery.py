"""What kinds the server has, and which of them a word such as `po` or `deploy.apps` means.

Nothing is kept on disk, so nothing goes stale. The core group is asked for first, since it wins
every tie: `get pods` then costs one request here, and any other kind two.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from wherry.api.errors import ApiError, Unreachable
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object
from wherry.client.protocol import Request
from wherry.failure import Failure

from .terminal import warn

_ACCEPT = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


@dataclass(frozen=True)
class Resource:
    kind: Kind[Object]
    singular: str
    short_names: list[str]
    categories: list[str]
    verbs: list[str]

    def answers_to(self, word: str) -> bool:
        """`NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`, where a group may be cut short."""
        name, _, rest = word.lower().partition(".")
        kind = self.kind
        return name in (kind.plural, self.singular, kind.name.lower(), *self.short_names) and (
            not rest
            or f"{kind.group}.".startswith(f"{rest}.")
            or rest == f"{kind.version}.{kind.group}"
        )


class Discovery:
    def __init__(self, send: Callable[[Request], Any]) -> None:
        self._send = send
        self._known: dict[str, list[Resource]] = {}

    def kinds_named(self, word: str) -> list[Kind[Object]]:
        """One kind, or all those of a category such as `all`."""
        if found := next((each for each in self._all() if each.answers_to(word)), None):
            return [found.kind]
        if members := [each.kind for each in self.preferred() if word in each.categories]:
            return members
        raise Failure(f'the server doesn\'t have a resource type "{word.partition(".")[0]}"')

    def kind_of(self, api_version: str, name: str) -> Kind[Object] | None:
        root = "/apis" if "/" in api_version else "/api"

        def search() -> Kind[Object] | None:
            kinds = (each.kind for each in self._under(root))
            return next((k for k in kinds if (k.api_version, k.name) == (api_version, name)), None)

        if root in self._known and not search():
            del self._known[root]  # This very command may have defined the kind since.
        return search()

    def preferred(self) -> list[Resource]:
        """Each resource once, in the best version that has it."""
        best: dict[str, Resource] = {}
        for each in self._all():
            best.setdefault(each.kind.resource, each)
        return list(best.values())

    def _all(self) -> Iterator[Resource]:
        yield from self._under("/api")
        yield from self._under("/apis")

    def _under(self, root: str) -> list[Resource]:
        if root not in self._known:
            reply = self._send(Request("GET", root, headers={"accept": _ACCEPT}))
            aggregated = reply.get("kind") == "APIGroupDiscoveryList"
            self._known[root] = list(_aggregated(reply) if aggregated else self._plain(root, reply))
        return self._known[root]

    def _plain(self, root: str, reply: Json) -> Iterator[Resource]:
        versions = list(reply.get("versions") or ())
        for group in reply.get("groups") or ():
            offered = [group.get("preferredVersion"), *group["versions"]]
            versions += dict.fromkeys(each["groupVersion"] for each in offered if each)
        for version in versions:
            try:
                listed = self._send(Request("GET", f"{root}/{version}"))["resources"]
            except Unreachable:
                raise
            except ApiError as error:  # One broken extension must not hide the other groups.
                warn(f"couldn't get resource list for {version}: {error.message}")
                continue
            for each in listed:
                if "/" not in each["name"]:
                    kind = Kind[Object](version, each["kind"], each["name"], each["namespaced"])
                    yield _resource(kind, each.get("singularName"), each)


def _aggregated(reply: Json) -> Iterator[Resource]:
    for group in reply.get("items") or ():
        for version in group.get("versions") or ():
            api_version = f"{group.get('metadata', {}).get('name', '')}/{version['version']}"
            for each in version.get("resources") or ():
                if name := (each.get("responseKind") or {}).get("kind"):
                    namespaced = each["scope"] == "Namespaced"
                    kind = Kind[Object](api_version.lstrip("/"), name, each["resource"], namespaced)
                    yield _resource(kind, each.get("singularResource"), each)


def _resource(kind: Kind[Object], singular: str | None, entry: Json) -> Resource:
    lists = (entry.get(key) or [] for key in ("shortNames", "categories", "verbs"))
    return Resource(kind, singular or kind.name.lower(), *lists)
