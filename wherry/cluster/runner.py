"""What the life cycle asks of whatever runs a cluster's components: Docker, or the host itself."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, Protocol

from .home import Home
from .settings import Settings

Report = Callable[[str], object]  # Takes a line of progress, for a person.
LOG_LINES = 25
State = Literal["running", "paused", "partitioned", "stopped"]


class Runner(Protocol):
    @property
    def home(self) -> Home: ...

    @property
    def settings(self) -> Settings: ...

    def start(self, components: Sequence[str]) -> None:
        """Start those of them that are not running. It does not wait for them to answer."""

    def kill(self, component: str) -> None:
        """As a power cut would. It stays dead until it is started."""

    def stop_one(self, component: str) -> None:
        """Gracefully."""

    def pause(self, component: str) -> None:
        """Freeze it, with its connections open. `start` lets it go on."""

    def state(self, component: str) -> State: ...

    def run_beside(self, component: str, module: str, words: Sequence[str]) -> str:
        """The output of a module of ours, run with that component's credentials and network."""

    def stop(self) -> None:
        """Stop everything gracefully, and keep the data."""

    def started_at(self, component: str) -> datetime | None:
        """By the component's own clock. None if it is not running."""

    def log(self, component: str, lines: int | None = LOG_LINES) -> str:
        """Its last lines, or with None all of them."""
