"""Mirrors a Node's bad conditions, and a cordon, into NoSchedule taints.

So the scheduler need know nothing of conditions, and a pod can opt out with a toleration. Taints
with other keys or effects are never touched.
"""

from datetime import datetime

from wherry.api.kinds import NODES
from wherry.api.objects import Key, conditions_of
from wherry.api.times import format_time
from wherry.api.types import Node, Taint
from wherry.client.controller import Controller, itself
from wherry.rules.nodes import taints_patch
from wherry.rules.taints import NOT_READY, UNREACHABLE, UNSCHEDULABLE, taints_of

from ..context import Context

TAINT_KEYS = {
    ("Ready", "False"): NOT_READY,
    ("Ready", "Unknown"): UNREACHABLE,
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
OURS = {*TAINT_KEYS.values(), UNSCHEDULABLE}


def plan(node: Node, now: datetime) -> list[Taint]:
    """All the taints that the Node should have."""
    states = {(each.get("type"), each.get("status")) for each in conditions_of(node)}
    missing = {key for state, key in TAINT_KEYS.items() if state in states}
    if node.get("spec", {}).get("unschedulable"):
        missing.add(UNSCHEDULABLE)
    taints = []
    for taint in taints_of(node):
        if taint["effect"] != "NoSchedule" or taint["key"] not in OURS:
            taints.append(taint)
        elif taint["key"] in missing:
            taints.append(taint)
            missing.remove(taint["key"])
    for key in sorted(missing):
        taints.append({"key": key, "effect": "NoSchedule", "timeAdded": format_time(now)})
    return taints


def setup(context: Context) -> Controller[Key]:
    nodes = context.informers.of(NODES)

    async def reconcile(key: Key) -> None:
        if (node := nodes.get(key)) and (taints := plan(node, context.now())) != [*taints_of(node)]:
            await context.client.patch(NODES, key, taints_patch(node, taints))

    controller = Controller("condition-taints", reconcile, now=context.now)
    controller.watch(nodes, itself)
    return controller
