"""Which API server gets a new connection, and which must give up those that it has.

A server is only ever judged against another. While etcd has no quorum none is ready, and then no
connection is cut: its client would be no better off elsewhere. All times are monotonic seconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

FRESH_SECONDS = 1  # An answer to a probe counts for so long.
DESERT_SECONDS = 1.5
NEVER = float("-inf")


@dataclass(frozen=True)
class Health:
    answered_at: float = NEVER  # If only to say that it is not ready.
    ready_at: float = NEVER
    ready_since: float | None = None  # Without a break.

    def after_answer(self, ready: bool, now: float) -> "Health":
        if not ready:
            return replace(self, answered_at=now, ready_since=None)
        return Health(now, now, self.ready_since if self.is_ready(now) else now)

    def is_ready(self, now: float) -> bool:
        return self.ready_since is not None and now - self.ready_at <= FRESH_SECONDS


def in_order_of_choice(
    servers: Mapping[str, Health], connections: Mapping[str, int], now: float
) -> list[str]:
    """The ready ones, least busy first. Then those that can at least say what is wrong."""

    def rank(name: str) -> tuple[bool, float]:
        health = servers[name]
        return (False, connections[name]) if health.is_ready(now) else (True, -health.answered_at)

    return sorted(servers, key=rank)


def to_desert(servers: Mapping[str, Health]) -> list[str]:
    """Those that were not ready once, in a while throughout which another was."""
    return [
        name
        for name, health in servers.items()
        if any(
            other.ready_at - max(other.ready_since, health.ready_at) >= DESERT_SECONDS
            for other in servers.values()
            if other.ready_since is not None
        )
    ]
