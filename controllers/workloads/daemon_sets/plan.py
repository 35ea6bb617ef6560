"""What a DaemonSet should do next, and what its status should say.

Each node is first put in order by itself. What is left of the update's allowance then goes to the
nodes whose pod is out of date. Without a surge a node never has two pods, not even a dying one:
daemons hold host ports and files.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.objects import Json, dig, is_deleting, labels_of, name_of
from wherry.api.types import DaemonSet, Node, Pod
from wherry.rules.pods import is_alive, is_finished, node_name
from wherry.rules.revisions import REVISION_LABEL
from wherry.rules.rollouts import Limits, amount

from ...pod_control import BURST, Trouble, backing_off, with_trouble
from ..availability import Availability, earliest, is_serving
from .placement import Welcome, daemon_spec, destination, welcome


@dataclass(frozen=True)
class Post:
    """One node, and the set's pods there. Those that are bound come first, then the oldest."""

    node: str
    welcome: Welcome
    pods: Sequence[Pod]
    exists: bool = True


@dataclass(frozen=True)
class Daemons:
    """A DaemonSet as it stands."""

    ds: DaemonSet
    posts: Sequence[Post]
    revision_hash: str
    available: Availability

    @classmethod
    def of(
        cls,
        ds: DaemonSet,
        nodes: Iterable[Node],
        pods: Iterable[Pod],
        revision_hash: str,
        now: datetime,
    ) -> "Daemons":
        on: dict[str, list[Pod]] = defaultdict(list)
        for pod in sorted(pods, key=_seniority):
            if not (is_deleting(pod) and is_finished(pod)):
                on[destination(pod)].append(pod)
        spec = daemon_spec(ds)
        posts = [Post(name_of(n), welcome(spec, n), on.pop(name_of(n), ())) for n in nodes]
        posts += [Post(name, Welcome.BARRED, left, exists=False) for name, left in on.items()]
        posts.sort(key=lambda post: post.node)
        return cls(
            ds, posts, revision_hash, Availability(ds["spec"].get("minReadySeconds", 0), now)
        )

    def is_updated(self, pod: Pod) -> bool:
        return labels_of(pod).get(REVISION_LABEL) == self.revision_hash

    def limits(self) -> Limits:
        """Percentages are of the nodes that should have a pod, and round up."""
        if dig(self.ds, "spec.updateStrategy.type") == "OnDelete":
            return Limits(0, 0)
        given = dig(self.ds, "spec.updateStrategy.rollingUpdate", {})
        wanted = sum(post.welcome is Welcome.WANTED for post in self.posts)
        surge = amount(given.get("maxSurge", 0), wanted, round_up=True)
        unavailable = amount(given.get("maxUnavailable", 1), wanted, round_up=True)
        return Limits(surge, 0 if surge else max(unavailable, 1))


@dataclass
class Plan:
    create_on: list[str] = field(default_factory=list)
    delete: list[Pod] = field(default_factory=list)
    trouble: Trouble | None = None
    wake_at: datetime | None = None


@dataclass(frozen=True)
class _Pair:
    """The pods that a node keeps."""

    post: Post
    old: Pod | None
    new: Pod | None


def plan(daemons: Daemons, waits: Mapping[str, datetime]) -> Plan:
    """`waits` is by node: until when a failed pod must stay there."""
    if is_deleting(daemons.ds):
        return Plan()
    pods = (pod for post in daemons.posts for pod in post.pods)
    todo, limits, pairs = Plan(wake_at=daemons.available.changes_at(pods)), daemons.limits(), []
    for post in daemons.posts:
        if post.welcome is Welcome.BARRED:
            # The bound pods of a Node that is gone are for the collector of pods.
            ours = [pod for pod in post.pods if post.exists or not node_name(pod)]
            todo.delete += [pod for pod in ours if not is_deleting(pod)]
        else:
            pairs.append(_tidy(daemons, post, bool(limits.surge), waits.get(post.node), todo))
    if limits.surge:
        _add_before_removing(pairs, limits.surge, daemons.available, todo)
    elif limits.unavailable:
        _remove_before_adding(pairs, limits.unavailable, daemons.available, todo)
    del todo.create_on[BURST:], todo.delete[BURST:]
    return todo


def _tidy(daemons: Daemons, post: Post, surges: bool, wait: datetime | None, todo: Plan) -> _Pair:
    alive, ended = list(filter(is_alive, post.pods)), list(filter(is_finished, post.pods))
    if ended and wait:
        todo.trouble, todo.wake_at = backing_off(ended[0]), earliest(todo.wake_at, wait)
    else:
        todo.delete += ended
    if post.welcome is Welcome.WANTED and not (alive or ended) and (surges or not post.pods):
        todo.create_on.append(post.node)
    kept = alive if surges else alive[:1]
    old = next((pod for pod in kept if not daemons.is_updated(pod)), None)
    new = next(filter(daemons.is_updated, kept), None)
    todo.delete += [pod for pod in alive if pod is not old and pod is not new]
    return _Pair(post, old, new)


def _remove_before_adding(
    pairs: Sequence[_Pair], most: int, available: Availability, todo: Plan
) -> None:
    """An old pod that is of no use goes at once, or a bad version could never be mended."""
    todo.delete += [pair.old for pair in pairs if pair.old and not available(pair.old)]
    staffed = [pair for pair in pairs if pair.post.welcome is Welcome.WANTED]
    spare = most - sum(not available(pair.old or pair.new) for pair in staffed)
    todo.delete += [pair.old for pair in pairs if pair.old and available(pair.old)][: max(spare, 0)]


def _add_before_removing(
    pairs: Sequence[_Pair], most: int, available: Availability, todo: Plan
) -> None:
    waiting, spare = [], most
    for pair in pairs:
        if pair.old is None:
            continue
        if pair.post.welcome is not Welcome.WANTED or available(pair.new):
            todo.delete.append(pair.old)
        elif pair.new and not is_serving(pair.old):
            todo.delete.append(pair.old)
            spare -= 1
        elif pair.new or any(map(is_finished, pair.post.pods)):
            spare -= 1
        elif available(pair.old):
            waiting.append(pair.post.node)
        else:
            todo.create_on.append(pair.post.node)
    todo.create_on += waiting[: max(spare, 0)]


def status(daemons: Daemons, trouble: Trouble | None) -> Json:
    ds = daemons.ds
    wanted = [post for post in daemons.posts if post.welcome is Welcome.WANTED]
    unwanted = [post for post in daemons.posts if post.welcome is not Welcome.WANTED]
    pods = [next(filter(is_alive, post.pods), post.pods[0]) for post in wanted if post.pods]
    available = sum(map(daemons.available, pods))
    return {
        "observedGeneration": ds["metadata"].get("generation", 0),
        "desiredNumberScheduled": len(wanted),
        "currentNumberScheduled": len(pods),
        "numberMisscheduled": sum(post.exists and bool(post.pods) for post in unwanted),
        "updatedNumberScheduled": sum(map(daemons.is_updated, pods)),
        "numberReady": sum(map(is_serving, pods)),
        "numberAvailable": available,
        "numberUnavailable": len(wanted) - available,
        "collisionCount": dig(ds, "status.collisionCount"),
        "conditions": with_trouble(ds, trouble, daemons.available.now),
    }


def _seniority(pod: Pod) -> tuple[bool, str, str]:
    return not node_name(pod), pod["metadata"].get("creationTimestamp", ""), name_of(pod)
