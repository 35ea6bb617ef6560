"""What became of a node's container: it runs, it was stopped on purpose, or it is dead.

Whether it runs comes from an inspection alone. Docker's events only tell how it ended, which the
exit code cannot: `docker stop` may end in 137, and `docker kill -s TERM` in 0. Only a stop brings
a `stop` event, a moment after the death. Times are monotonic seconds.
"""

import signal
from dataclasses import dataclass, replace

from .engine import Container, Happening

UP = ("running", "paused")
EVENT_LAG_SECONDS = 1  # How long we wait for the events that could show a death to be a stop.
RETURN_SECONDS = 30  # For a container that was down before we started, as after a host's reboot.
CLEAN_EXITS = (0, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class History:
    """What we have witnessed of a container's latest run."""

    seen_alive: bool = False
    asked_politely: bool = False  # It got a signal other than SIGKILL, as a stop begins.
    died: bool = False
    stopped: bool = False
    down_since: float | None = None  # When an inspection first found it so.

    def after(self, happening: Happening) -> "History":
        match happening.action:
            case "start":
                return History(seen_alive=True)
            case "kill" if happening.signal != signal.SIGKILL:
                return replace(self, asked_politely=True)
            case "die":
                return replace(self, seen_alive=True, died=True)
            case "stop":
                return replace(self, stopped=True)
        return self

    def on_seeing(self, container: Container | None, now: float) -> "History":
        if container and container.status in UP:
            return replace(self, seen_alive=True, down_since=None)
        return replace(self, down_since=now) if self.down_since is None else self


@dataclass(frozen=True)
class Running:
    """Or paused: its pods may go on at any moment."""


@dataclass(frozen=True)
class Stopped:
    run: str  # When the run began that was stopped.


@dataclass(frozen=True)
class Dead:
    cause: str


@dataclass(frozen=True)
class Undecided:
    until: float


Fate = Running | Stopped | Dead | Undecided


def fate_of(
    container: Container | None, history: History, stopped_run: str, started: float, now: float
) -> Fate:
    """`stopped_run` is an earlier `Stopped.run` of this container; `started` is our own start."""
    if container and container.status in UP:
        return Running()
    if container is None or container.status in ("created", "removing"):
        cause = "was removed"
    elif history.stopped or (stopped_run == container.started_at and not history.died):
        return Stopped(container.started_at)
    else:
        cause = f"died with exit code {container.exit_code}"
        if container.status == "exited":  # Else Docker is restarting it, which no stop leads to.
            until = (now if history.down_since is None else history.down_since) + EVENT_LAG_SECONDS
            if now < until and (history.asked_politely or not history.died):
                return Undecided(until)
            if not history.died and container.exit_code in CLEAN_EXITS:
                return Stopped(container.started_at)  # We missed its end, so the code must do.
    if not history.seen_alive and now < started + RETURN_SECONDS:
        return Undecided(started + RETURN_SECONDS)
    return Dead(cause)
