"""One question's way through the cluster: it looks at each thing once, and keeps the path.

A few narrow requests are quicker than one for everything, but a few hundred are slower. So after
`NARROW_REQUESTS` for one kind it reads them all, and answers from an index.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, cast

from wherry.api import times
from wherry.api.kinds import EVENTS, Kind
from wherry.api.objects import Key, Object, dig, labels_of, name_of, namespace_of, uid_of
from wherry.api.selectors import EVERYTHING, Selector

from ..events import last_seen
from .findings import Finding, Fix, Level, finding, ref
from .view import Hidden, T, View

V = TypeVar("V")
NARROW_REQUESTS = 4
DEEPEST = 30  # Anyone may write a chain of owners, of any length.


class Inquiry:
    def __init__(
        self, view: View, now: datetime, examine: Callable[["Inquiry", Any], Iterable[Finding]]
    ) -> None:
        self.view, self.now, self._examine = view, now, examine
        self.hidden: dict[str, None] = {}
        self._known: dict[Hashable, Any] = {}
        self._requests: Counter[Hashable] = Counter()
        self._findings: dict[str, list[Finding]] = {}
        self._depth = 0

    def into(self, *things: Object) -> list[Finding]:
        """What is wrong with these and with all that they depend on. Paths begin with them."""
        return [each for thing in things for each in self._findings_of(thing)]

    def once(self, question: Hashable, answer: Callable[[], V]) -> V:
        if question not in self._known:
            try:
                self._known[question] = answer()
            except Hidden as hidden:
                self._known[question] = hidden
                self.hidden[str(hidden)] = None
        if isinstance(known := self._known[question], Hidden):
            raise Hidden(*known.args)
        return cast(V, known)

    def get(self, kind: Kind[T], namespace: str, name: str) -> T | None:
        key = Key(namespace if kind.namespaced else "", name)
        if not name:
            return None
        if (kind, key) not in self._known and self._prefers_all(kind, key.namespace):
            return next(iter(self._index(kind, key.namespace, _name).get(name, ())), None)
        return self.once((kind, key), lambda: self.view.get(kind, key))

    def peek(self, kind: Kind[T], namespace: str, name: str) -> T | None:
        """For what only adds detail. None proves nothing: it may be hidden."""
        try:
            return self.get(kind, namespace, name)
        except Hidden:
            return None

    def all(self, kind: Kind[T], namespace: str = "") -> Sequence[T]:
        return self.once((kind, namespace), lambda: self.view.list(kind, namespace, EVERYTHING, {}))

    def visible(self, kind: Kind[T], namespace: str = "") -> Sequence[T]:
        """Like `peek`: that there are none proves nothing."""
        try:
            return self.all(kind, namespace)
        except Hidden:
            return ()

    def is_hidden(self, kind: Kind[Object], namespace: str) -> bool:
        return isinstance(self._known.get((kind, namespace)), Hidden)

    def where(self, kind: Kind[T], namespace: str, field: str, value: str) -> list[T]:
        def read() -> list[T]:
            found = self.view.list(kind, namespace, EVERYTHING, {field: value})
            return [each for each in found if dig(each, field) == value]

        return self.once((kind, namespace, field, value), read)

    def selected(self, kind: Kind[T], namespace: str, labels: Selector) -> list[T]:
        def read() -> list[T]:
            if not self._prefers_all(kind, namespace):
                found = self.view.list(kind, namespace, labels, {})
            else:
                index = self._index(kind, namespace, _labels)
                terms = [(each.key, labels.exact(each.key)) for each in labels.requirements]
                holders = (index.get(term, ()) for term in terms if term[1] is not None)
                found = min(holders, key=len, default=self.all(kind, namespace))
            return [each for each in found if labels.matches(labels_of(each))]

        return self.once((kind, namespace, labels), read)

    def owned(self, kind: Kind[T], owner: Object, labels: Selector = EVERYTHING) -> Sequence[T]:
        namespace, uid = namespace_of(owner), uid_of(owner)
        if labels is EVERYTHING:
            return self._index(kind, namespace, _owners).get(uid, ())
        return [each for each in self.selected(kind, namespace, labels) if uid in _owners(each)]

    def events(self, thing: Object, *reasons: str) -> list[Object]:
        """Newest first. One request serves a whole namespace, however many pods are ill."""
        namespace = namespace_of(thing) or "default"

        def by_subject(reason: str) -> Mapping[str, list[Object]]:
            filed = defaultdict(list)
            for each in self.where(EVENTS, namespace, "reason", reason):
                filed[dig(each, "involvedObject.uid")].append(cast(Object, each))
            return filed

        found: list[Object] = []
        for reason in reasons:
            filed = self.once(("events", namespace, reason), lambda: by_subject(reason))  # noqa: B023
            found += filed.get(uid_of(thing), ())
        return sorted(found, key=lambda each: (last_seen(each), name_of(each)), reverse=True)

    def last_event(self, thing: Object, *reasons: str) -> Object:
        """Empty if there is none, or none that can be read."""
        with suppress(Hidden):
            return next(iter(self.events(thing, *reasons)), {})
        return {}

    def kind_named(self, api_version: str, name: str) -> Kind[Object] | None:
        group = api_version.rpartition("/")[0]
        return next((k for k in self.kinds() if (k.group, k.name) == (group, name)), None)

    def kinds(self) -> Sequence[Kind[Object]]:
        return self.once("kinds", self.view.kinds)

    def seconds_since(self, timestamp: str | None) -> float:
        return (self.now - times.parse_time(timestamp)).total_seconds() if timestamp else 0

    def ago(self, timestamp: str | None) -> str:
        return f"{times.age(timestamp, self.now)} ago" if timestamp else "at an unknown time"

    def _findings_of(self, thing: Object) -> list[Finding]:
        if (uid := uid_of(thing)) in self._findings or self._depth > DEEPEST:
            return self._findings.get(uid, [])
        self._findings[uid], found = [], []  # So that a circle of owners ends here.
        self._depth += 1
        try:
            for each in self._examine(self, thing):
                found.append(each)
        except Hidden as hidden:
            found.append(unseen(hidden))
        self._depth -= 1
        self._findings[uid] = [each.under(ref(thing)) for each in found]
        return self._findings[uid]

    def _prefers_all(self, kind: Kind[Object], namespace: str) -> bool:
        self._requests[kind, namespace] += 1
        if self._requests[kind, namespace] > NARROW_REQUESTS:
            self.visible(kind, namespace)
        return (kind, namespace) in self._known and not self.is_hidden(kind, namespace)

    def _index(
        self, kind: Kind[T], namespace: str, values_of: Callable[[Object], Iterable[Hashable]]
    ) -> Mapping[Hashable, Sequence[T]]:
        def build() -> Mapping[Hashable, Sequence[T]]:
            index = defaultdict(list)
            for each in self.all(kind, namespace):
                for value in values_of(each):
                    index[value].append(each)
            return index

        return self.once((kind, namespace, values_of), build)


def unseen(hidden: Hidden) -> Finding:
    return finding(
        "hidden",
        f"The trail ends here, because {hidden}. That does not mean that anything is missing.",
        Fix("Ask again as someone who can read that."),
        level=Level.UNKNOWN,
    )


def _name(thing: Object) -> list[str]:
    return [name_of(thing)]


def _labels(thing: Object) -> Iterable[tuple[str, str]]:
    return labels_of(thing).items()


def _owners(thing: Object) -> Iterator[str]:
    return (each["uid"] for each in thing["metadata"].get("ownerReferences") or ())
