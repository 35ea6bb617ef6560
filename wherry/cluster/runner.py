"""What the life cycle asks of whatever runs a cluster's components: Docker, or the host itself."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol

from .home import Home
from .settings import Settings

Report = Callable[[str], object]  # Takes a line of progress, for a person.
LOG_LINES = 25


class Runner(Protocol):
    @property
    def home(self) -> Home: ...

    @property
    def settings(self) -> Settings: ...

    def start(self, components: Sequence[str]) -> None:
        """Start those of them that are not running. It does not wait for them to answer."""

    def kill(self, component: str) -> None:
        """As a power cut would. It stays dead until it is started."""

    def stop(self) -> None:
        """Stop everything gracefully, and keep the data."""

    def started_at(self, component: str) -> datetime | None:
        """By the component's own clock. None if it is not running."""

    def log(self, component: str) -> str:
        """Its last LOG_LINES lines."""
