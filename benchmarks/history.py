"""What the history of writes adds to one write, in microseconds of the API server's CPU.

    python benchmarks/history.py

That is the stamp, which is made, stored and read back, and the keeping and forgetting of the event.
Watches need the latter too, so this is an upper bound for traces.
"""

import json
import time
from itertools import count
from timeit import repeat

from wherry.api.objects import Key
from wherry.apiserver.store.entries import Entry, Event
from wherry.apiserver.store.envelope import FORMAT, Envelopes, Stamp
from wherry.apiserver.store.shelf import Shelf

WRITES, POD = 50_000, b" " * 3000

envelopes, shelf, revisions = Envelopes({"key": bytes(32)}), Shelf(None, 300), count(1)


def write() -> None:
    key, revision = Key("default", "web"), next(revisions)
    stamp = Stamp(FORMAT, "system:node:node-1", "kubelet", round(time.time(), 6), loop="pods")
    stamp, data = envelopes.open("place", envelopes.seal("place", stamp, POD))
    new = Entry(key, revision, data, {}, {"metadata.namespace": key.namespace}, stamp)
    shelf.apply(Event(key, revision, stamp, shelf.entries.get(key), new))


if __name__ == "__main__":
    seconds = sorted(repeat(write, timer=time.process_time, number=WRITES, repeat=3))[1]
    print(json.dumps({"microseconds a write": round(1e6 * seconds / WRITES, 1)}))
