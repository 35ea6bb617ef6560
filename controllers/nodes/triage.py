"""Which unhealthy nodes to give up on, judged over the whole cluster.

Giving up has two steps: the node's pods stop being Ready, so that Services drop them, and it gets
a NoExecute taint, which starts their tolerations running. The more nodes look lost, the likelier
that the fault is in our view of them, so the slower we go; if all do, we stop and undo the taints.
A fenced node is known to be dead: it waits for nothing, and is no evidence about the others.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.objects import labels_of, name_of
from wherry.api.times import format_time
from wherry.api.types import Node, Taint
from wherry.rules.fencing import is_fenced, is_known_dead
from wherry.rules.nodes import readiness
from wherry.rules.taints import NOT_READY, UNREACHABLE, taints_of

from .heartbeats import Heartbeats

Zone = tuple[str | None, str | None]

TAINT_KEYS = {"False": NOT_READY, "Unknown": UNREACHABLE}
UNCOUNTED_LABEL = "node.kubernetes.io/exclude-disruption"

# Kubernetes' defaults. The pauses are between one node's taint and the next in the same zone.
PAUSE_SECONDS, LONG_PAUSE_SECONDS = 10, 100
MANY_NODES, MANY_SHARE, LARGE_ZONE = 3, 0.55, 50


@dataclass
class Triage:
    lost: set[str] = field(default_factory=set)  # The nodes whose pods are not Ready.
    retaint: dict[str, str | None] = field(default_factory=dict)  # The NoExecute key each needs.
    paced: set[str] = field(default_factory=set)  # Those of them that use up their zone's turn.
    wake_at: float | None = None

    def wake(self, moment: float) -> None:
        self.wake_at = moment if self.wake_at is None else min(self.wake_at, moment)


def plan(
    nodes: Collection[Node], beats: Heartbeats, last_taints: Mapping[Zone, float], now: float
) -> Triage:
    todo = Triage()
    zones: defaultdict[Zone, list[Node]] = defaultdict(list)
    for node in nodes:
        if not is_fenced(node) and UNCOUNTED_LABEL not in labels_of(node):
            zones[zone_of(node)].append(node)
    any_ready = any(readiness(node) == "True" for zone in zones.values() for node in zone)
    outage = now >= beats.outage_at or (bool(zones) and not any_ready)
    untainted: defaultdict[Zone, list[str]] = defaultdict(list)
    keys = {}
    for node in nodes:
        name, has = name_of(node), taint_key(node)
        needs = keys[name] = TAINT_KEYS.get(readiness(node))
        if needs is None or (outage and not is_known_dead(node)):
            needs = None
        elif needs == UNREACHABLE and now < beats.silent_at(name):
            todo.wake(beats.silent_at(name))  # It has a fresh grace period, and may yet report.
            needs = has
        else:
            todo.lost.add(name)
            if not has and not is_known_dead(node):
                untainted[zone_of(node)].append(name)
                needs = None
        if needs != has:
            todo.retaint[name] = needs
        if keys[name] and not outage:
            todo.wake(beats.outage_at)
    for zone, names in untainted.items():
        if (pause := pause_seconds(zones[zone])) is None:
            continue
        if zone in last_taints and now < last_taints[zone] + pause:
            todo.wake(last_taints[zone] + pause)
        else:
            first = min(names, key=beats.silent_at)
            todo.retaint[first] = keys[first]
            todo.paced.add(first)
    return todo


def pause_seconds(zone: Sequence[Node]) -> float | None:
    """None stops the zone's evictions. One that is wholly down, while others are up, is real."""
    unhealthy = sum(readiness(node) != "True" for node in zone)
    if unhealthy == len(zone) or unhealthy < max(MANY_NODES, MANY_SHARE * len(zone)):
        return PAUSE_SECONDS
    return LONG_PAUSE_SECONDS if len(zone) > LARGE_ZONE else None


def with_taint_key(node: Node, key: str | None, now: datetime) -> list[Taint]:
    """The node's taints, with that one of ours. A swap keeps the time, so countdowns run on."""
    taints = [taint for taint in taints_of(node) if not _is_ours(taint)]
    if key:
        times = (taint.get("timeAdded") for taint in taints_of(node) if _is_ours(taint))
        added = next(times, None) or format_time(now)
        taints.append({"key": key, "effect": "NoExecute", "timeAdded": added})
    return taints


def taint_key(node: Node) -> str | None:
    return next((taint["key"] for taint in taints_of(node) if _is_ours(taint)), None)


def zone_of(node: Node) -> Zone:
    labels = labels_of(node)
    return labels.get("topology.kubernetes.io/region"), labels.get("topology.kubernetes.io/zone")


def _is_ours(taint: Taint) -> bool:
    return taint["effect"] == "NoExecute" and taint["key"] in TAINT_KEYS.values()
