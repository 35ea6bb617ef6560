"""What happened in one run, as its clients saw it, and the file that keeps it: a line a record.

Clients work on a few objects, each of which holds a list of tokens. Every write has a token of
its own, and adds it to the end. So a value tells which writes made it, and in what order.
Times are seconds on one monotonic clock, except those of a `Life`, which have their own.
"""

import msgspec


class Record(msgspec.Struct, tag=True, frozen=True):
    pass


class State(msgspec.Struct, frozen=True):
    """An object as of one change. No tokens: that change deleted it."""

    key: str  # `KIND/NAME`.
    version: int
    tokens: tuple[str, ...]


class Write(Record):
    began: float
    ended: float
    key: str
    token: str  # Empty for a delete.
    after: int | None  # The version that it must replace. 0: none may exist. None: any.
    outcome: str  # `done`, `refused`, or `unknown`: then it may happen at any later time, or never.
    result: State | None = None  # If it is done.


class Read(Record):
    began: float
    ended: float
    scope: str  # A key for a get, and a kind for a list.
    found: tuple[State, ...]
    version: int = 0  # Of a list.
    final: bool = False  # Made after all faults and writes.


class Watch(Record):
    """From one list to the next, however often it was resumed."""

    kind: str
    since: int
    until: int  # It must have brought everything up to here.
    events: tuple[tuple[float, State], ...]


class Life(Record):
    """Of one container of a StatefulSet's pod, by its own first and last sign."""

    pod: str
    node: str
    began: float
    ended: float


class Fault(Record):
    began: float
    ended: float
    how: str
    component: str


class Oddity(Record):
    """An answer that no fault excuses, such as 403."""

    at: float
    what: str


class Recovery(Record):
    seconds: float
    lacks: tuple[str, ...]  # What was still wrong when we gave up.


def save(records, path):
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))


def load(path):
    kinds = Write | Read | Watch | Life | Fault | Oddity | Recovery
    return msgspec.json.Decoder(kinds).decode_lines(path.read_bytes())


def only(kind, records):
    return [each for each in records if isinstance(each, kind)]
