"""What must hold after every write, and what must hold in the end. None of it asks a controller."""

from collections import Counter

from wherry.api import kinds
from wherry.api.objects import (
    annotations_of,
    condition,
    controller_of,
    dig,
    holds,
    is_deleting,
    labels_of,
    name_of,
    uid_of,
)
from wherry.api.times import parse_time
from wherry.rules.jobs import ending
from wherry.rules.pods import is_alive, is_finished, is_ready, node_name, phase
from wherry.rules.resources import allocatable, footprint

from . import clock
from .faults import MOST_LAG_SECONDS
from .story import GUARDED_MINIMUM, HOGS_THAT_FIT, key

TRACKING = "batch.kubernetes.io/job-tracking"
INDEX = "batch.kubernetes.io/job-completion-index"


class Rules:
    def __init__(self, store, kubelets, faults):
        self._faults = faults
        self._store, self._kubelets = store, kubelets
        self._ends = {}  # By a Job's name, then by UID: how each pod ended while it was tracked.
        self._largest = Counter()  # By UID: the most pods that an owner has ever asked for.
        self._ticks = set()
        store.listeners.append(self._changed)

    def _changed(self, old, new):
        thing = new or old
        check = {"Pod": self._pod, "ReplicaSet": self._replica_set, "Job": self._job}
        size = dig(thing, "spec.replicas", dig(thing, "spec.parallelism", 0))
        self._largest[uid_of(thing)] = max(self._largest[uid_of(thing)], size)
        if thing["kind"] in check:
            for fault in check[thing["kind"]](old, new):
                self._faults.append(f"at {clock.seconds():.2f} s, {name_of(thing)}: {fault}")

    def _pod(self, old, new):
        self._note_end(old, new)
        if old is None:
            yield from self._newborn(new)
        elif new and node_name(new) and not node_name(old):
            yield from self._room(node_name(new))
        elif new and phase(new) == "Running" != phase(old):
            running = list(map(name_of, self._kubelets.running.values()))
            if running.count(name_of(new)) > 1:
                yield "one identity runs twice"
        if (
            old
            and labels_of(old)["app"] == "guarded"
            and _serves(old)
            and not (new and _serves(new))
        ):
            left = sum(map(_serves, self._pods("guarded")))
            if left < GUARDED_MINIMUM:
                yield f"the budget is broken: {left} pods are left"

    def _newborn(self, pod):
        owner = controller_of(pod)
        family = [each for each in self._store.all(kinds.PODS) if controller_of(each) == owner]
        alive = list(filter(is_alive, family))
        if owner["kind"] == "DaemonSet":
            yield from self._daemons(family)
        elif len(alive) > self._largest[owner["uid"]]:
            yield f"too many pods: {len(alive)}"
        if (index := annotations_of(pod).get(INDEX)) and sum(
            annotations_of(p)[INDEX] == index for p in alive
        ) > 1:
            yield "one identity runs twice"

    def _daemons(self, pods):
        surge = dig(
            self._get(kinds.DAEMON_SETS, "agent"), "spec.updateStrategy.rollingUpdate.maxSurge"
        )
        on = {}
        for pod in pods:  # Oldest first.
            if is_alive(pod) or not (surge or is_finished(pod)):
                on.setdefault(_tied_to(pod), []).append(pod)
        crowded = [here for here in on.values() if len(here) > 1]
        if surge:  # An old pod that is not known to be ready may be joined at any time.
            crowded = [h for h in crowded if _was_ready_before(h[0], h[-1]) and not is_ready(h[-1])]
        if len(crowded) > surge:
            yield f"the surge is exceeded on {len(crowded)} nodes"

    def _room(self, name):
        here = [
            p for p in self._store.all(kinds.PODS) if node_name(p) == name and not is_finished(p)
        ]
        room = allocatable(next(n for n in self._store.all(kinds.NODES) if name_of(n) == name))
        for resource, used in sum((footprint(pod["spec"]) for pod in here), Counter()).items():
            if used > room[resource]:
                yield f"node {name} is over-filled with {resource}"

    def _replica_set(self, old, new):
        web = self._get(kinds.DEPLOYMENTS, "web")
        sets = [
            rs for rs in self._store.all(kinds.REPLICA_SETS) if labels_of(rs).get("app") == "web"
        ]
        most = web["spec"]["replicas"] + dig(web, "spec.strategy.rollingUpdate.maxSurge")
        if (total := sum(rs["spec"]["replicas"] for rs in sets)) > most:
            yield f"the surge is exceeded: {total} replicas"

    def _job(self, old, new):
        if old is None and controller_of(new):
            if name_of(new) in self._ticks:
                yield "one scheduled time ran twice"
            self._ticks.add(name_of(new))
            if (
                sum(bool(controller_of(j)) and not ending(j) for j in self._store.all(kinds.JOBS))
                > 1
            ):
                yield "two runs overlap"
        if new and ending(new) and not ending(old):
            ends = Counter(self._ends.get(name_of(new), {}).values())
            counted = [dig(new, f"status.{field}", 0) for field in ("succeeded", "failed")]
            if not self._adds_up(new, counted, ends):
                yield f"the Job is miscounted: it says {counted}, but its pods ended {dict(ends)}"
            if holds(new, "Complete") and counted[0] != new["spec"]["completions"]:
                yield f"the Job is miscounted: it is complete with {counted[0]} successes"

    def _adds_up(self, job, counted, ends):
        """A failing Job counts the pods that still run as failed, whatever becomes of them."""
        if holds(job, "Complete"):
            return counted == [ends["Succeeded"], ends["Failed"]]
        sure = ends["Succeeded"] + ends["Failed"]
        return counted[0] <= ends["Succeeded"] and sure <= sum(counted) <= ends.total()

    def _note_end(self, old, new):
        if old and _is_tracked(old) and not (new and _is_tracked(new)) and controller_of(old):
            has_failed = phase(old) == "Failed" or (is_deleting(old) and not is_finished(old))
            end = "Failed" if has_failed else phase(old)
            self._ends.setdefault(controller_of(old)["name"], {})[uid_of(old)] = end

    def unsettled(self):
        """What still differs from what was asked for."""
        agents = [
            name_of(n) for n in self._store.all(kinds.NODES) if labels_of(n)["agents"] == "yes"
        ]
        for kind, name, field, size in (
            (kinds.DEPLOYMENTS, "web", "availableReplicas", None),
            (kinds.DEPLOYMENTS, "guarded", "availableReplicas", None),
            (kinds.REPLICATION_CONTROLLERS, "old", "availableReplicas", None),
            (kinds.STATEFUL_SETS, "db", "availableReplicas", None),
            (kinds.DAEMON_SETS, "agent", "numberAvailable", len(agents)),
            (kinds.REPLICA_SETS, "hog", "availableReplicas", HOGS_THAT_FIT),
        ):
            owner = self._get(kind, name)
            size = owner["spec"]["replicas"] if size is None else size
            pods, version = self._pods(name), labels_of(owner["spec"]["template"])["version"]
            if [labels_of(pod)["version"] for pod in pods if _serves(pod)] != [version] * size:
                yield f"{name} lacks its {size} ready pods of version {version}"
            if sum(not is_finished(pod) for pod in pods) != owner["spec"].get("replicas", size):
                yield f"{name} has pods to spare"
            if dig(owner, f"status.{field}", 0) != size or holds(owner, "ReplicaFailure"):
                yield f"{name} has the status {owner['status']}"
        if sorted(map(node_name, self._pods("agent"))) != agents:
            yield "the agents are on the wrong nodes"
        yield from self._leftovers()

    def _leftovers(self):
        yield from (
            f"Job {name_of(j)} is not over" for j in self._store.all(kinds.JOBS) if not ending(j)
        )
        for pod in self._store.all(kinds.PODS):
            if _is_tracked(pod) or is_deleting(pod) or labels_of(pod)["app"].startswith("doomed"):
                yield f"pod {name_of(pod)} lingers"
        if self._get(kinds.DEPLOYMENTS, "doomed") or not self._ticks:
            yield "a Deployment outlives its deletion, or the CronJob never ran"
        db = self._get(kinds.STATEFUL_SETS, "db")
        claims = set(map(name_of, self._store.all(kinds.PERSISTENT_VOLUME_CLAIMS)))
        needed = {f"data-db-{ordinal}" for ordinal in range(db["spec"]["replicas"])}
        if (
            not needed <= claims
            or db["status"]["currentRevision"] != db["status"]["updateRevision"]
        ):
            yield f"db has the claims {sorted(claims)} and the status {db['status']}"

    def _pods(self, app):
        return [pod for pod in self._store.all(kinds.PODS) if labels_of(pod)["app"] == app]

    def _get(self, kind, name):
        return self._store.find(kind, key(name))


def _serves(pod):
    return is_alive(pod) and is_ready(pod)


def _is_tracked(pod):
    return TRACKING in pod["metadata"].get("finalizers", ())


def _tied_to(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def _was_ready_before(pod, other):
    """For so long that no cache could have missed it."""
    if not is_ready(pod):
        return False
    since = parse_time(condition(pod, "Ready")["lastTransitionTime"])
    born = parse_time(other["metadata"]["creationTimestamp"])
    return (born - since).total_seconds() > 3 * MOST_LAG_SECONDS
