"""Which nodes have fallen silent, and what their Nodes should then say.

Silence is measured on our own monotonic clock, from when we last saw a heartbeat change, so no
node's clock matters and a laptop may sleep. When no node at all is heard, the fault is more
likely ours; once that ends, every node gets a whole grace period to report.
"""

from datetime import datetime

from wherry.api.objects import Json, condition, conditions_of, with_condition
from wherry.api.types import Node
from wherry.rules.fencing import is_known_dead

REPORTED = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")


class Heartbeats:
    """All times are monotonic seconds."""

    def __init__(self, grace_seconds: float, now: float) -> None:
        self.grace_seconds = grace_seconds
        self._heard: dict[str, float] = {}
        self._last_heard = self._excused = now

    def hear(self, node: str, now: float) -> None:
        if now >= self.outage_at:
            self.excuse_all(now)
        self._heard[node] = self._last_heard = now

    def forget(self, node: str) -> None:
        self._heard.pop(node, None)

    def excuse_all(self, now: float) -> None:
        """We could not have heard anyone until now."""
        self._excused = now

    def silent_at(self, node: str) -> float:
        """When the node's grace runs out, unless it is heard again."""
        return max(self._heard.get(node, self._excused), self._excused) + self.grace_seconds

    @property
    def outage_at(self) -> float:
        """When all nodes count as silent, unless one is heard again.

        Half the grace, because nodes beat at different moments: when the first one's grace runs
        out, the others' has not yet, and it must not be taken for the only one that is lost.
        """
        return self._last_heard + self.grace_seconds / 2


def is_status_beat(old: Node, new: Node) -> bool:
    """A status that its kubelet posted counts like a renewed Lease. What we wrote does not."""
    before, after = condition(old, "Ready"), condition(new, "Ready")
    return before != after and after.get("status") != "Unknown" and not is_known_dead(new)


def unknown_conditions(node: Node, now: datetime) -> list[Json]:
    """All conditions of a silent node. Those that others report are kept."""
    conditions = [dict(each) for each in conditions_of(node)]
    for type_ in REPORTED:
        old = condition(node, type_)
        if old.get("status") == "Unknown":
            continue
        if old:
            why = {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
        else:
            why = {
                "reason": "NodeStatusNeverUpdated",
                "message": "Kubelet never posted node status.",
                "lastHeartbeatTime": node["metadata"]["creationTimestamp"],
            }
        new = {**old, "type": type_, "status": "Unknown", **why}
        conditions = with_condition(conditions, new, now)
    return conditions
