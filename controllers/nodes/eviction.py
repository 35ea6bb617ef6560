"""Deletes the pods that a node's NoExecute taints no longer allow on it.

The delete is graceful, so on an unreachable node the pod stays Terminating: it may still run, and
no twin may take its identity. Only on a node that is out of service is it forced, and then the
store checks in the same transaction that the Node is still as we saw it.

Unlike Kubernetes we count a toleration from the taint's `timeAdded`, so a restart of ours does not
start it again. After one, a node gets at most one grace period more to shed the taint.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, is_deleting, key_of, name_of, uid_of
from wherry.api.types import Node, Pod
from wherry.client.controller import Controller
from wherry.rules.fencing import is_let_go, runs_nothing
from wherry.rules.pods import is_finished, node_name
from wherry.rules.taints import no_execute_taints, tolerated_seconds, tolerated_until

from ..context import Context
from .pod_status import amend, disruption, its_node

WORKERS = 16
TAINTED = disruption("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")


@dataclass(frozen=True)
class Eviction:
    at: datetime
    forced: bool = False


def plan(
    pod: Pod, node: Node, first_seen: Mapping[str, datetime], grace_seconds: float, now: datetime
) -> Eviction | None:
    """`first_seen` is when this process first saw each of the node's NoExecute taints, by key."""
    if is_let_go(pod):
        return None
    if is_deleting(pod):
        return Eviction(now, forced=True) if runs_nothing(node) else None
    deadlines = []
    for taint in no_execute_taints(node):
        if (seconds := tolerated_seconds(pod["spec"], taint)) is not None:
            seen = first_seen[taint["key"]]
            respite = seen + timedelta(seconds=min(seconds, grace_seconds))
            until = tolerated_until(pod, taint, seconds, seen)
            deadlines.append(max(until, respite) if seconds else now)
    return Eviction(min(deadlines), runs_nothing(node)) if deadlines else None


def setup(context: Context) -> Controller[Key]:
    nodes, pods = context.informers.of(NODES), context.informers.of(PODS)
    pods_on, events = pods.index(its_node), context.events("taint-eviction-controller")
    first_seen: dict[str, dict[str, datetime]] = {}  # Only for the nodes that may evict.

    async def reconcile(key: Key) -> datetime | None:
        pod = pods.get(key)
        if not pod or not (node := nodes.get(Key("", node_name(pod)))):
            return None
        seen, now = first_seen.get(name_of(node), {}), context.now()
        if not (todo := plan(pod, node, seen, context.settings.node_grace_seconds, now)):
            return None
        if todo.at > now:
            return todo.at
        if not is_deleting(pod) and not is_finished(pod):
            await amend(context, pod, TAINTED)
        if todo.forced:
            await context.client.delete(
                PODS, key, uid=uid_of(pod), grace_seconds=0, unchanged=(NODES, node)
            )
        elif no_execute_taints(nodes.get(key_of(node)) or {}) == no_execute_taints(node):
            await context.client.delete(PODS, key, uid=uid_of(pod))
        else:
            return now  # The taints changed during our last write: decide again.
        if not is_deleting(pod):
            events.normal(pod, "TaintManagerEviction", f"Marking for deletion Pod {key}")
        return None

    def node_changed(old: Node | None, new: Node | None) -> None:
        name = name_of(new or old or {})
        before = first_seen.pop(name, {})
        if new and (no_execute_taints(new) or runs_nothing(new)):
            keys = [taint["key"] for taint in no_execute_taints(new)]
            first_seen[name] = {key: before.get(key) or context.now() for key in keys}
            for pod in pods_on[name]:
                controller.queue.add(key_of(pod))

    controller = Controller("taint-eviction", reconcile, workers=WORKERS, now=context.now)
    controller.watch(pods, lambda pod: [key_of(pod)] if node_name(pod) in first_seen else [])
    controller.reads(nodes)
    nodes.listen(node_changed)
    return controller
