"""The ConfigMaps and Secrets that pods here use.

Each has one watch, by name, for as long as some pod needs it: a node may read no others. What has
been read stays at hand while the API server is away.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object
from wherry.client.asynchronous import Client
from wherry.client.informer import Informer

from .environment import ConfigError, Reference

FIRST_READ_SECONDS = 10
OnChange = Callable[[], None]


@dataclass
class _Watch:
    informer: Informer[Object]
    task: asyncio.Task[None]
    users: set[OnChange] = field(default_factory=set)

    def changed(self, *_: object) -> None:
        if self.informer.synced.is_set():  # The first list is what its users are waiting for.
            for user in self.users:
                user()


class Sources:
    def __init__(self, client: Client, tasks: asyncio.TaskGroup) -> None:
        self._client, self._tasks = client, tasks
        self._watches: dict[tuple[Kind[Object], Key], _Watch] = {}

    async def read(
        self, namespace: str, references: Iterable[Reference], user: OnChange
    ) -> dict[Reference, Object | None]:
        """None for one that does not exist. `user` is called at each change until `release`."""
        watches = {ref: self._join(ref[0], Key(namespace, ref[1]), user) for ref in references}
        found = {}
        for (kind, name), watch in watches.items():
            try:
                await asyncio.wait_for(watch.informer.synced.wait(), FIRST_READ_SECONDS)
            except TimeoutError:
                raise ConfigError(f'timed out reading {kind.name.lower()} "{name}"') from None
            found[kind, name] = watch.informer.get(Key(namespace, name))
        return found

    def release(self, user: OnChange) -> None:
        for key, watch in list(self._watches.items()):
            watch.users.discard(user)
            if not watch.users:
                self._watches.pop(key).task.cancel()

    def _join(self, kind: Kind[Object], key: Key, user: OnChange) -> _Watch:
        if not (watch := self._watches.get((kind, key))):
            name = key.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
            informer = Informer(
                self._client, kind, namespace=key.namespace, fields=f"metadata.name={name}"
            )
            task = self._tasks.create_task(informer.run(), name=f"source/{kind.resource}/{key}")
            watch = self._watches[kind, key] = _Watch(informer, task)
            informer.listen(watch.changed)
        watch.users.add(user)
        return watch
