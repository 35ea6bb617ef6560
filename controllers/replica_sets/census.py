"""Each owner's pods, kept sorted into groups of pods that count alike.

Two thousand replicas make a handful of groups, so a change to one costs no look at the others.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from wherry.api.objects import Object, controller_of, is_deleting, labels_of, namespace_of, uid_of
from wherry.api.selectors import Selector
from wherry.api.types import Pod
from wherry.rules.pods import is_alive, is_ready, phase

_Home = tuple[str, str | None]  # A namespace and a controller's UID, or None for orphans.


class State(Enum):
    UNREADY = auto()
    READY = auto()
    FAILED = auto()


ALIVE = (State.UNREADY, State.READY)
_Likeness = tuple[State, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class Group:
    home: _Home
    state: State
    labels: Mapping[str, str]
    pods: dict[str, Pod] = field(default_factory=dict)  # By UID.

    @property
    def likeness(self) -> _Likeness:
        return self.state, frozenset(self.labels.items())


class Census:
    def __init__(self) -> None:
        self._groups: dict[_Home, dict[_Likeness, Group]] = {}
        self._group_of: dict[str, Group] = {}  # A pod's last state need not be the one we filed.

    def of(self, owner: Object) -> Collection[Group]:
        return self._groups.get((namespace_of(owner), uid_of(owner)), {}).values()

    def misplaced(self, owner: Object, selector: Selector) -> list[Pod]:
        """The living pods that it owns but does not select, or selects while nobody owns them."""
        orphans = self._groups.get((namespace_of(owner), None), {}).values()
        unwanted = [group for group in self.of(owner) if not selector.matches(group.labels)]
        wanted = [group for group in orphans if selector.matches(group.labels)]
        return list(members(unwanted + wanted, *ALIVE))

    def changed(self, old: Pod | None, new: Pod | None) -> None:
        """A listener for the pods' informer."""
        if old and (group := self._group_of.pop(uid_of(old), None)):
            self._leave(group, old)
        if new and (state := _state(new)):
            self._join(new, state)

    def _join(self, pod: Pod, state: State) -> None:
        controller = controller_of(pod)
        home = namespace_of(pod), controller["uid"] if controller else None
        groups, fresh = self._groups.setdefault(home, {}), Group(home, state, labels_of(pod))
        group = self._group_of[uid_of(pod)] = groups.setdefault(fresh.likeness, fresh)
        group.pods[uid_of(pod)] = pod

    def _leave(self, group: Group, pod: Pod) -> None:
        del group.pods[uid_of(pod)]
        if not group.pods:
            del self._groups[group.home][group.likeness]
            if not self._groups[group.home]:
                del self._groups[group.home]


def members(groups: Iterable[Group], *states: State) -> Iterator[Pod]:
    for group in groups:
        if group.state in states:
            yield from group.pods.values()


def count(groups: Iterable[Group], *states: State) -> int:
    return sum(len(group.pods) for group in groups if group.state in states)


def _state(pod: Pod) -> State | None:
    if is_alive(pod):
        return State.READY if is_ready(pod) else State.UNREADY
    return State.FAILED if phase(pod) == "Failed" and not is_deleting(pod) else None
