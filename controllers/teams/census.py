"""The objects of one resource as quotas count them, kept current by an informer."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, SERVICES, Kind
from wherry.api.objects import Key, Object, is_deleting, key_of, version_of
from wherry.client.asynchronous import Client
from wherry.client.informer import Informer
from wherry.rules.quotas import Usage, lapses_at, usage_of

MOST_REMEMBERED = 4096


class Census:
    def __init__(self, informer: Informer[Object], changed: Callable[[str], None]) -> None:
        """`changed` hears of the namespace of each change."""
        self.informer, self._changed = informer, changed
        self._usages: dict[Key, Usage] = {}  # So that a recount works out only what has changed.
        self._departed: dict[Key, int] = {}  # An object may come and go between two recounts.
        informer.listen(self._note)

    def usages(self, namespace: str, now: datetime) -> Iterator[Usage]:
        for thing in self.informer.in_namespace(namespace):
            if (key := key_of(thing)) not in self._usages or is_deleting(thing):
                self._usages[key] = usage_of(self.informer.kind.resource, thing, now)
            yield self._usages[key]

    def lapses(self, namespace: str) -> Iterator[datetime]:
        """When usage falls with no event to say so."""
        things = self.informer.in_namespace(namespace) if self.informer.kind == PODS else ()
        return filter(None, map(lapses_at, things))

    def last_change(self, key: Key) -> int:
        thing = self.informer.get(key)
        return version_of(thing) if thing else self._departed.get(key, 0)

    def _note(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        self._usages.pop(key, None)
        self._departed.pop(key, None)
        if old and not new:
            self._departed[key] = version_of(old)
            if len(self._departed) > MOST_REMEMBERED:
                del self._departed[next(iter(self._departed))]
        self._changed(key.namespace)


def own_informer(client: Client, kind: Kind[Object]) -> Informer[Object]:
    """For a kind that no other loop follows."""
    is_measured = kind in (PODS, SERVICES, PERSISTENT_VOLUME_CLAIMS)
    return Informer(client, kind) if is_measured else _NamesOnly(client, kind)


class _NamesOnly(Informer[Object]):
    """To count Secrets we need not hold their contents."""

    def put(self, thing: Object) -> None:
        super().put(_identity(thing))

    def replace(self, things: Iterable[Object]) -> None:
        super().replace(map(_identity, things))


def _identity(thing: Object) -> Object:
    kept = ("namespace", "name", "uid", "resourceVersion")
    return {"metadata": {key: thing["metadata"][key] for key in kept}}
