"""The Trace: a question to the API server about who wrote what, and its answer. Never stored."""

from typing import Any, Literal

import msgspec

from .kinds import Kind
from .objects import Object

TRACES = Kind[Object]("history.wherry.dev/v1", "Trace", "traces", namespaced=False)
MOST_WAIT_SECONDS = 10


class _Wire(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", kw_only=True):
    pass


class Subject(_Wire, frozen=True):
    resource: str  # Such as `pods` or `deployments.apps`.
    name: str
    namespace: str = ""


class Question(_Wire, frozen=True):
    subjects: list[Subject]
    after: int = 0  # Only what was written after this revision.
    family: list[str] | None = None  # To go on from an answer: its `family`, with its `revision`.
    wait_seconds: int = 0  # If nothing has been written since, wait this long for a write.


class Writer(_Wire, frozen=True):
    user: str = ""  # Authenticated. The other two are the client's own word.
    manager: str = ""
    loop: str = ""


class Change(_Wire, frozen=True):
    """One field. A value of None is an absent one."""

    path: str  # Items of lists go by their names: `spec.containers[web].image`.
    old: Any = None
    new: Any = None
    hidden: bool = False  # A Secret's: then `old` and `new` say only whether there was a value.


class Step(_Wire, frozen=True):
    """One write. `found` is the last write to an object from before the history begins, and
    `noted` is an Event about the object."""

    verb: Literal["created", "updated", "deleted", "found", "noted"]
    revision: int
    time: float
    writer: Writer
    kind: str
    name: str
    uid: str
    namespace: str = ""
    owner: str = ""  # Its uid. Empty for a subject.
    changes: list[Change] = []
    more_changes: int = 0
    note: str = ""
    warning: bool = False


class Answer(_Wire, frozen=True):
    revision: int
    steps: list[Step] = []
    family: list[str] = []  # The uids of the subjects and all their descendants.
    whole_after: int = 0  # If not 0, steps up to this revision may be missing.
    hidden: list[str] = []  # Resources that the caller may not list, and that were left out.
