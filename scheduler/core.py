"""The scheduler without its I/O: changes go in, and decisions come out.

A pod is in one place at a time: ready for a turn, parked until something changes that could help
it, or placed. A chosen pod is placed at once ("assumed"), so that the next one sees the room
taken, and stays so until the watch shows it bound or gone, or its bind has certainly failed. In the
same way a victim of preemption counts as being deleted from the moment that it is picked.
"""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from wherry.api.objects import Key, dig, is_deleting, key_of, labels_of, name_of, uid_of
from wherry.api.types import (
    Namespace,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    StorageClass,
)
from wherry.client.cache import Cache, T
from wherry.rules.placement import SCHEDULER_NAME
from wherry.rules.pods import is_finished, node_name
from wherry.rules.volumes import holder_of

from .choice import Chosen, NoFit, choose, could_use
from .cluster import ClusterView, Placement
from .preemption import may_preempt, preempt
from .spread import constraints_of
from .views import PodView, selector_for


@dataclass
class _Waiting:
    pod: PodView
    rank: tuple[int, str, int]  # Highest priority first, then oldest first.
    ready: bool = False
    # Once no node would do: the nodes on which room was freed since. None asks for a full search.
    freed: set[str] | None = None


class Core:
    def __init__(self) -> None:
        self.cluster = ClusterView()
        self._waiting: dict[str, _Waiting] = {}  # By UID: every unbound pod, the assumed ones too.
        self._ready: list[tuple[tuple[int, str, int], str]] = []  # A heap, with stale entries.
        self._unfit: set[str] = set()  # The last search found no node.
        self._unfit_by_topology: set[str] = set()
        self._claimants: dict[Key, set[str]] = {}  # By claim: the waiting pods that have it.
        self._doomed: set[str] = set()  # Victims that the watch has yet to show as deleted.
        self._arrivals = itertools.count()
        self._next_start = 0

    def take(self) -> PodView | None:
        """The pod whose turn it is. Unless `decide` places it, it is parked."""
        while self._ready:
            waiting = self._waiting.get(heapq.heappop(self._ready)[1])
            if waiting and waiting.ready:
                waiting.ready = False
                return waiting.pod
        return None

    def decide(self, pod: PodView) -> Chosen | NoFit | None:
        """None if the room that woke the pod is of no use to it, so that the last answer stands."""
        waiting = self._waiting[pod.uid]
        freed, waiting.freed = waiting.freed, set()
        if freed is not None and not self._could_help(pod, freed):
            return None
        self._unfit.add(pod.uid)  # Before the search: should that fail, the pod is still retried.
        self._unfit_by_topology.discard(pod.uid)
        outcome = choose(pod, self.cluster, self._next_start)
        if isinstance(outcome, Chosen):
            self._next_start += outcome.examined
            self._unfit.remove(pod.uid)
            self._nominate(pod, "")
            self._place(pod, outcome.node)
            self.cluster.storage.promise(pod.uid, outcome.matches)
            return outcome
        preemption = preempt(pod, outcome, self.cluster)
        self._nominate(pod, preemption.node)
        for victim in preemption.victims:
            self._doomed.add(victim.uid)
            self._place(replace(victim, deleting=True), preemption.node)
        if outcome.by_topology:
            self._unfit_by_topology.add(pod.uid)
        return replace(outcome, preemption=preemption)

    def eviction_failed(self, uid: str) -> None:
        """The victim stays. Its preemptor rests until `retry`."""
        if uid in self._doomed:
            self._doomed.remove(uid)
            pod, node = self.cluster.placed[uid]
            self.cluster.place(replace(pod, deleting=False), node)

    def pending(self) -> dict[str, int]:
        """How many pods wait for their turn, and how many for a change in the cluster."""
        unplaced = [each for uid, each in self._waiting.items() if uid not in self.cluster.placed]
        active = sum(each.ready for each in unplaced)
        return {"active": active, "unschedulable": len(unplaced) - active}

    def is_waiting(self, uid: str) -> bool:
        return uid in self._waiting

    def is_assumed(self, uid: str) -> bool:
        return uid in self._waiting and uid in self.cluster.placed

    def bind_failed(self, uid: str) -> None:
        """Gives its room to others. The pod itself rests until `retry`."""
        if self.is_assumed(uid):
            self._release(uid)

    def retry(self, uid: str) -> None:
        if uid in self._waiting and not self.is_assumed(uid):
            self._waiting[uid].freed = None
            self._enqueue(uid)

    def retry_all(self) -> None:
        self._retry_each(self._unfit)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        uid = uid_of(new or old or {})
        if new is None or is_finished(new):
            self._forget(uid)
            self._release(uid)
        elif node := node_name(new):
            self._forget(uid)
            if is_deleting(new):
                self._doomed.discard(uid)
            if uid in self._doomed:
                self._place(replace(PodView.of(new), deleting=True), node)
            elif not (placed := self.cluster.placed.get(uid)) or not placed.pod.describes(new):
                self._place(PodView.of(new), node)
        elif is_ours(new) and not is_gated(new):
            self._wait(new)
        else:
            self._forget(uid)
            self._release(uid)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            self.cluster.remove_node(name_of(old or {}))
        if new is None or self.cluster.put_node(new):
            self.retry_all()

    def namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new is None:
            self.cluster.namespaces.pop(name_of(old or {}), None)
        elif self.cluster.namespaces.get(name_of(new)) != labels_of(new):
            self.cluster.namespaces[name_of(new)] = labels_of(new)
            self._retry_each(self._unfit_by_topology)

    def claim_changed(
        self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> None:
        _mirror(self.cluster.storage.claims, old, new)
        self._retry_claimants([key_of(new or old or {})])

    def volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        """A volume that is some claim's concerns that claim alone."""
        _mirror(self.cluster.storage.volumes, old, new)
        if new and holder_of(new) is None:
            self._retry_claimants(self._claimants)
        else:
            self._retry_claimants(filter(None, map(holder_of, filter(None, (old, new)))))

    def class_changed(self, old: StorageClass | None, new: StorageClass | None) -> None:
        _mirror(self.cluster.storage.classes, old, new)
        self._retry_claimants(self._claimants)

    def budget_changed(
        self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None
    ) -> None:
        _mirror(self.cluster.budgets, old, new)

    def _could_help(self, pod: PodView, freed: set[str]) -> bool:
        """What was freed may be enough, or enough together with what preemption would free."""
        nodes = filter(None, map(self.cluster.nodes.get, freed))
        return (
            pod.uid in self.cluster.nominees
            or (may_preempt(pod) and any(node.has_pods_below(pod.priority) for node in nodes))
            or could_use(pod, freed, self.cluster)
        )

    def _nominate(self, pod: PodView, node: str) -> None:
        """With no node, it gives up what was held for the pod."""
        was = self.cluster.nominees.pop(pod.uid, None)
        if was and was.node != node:
            self._offer_room(was.node, but_not_to=pod.uid)
        if not node:
            return
        if not was or was.node != node:  # Lower nominees there may have counted on the same room.
            for uid, other in list(self.cluster.nominees.items()):
                if other.node == node and other.pod.priority < pod.priority:
                    self._nominate(other.pod, "")
                    self.retry(uid)
        self.cluster.nominees[pod.uid] = Placement(pod, node)

    def _wait(self, pod: Pod) -> None:
        uid = uid_of(pod)
        if (waiting := self._waiting.get(uid)) is None:
            view = PodView.of(pod)
            rank = -view.priority, view.created, next(self._arrivals)
            self._waiting[uid] = _Waiting(view, rank)
            for claim in view.claims:
                self._claimants.setdefault(claim, set()).add(uid)
            if node := dig(pod, "status.nominatedNodeName"):  # By an earlier scheduler.
                self.cluster.nominees[uid] = Placement(view, node)
        elif waiting.pod.describes(pod):  # Our own report on it must not earn it another turn.
            return
        else:
            waiting.pod = PodView.of(pod)
        self.retry(uid)

    def _forget(self, uid: str) -> None:
        if (waiting := self._waiting.pop(uid, None)) is None:
            return
        self._unfit.discard(uid)
        self._unfit_by_topology.discard(uid)
        for claim in waiting.pod.claims:
            self._claimants[claim].remove(uid)
            if not self._claimants[claim]:
                del self._claimants[claim]
        self._nominate(waiting.pod, "")
        self._withdraw_promise(uid)

    def _withdraw_promise(self, uid: str) -> None:
        for match in self.cluster.storage.withdraw(uid):
            volume = self.cluster.storage.volumes.get(Key("", match.volume or ""))
            is_free = volume is not None and holder_of(volume) is None
            self._retry_claimants(self._claimants if is_free else [match.claim])

    def _place(self, pod: PodView, node: str) -> None:
        was = self.cluster.placed.get(pod.uid)
        self.cluster.place(pod, node)
        if was is None:
            unfit = self._unfit_by_topology
            self._retry_each(uid for uid in unfit if self._is_drawn_to(self._waiting[uid].pod, pod))
        elif (was.node, was.pod.requests) != (node, pod.requests):
            self._offer_room(was.node)
        elif (was.pod.labels, was.pod.deleting) != (pod.labels, pod.deleting):
            self._retry_each(self._unfit_by_topology)

    def _release(self, uid: str) -> None:
        self._doomed.discard(uid)
        self._withdraw_promise(uid)
        if was := self.cluster.release(uid):
            self._offer_room(was.node)

    def _offer_room(self, node: str, but_not_to: str = "") -> None:
        self._retry_each(self._unfit_by_topology)
        for uid in self._unfit:
            if uid != but_not_to and (freed := self._waiting[uid].freed) is not None:
                freed.add(node)
                self._enqueue(uid)

    def _is_drawn_to(self, pod: PodView, newcomer: PodView) -> bool:
        """A new pod can help only as company that was asked for, or by evening out a spread."""
        return any(
            required and weight > 0 and term.matches(newcomer, self.cluster.namespaces)
            for term, weight, required in pod.stances
        ) or any(
            pod.key.namespace == newcomer.key.namespace
            and selector_for(constraint, pod.labels).matches(newcomer.labels)
            for constraint in constraints_of(pod, "DoNotSchedule")
        )

    def _retry_claimants(self, claims: Iterable[Key]) -> None:
        for claim in claims:
            self._retry_each(self._unfit.intersection(self._claimants.get(claim, ())))

    def _retry_each(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self.retry(uid)

    def _enqueue(self, uid: str) -> None:
        if not (waiting := self._waiting[uid]).ready:
            waiting.ready = True
            heapq.heappush(self._ready, (waiting.rank, uid))


def _mirror(cache: Cache[T], old: T | None, new: T | None) -> None:
    if new:
        cache.put(new)
    elif old:
        cache.remove(old)


def is_ours(pod: Pod) -> bool:
    """Whether it is for this scheduler to find the pod a node, now or once its gates are gone."""
    scheduler = pod["spec"].get("schedulerName") or SCHEDULER_NAME
    return scheduler == SCHEDULER_NAME and not node_name(pod) and not is_deleting(pod)


def is_gated(pod: Pod) -> bool:
    return bool(pod["spec"].get("schedulingGates"))
