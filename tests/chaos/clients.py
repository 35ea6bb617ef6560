"""Writers, readers and watchers that note all they ask and all they are told. They judge nothing.

Half of the objects are ConfigMaps, and half are of a custom kind. No write is sent twice.
"""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, islice
from math import inf

from wherry.api.errors import ApiError, Expired, NotFound
from wherry.api.extensions import REVISION_HEADER
from wherry.api.kinds import CONFIG_MAPS, Kind
from wherry.api.objects import Key, decode, name_of, version_of
from wherry.client import protocol
from wherry.client.blocking import BlockingClient
from wherry.testing.waiting import eventually

from .history import Oddity, Read, State, Watch, Write

WIDGETS = Kind("chaos.example.com/v1", "Widget", "widgets")
KINDS = (CONFIG_MAPS, WIDGETS)
NAMES, LABEL = "ab", "chaos"
WRITERS, READERS = 3, 2
RESUME_AFTER = (None, 7)  # Events. For each kind, one watcher stays and one keeps coming back.
MOST_TOKENS = 12  # Then the object is deleted, and begins again.
PAUSE_SECONDS, DEADLINE_SECONDS = 0.1, 8
FAULTS_CODES = (429, 503, 504)


class Clients:
    def __init__(self, config, namespace, seed, clock):
        self.records = []
        self._config, self._namespace, self._seed, self._clock = config, namespace, seed, clock
        self._where = {"namespace": namespace, "labels": LABEL}
        self._quiet, self._over = threading.Event(), threading.Event()
        self._ends = {}  # The version of each kind's last change, once that is known.

    @contextmanager
    def at_work(self, patience_seconds):
        """The block must end with a cluster that works, for the last write and the final reads."""
        with ThreadPoolExecutor(WRITERS + READERS + len(RESUME_AFTER) * len(KINDS)) as pool:
            watchers = [pool.submit(self._watch, k, n) for k in KINDS for n in RESUME_AFTER]
            busy = [pool.submit(self._keep, self._write, f"w{n}") for n in range(WRITERS)]
            busy += [pool.submit(self._keep, self._read, f"r{n}") for n in range(READERS)]
            try:
                yield
                self._quiet.set()
                for each in busy:
                    each.result()
                # If this runs out of time, the checker will say what is missing.
                with suppress(AssertionError), self._client() as client:
                    for kind in KINDS:
                        self._finish(client, kind, patience_seconds)
                    eventually(lambda: all(each.done() for each in watchers), patience_seconds)
            finally:
                self._quiet.set()
                self._over.set()
            for each in watchers:
                each.result()

    def _keep(self, act, name):
        chance, tokens = random.Random(f"{self._seed} {name}"), (f"{name}-{n}" for n in count())
        while True:
            with self._client() as client:  # The gateway may give a new one to the other server.
                for token in islice(tokens, 30):
                    with self._excusing():
                        act(client, chance.choice(KINDS), chance, token)
                    if self._quiet.wait(chance.uniform(0, 2 * PAUSE_SECONDS)):
                        return

    def _write(self, client, kind, chance, token):
        key = Key(self._namespace, chance.choice(NAMES))
        old = self._get(client, kind, key)
        if old and len(old.tokens) >= MOST_TOKENS:
            request, token, after = protocol.delete(kind, key, version=old.version), "", old.version
        elif old and kind == WIDGETS and chance.random() < 0.7:  # The server retries this itself.
            step = {"op": "add", "path": "/spec/tokens/-", "value": token}
            request, after = protocol.patch(kind, key, [step], "json"), None
        elif old:
            thing = _body(kind, key, [*old.tokens, token], resourceVersion=str(old.version))
            request, after = protocol.replace(kind, thing), old.version
        else:
            request, after = protocol.create(kind, _body(kind, key, [token])), 0
        self._send(client, request, f"{kind.plural}/{key.name}", token, after)

    def _send(self, client, request, key, token, after):
        began, outcome, result = self._clock(), "unknown", None
        try:
            with client.open(request, DEADLINE_SECONDS) as response:
                reply = decode(response.read())
            if token:
                result = _state(request.writes, reply)
            else:
                result = State(key, int(response.headers[REVISION_HEADER]), ())
            outcome = "done"
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            outcome = "refused"
        finally:
            self.records.append(Write(began, self._clock(), key, token, after, outcome, result))
        return result

    def _read(self, client, kind, chance, _):
        if chance.random() < 0.5:
            self._get(client, kind, Key(self._namespace, chance.choice(NAMES)))
        else:
            self._list(client, kind)

    def _get(self, client, kind, key):
        began = self._clock()
        try:
            found = (_state(kind, client.get(kind, key)),)
        except NotFound:
            found = ()
        self.records.append(Read(began, self._clock(), f"{kind.plural}/{key.name}", found))
        return found[0] if found else None

    def _list(self, client, kind, final=False):
        began, listing = self._clock(), client.list(kind, **self._where)
        found = tuple(_state(kind, each) for each in listing.items)
        self.records.append(Read(began, self._clock(), kind.plural, found, listing.version, final))
        return listing

    def _finish(self, client, kind, patience_seconds):
        """One more change, which every watcher must hear of."""
        names = (f"last-{n}" for n in count())

        def last_write():
            key = Key(self._namespace, next(names))
            request = protocol.create(kind, _body(kind, key, [key.name]))
            return self._send(client, request, f"{kind.plural}/{key.name}", key.name, 0)

        self._ends[kind] = eventually(last_write, patience_seconds).version
        eventually(lambda: self._list(client, kind, final=True), patience_seconds)

    def _watch(self, kind, resume_after):
        """It lists again only when told that its version has expired."""
        with self._client() as client:
            while not self._over.wait(PAUSE_SECONDS):
                with self._excusing():
                    if self._follow(client, kind, self._list(client, kind).version, resume_after):
                        return

    def _follow(self, client, kind, since, resume_after):
        """Returns whether the run is over."""
        events, reached, expired = [], since, False
        while not (expired or self._over.is_set() or reached >= self._ends.get(kind, inf)):
            idle_seconds = 1 if self._quiet.is_set() else 45  # A bookmark comes within 30.
            with self._excusing():
                try:
                    stream = client.watch(kind, reached, idle_seconds, **self._where)
                    for event in islice(stream, resume_after):
                        reached = version_of(event.object)
                        if event.type != "BOOKMARK":
                            state = _state(kind, event.object, event.type == "DELETED")
                            events.append((self._clock(), state))
                        if self._quiet.is_set():
                            break
                except Expired:
                    expired = True
            self._over.wait(PAUSE_SECONDS)
        until = reached if expired else max(reached, self._ends.get(kind, 0))
        self.records.append(Watch(kind.plural, since, until, tuple(events)))
        return not expired

    @contextmanager
    def _excusing(self):
        try:
            yield
        except ApiError as error:
            if error.code not in FAULTS_CODES:
                self.records.append(Oddity(self._clock(), f"{error.code}: {error}"))

    def _client(self):
        return BlockingClient(self._config, "chaos", deadline_seconds=DEADLINE_SECONDS)


def _body(kind, key, tokens, **metadata):
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    head["metadata"] = {**key._asdict(), "labels": {LABEL: "yes"}, **metadata}
    if kind == WIDGETS:
        return head | {"spec": {"tokens": tokens}}
    return head | {"data": {"tokens": " ".join(tokens)}}


def _state(kind, thing, deleted=False):
    tokens = thing["spec"]["tokens"] if kind == WIDGETS else thing["data"]["tokens"].split()
    key = f"{kind.plural}/{name_of(thing)}"
    return State(key, version_of(thing), () if deleted else tuple(tokens))
