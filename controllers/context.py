"""What the controller manager hands to each of its loops."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import IPv4Network
from pathlib import Path
from typing import Protocol

from wherry.api import times
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder
from wherry.failure import Failure

from .informers import SharedInformers
from .usage import Usage


@dataclass(frozen=True)
class Settings:
    credentials: Path
    pod_range: IPv4Network
    node_grace_seconds: float  # How long a node may be silent before it is NotReady.

    def credential(self, name: str) -> str:
        try:
            return (self.credentials / name).read_text()
        except (OSError, UnicodeError) as error:
            raise Failure(f"cannot read {name} in the --credentials folder: {error}") from error


@dataclass(frozen=True)
class Context:
    """Made anew for each term of leadership, so that no loop acts on an earlier term's cache."""

    client: Client
    informers: SharedInformers
    events: Callable[[str], Recorder]  # By the name of the loop, as Events show it.
    settings: Settings
    now: Callable[[], datetime] = times.now
    usage: Usage = field(default_factory=Usage)


class Loop(Protocol):
    def run(self) -> Coroutine[None, None, None]: ...


# Each loop's module offers one, named `setup`. It asks for informers, and does no I/O.
Setup = Callable[[Context], Loop]
