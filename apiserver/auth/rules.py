"""What RBAC's rules mean: whether one allows a request, and whether some cover others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import product
from operator import or_
from typing import NamedTuple, Self

from wherry.api.objects import Object

from ..target import Target

FIELDS = ("verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs")  # As in Rule.


class Rule(NamedTuple):
    verbs: frozenset[str]
    groups: frozenset[str]
    resources: frozenset[str]
    names: frozenset[str]  # None listed means any. A `*` here is just a name.
    urls: frozenset[str]

    @classmethod
    def of(cls, rule: Object) -> Self:
        return cls(*(frozenset(rule.get(field) or ()) for field in FIELDS))

    def concerns(self, target: Target) -> bool:
        """Whether it allows this kind of request, for some name or some path."""
        if self.verbs.isdisjoint((target.verb, "*")):
            return False
        if not target.plural:
            return bool(self.urls)
        resource = f"{target.plural}/{target.subresource}" if target.subresource else target.plural
        return not (
            self.groups.isdisjoint((target.group, "*"))
            or self.resources.isdisjoint(_spellings(resource))
        )

    def reaches(self, target: Target) -> bool:
        """Whether it allows this very name or path, given that it `concerns` the request."""
        if target.plural:
            return not self.names or target.name in self.names
        return any(_url_matches(url, target.path) for url in self.urls)

    @property
    def size(self) -> int:
        """How many single rights it stands for."""
        objects = len(self.groups) * len(self.resources) * max(len(self.names), 1)
        return len(self.verbs) * (objects + len(self.urls))


class Right(NamedTuple):
    """One verb, on a URL or else on a resource."""

    verb: str
    group: str = ""
    resource: str = ""
    name: str | None = None
    url: str | None = None


def not_held(held: Sequence[Rule], wanted: Iterable[Rule]) -> Iterator[Right]:
    """The rights in `wanted` that no rule in `held` gives. Only a wildcard covers a wildcard.

    Each verb, group, resource and name maps to a mask with a bit for each held rule that has it.
    A right is held if one bit is in all four of its masks.
    """
    verbs = _masks([rule.verbs for rule in held], lambda verb: (verb, "*"))
    groups = _masks([rule.groups for rule in held], lambda group: (group, "*"))
    resources = _masks([rule.resources for rule in held], _spellings)
    names = _masks([rule.names or [None] for rule in held], lambda name: (name, None))
    patterns = {url for rule in held for url in rule.urls}
    urls = _masks(
        [rule.urls for rule in held], lambda url: (p for p in patterns if _url_matches(p, url))
    )
    for rule in wanted:
        wanted_names: Sequence[str | None] = sorted(rule.names) or [None]
        for group, resource, name, verb in product(
            sorted(rule.groups), sorted(rule.resources), wanted_names, sorted(rule.verbs)
        ):
            if not verbs(verb) & groups(group) & resources(resource) & names(name):
                yield Right(verb, group, resource, name)
        for url, verb in product(sorted(rule.urls), sorted(rule.verbs)):
            if not verbs(verb) & urls(url):
                yield Right(verb, url=url)


def _masks(
    values_by_rule: Sequence[Iterable[object]], covering: Callable[..., Iterable[object]]
) -> Callable[[object], int]:
    listed = defaultdict(list)
    for index, values in enumerate(values_by_rule):
        for value in values:
            listed[value].append(index)

    @cache
    def exactly(value: object) -> int:
        return reduce(or_, (1 << index for index in listed.get(value, ())), 0)

    return cache(lambda value: reduce(or_, map(exactly, covering(value)), 0))


def _spellings(resource: str) -> tuple[str, ...]:
    """What in a rule stands for this resource: `pods/log` is also `*/log`, but not `pods/*`."""
    _, slash, subresource = resource.partition("/")
    return (resource, "*", f"*/{subresource}") if slash else (resource, "*")


def _url_matches(pattern: str, path: str) -> bool:
    return pattern == path or (pattern.endswith("*") and path.startswith(pattern.rstrip("*")))
