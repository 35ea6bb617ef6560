"""The objects of one resource as quotas count them, kept current by an informer.

Each namespace has running totals, so a recount looks only at what has changed or is being deleted.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, SERVICES, Kind
from wherry.api.objects import Key, Object, is_deleting, key_of, namespace_of, version_of
from wherry.client.asynchronous import Client
from wherry.client.informer import Informer
from wherry.rules.quotas import Usage, lapses_at, usage_of

MOST_REMEMBERED = 4096


class Census:
    def __init__(self, informer: Informer[Object], changed: Callable[[str], None]) -> None:
        """`changed` hears of the namespace of each change."""
        self.informer, self._changed = informer, changed
        self._tallies = defaultdict[str, _Tally](_Tally)  # By namespace.
        self._deleting = informer.index(_namespace_if_deleting)
        self._departed: dict[Key, int] = {}  # An object may come and go between two recounts.
        informer.listen(self._note)

    def usages(self, namespace: str, now: datetime) -> Iterator[Usage]:
        """One for all the objects that are in the same scopes."""
        tally, resource = self._tallies.get(namespace, _Tally()), self.informer.kind.resource
        for key in tally.stale.union(map(key_of, self._deleting[namespace])):
            thing = self.informer.get(key)
            tally.put(key, usage_of(resource, thing, now) if thing else None)
        tally.stale.clear()
        for scopes, amounts in tally.totals.items():
            yield Usage(resource, amounts, dict(scopes))

    def lapses(self, namespace: str) -> Iterator[datetime]:
        """When usage falls with no event to say so."""
        things = self._deleting[namespace] if self.informer.kind == PODS else ()
        return filter(None, map(lapses_at, things))

    def last_change(self, key: Key) -> int:
        thing = self.informer.get(key)
        return version_of(thing) if thing else self._departed.get(key, 0)

    def _note(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        tally = self._tallies[key.namespace]
        tally.put(key, None)
        (tally.stale.add if new else tally.stale.discard)(key)
        if not (tally.stale or tally.totals):
            del self._tallies[key.namespace]
        self._departed.pop(key, None)
        if old and not new:
            self._departed[key] = version_of(old)
            if len(self._departed) > MOST_REMEMBERED:
                del self._departed[next(iter(self._departed))]
        self._changed(key.namespace)


class _Tally:
    def __init__(self) -> None:
        self.stale: set[Key] = set()  # Left to the next recount: most namespaces have no quota.
        self.totals: dict[frozenset[tuple[str, str]], Counter[str]] = {}  # By scopes.
        self._counted: dict[Key, Usage] = {}

    def put(self, key: Key, usage: Usage | None) -> None:
        if old := self._counted.pop(key, None):
            self.totals[scopes := frozenset(old.scopes.items())].subtract(old.amounts)
            if not any(self.totals[scopes].values()):  # Every object counts as one, at least.
                del self.totals[scopes]
        if usage:
            self._counted[key] = usage
            self.totals.setdefault(frozenset(usage.scopes.items()), Counter()).update(usage.amounts)


def _namespace_if_deleting(thing: Object) -> list[str]:
    return [namespace_of(thing)] if is_deleting(thing) else []


def own_informer(client: Client, kind: Kind[Object]) -> Informer[Object]:
    """For a kind that no other loop follows."""
    is_measured = kind in (PODS, SERVICES, PERSISTENT_VOLUME_CLAIMS)
    return Informer(client, kind) if is_measured else _NamesOnly(client, kind)


class _NamesOnly(Informer[Object]):
    """To count Secrets we need not hold their contents."""

    def kept_of(self, thing: Object) -> Object:
        kept = ("namespace", "name", "uid", "resourceVersion")
        return {"metadata": {key: thing["metadata"][key] for key in kept}}
