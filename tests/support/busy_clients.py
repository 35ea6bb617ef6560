"""Clients that keep writing, reading and watching through a fault, and what they must find."""

import threading
from contextlib import suppress
from itertools import count

from wherry.api.errors import ApiError, Unavailable
from wherry.api.kinds import CONFIG_MAPS
from wherry.api.objects import Key, name_of, version_of
from wherry.client.blocking import BlockingClient
from wherry.testing.waiting import eventually

WRITERS = 2  # The gateway spreads their connections, so each server gets some.


class BusyClients:
    """Use it in a `with` block, whose end checks the history."""

    def __init__(self, config, namespace):
        self.config, self.namespace = config, namespace
        self.acknowledged = [{} for _ in range(WRITERS)]  # Each writer's names, with versions.
        self.refusals, self.faults, self.events = [], [], []
        self._done = threading.Event()
        self._writers = [
            threading.Thread(target=self._write, args=[n], daemon=True) for n in range(WRITERS)
        ]

    def __enter__(self):
        with BlockingClient(self.config) as client:
            since = client.list(CONFIG_MAPS, namespace=self.namespace).version
        threading.Thread(target=self._watch, args=[since], daemon=True).start()
        for writer in self._writers:
            writer.start()
        self.go_on()
        return self

    def __exit__(self, failed, *_):
        self._done.set()
        for writer in self._writers:
            writer.join()
        if not failed:
            self._check()

    def go_on(self):
        """Until every writer has been answered twice more, and the watcher has heard of it."""
        goals = [len(each) + 2 for each in self.acknowledged]
        eventually(lambda: all(len(x) >= n for x, n in zip(self.acknowledged, goals, strict=True)))
        written = {name for each in self.acknowledged for name in list(each)}
        eventually(lambda: written <= {name for _, name, _ in list(self.events)})

    def _check(self):
        with BlockingClient(self.config) as client:
            items = client.list(CONFIG_MAPS, namespace=self.namespace, labels="traffic").items
        stored = {name_of(each): version_of(each) for each in items}
        assert self.faults == []
        assert all(each.items() <= stored.items() for each in self.acknowledged)
        in_order = [("ADDED", name, stored[name]) for name in sorted(stored, key=stored.get)]
        eventually(lambda: len(self.events) >= len(in_order))
        assert self.events == in_order

    def _write(self, writer):
        with BlockingClient(self.config) as client, BlockingClient(self.config) as reader:
            for key in (Key(self.namespace, f"writer-{writer}-{n}") for n in count()):
                metadata = {**key._asdict(), "labels": {"traffic": "yes"}}
                try:
                    made = client.create(CONFIG_MAPS, {"metadata": metadata})
                    self.acknowledged[writer][key.name] = version_of(made)
                    reader.get(CONFIG_MAPS, key)
                except Unavailable as error:
                    self.refusals.append(error)
                except ApiError as error:  # AlreadyExists: a write made twice. NotFound: stale.
                    self.faults.append(error)
                if self._done.wait(0.05):
                    return

    def _watch(self, since):
        """It never lists again, so a gap would show. It ends with its cluster."""
        with BlockingClient(self.config) as client:
            while True:
                with suppress(Unavailable):
                    where = {"namespace": self.namespace, "labels": "traffic"}
                    for event in client.watch(CONFIG_MAPS, since, **where):
                        since = version_of(event.object)
                        if event.type != "BOOKMARK":
                            self.events.append((event.type, name_of(event.object), since))
                if self._done.wait(0.05):
                    return
