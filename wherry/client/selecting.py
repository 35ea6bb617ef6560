"""Label selectors in both directions, at a cost that does not grow with the namespace.

`selected` finds the objects that a selector matches. `Selectors` finds the objects, such as
Services, whose selector matches some labels.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic

from wherry.api.objects import Key, Object, key_of, labels_of, namespace_of
from wherry.api.selectors import NOTHING, Selector

from .cache import Cache, T

Words = tuple[str, ...]


def selected(cache: Cache[T], namespace: str, selector: Selector) -> list[T]:
    """It looks only at those that have the rarest of the labels which the selector demands."""
    if terms := [(namespace, *label) for label in _demands(selector).items()]:
        index = cache.index(_labels)
        near = index[min(terms, key=index.count)]
    else:
        near = cache.in_namespace(namespace)
    return [each for each in near if selector.matches(labels_of(each))]


class Selectors(Generic[T]):
    """Files each object under the labels that its selector demands: first keys, then values.

    A namespace's selectors use few sets of keys, however many they are. Make this before you
    listen to the same cache, so that it hears of a change first.
    """

    def __init__(self, cache: Cache[T], selector_of: Callable[[T], Selector]) -> None:
        self._selector_of = selector_of
        self._filed: dict[str, dict[Words, dict[Words, dict[Key, T]]]] = {}
        self._selectors: dict[Key, Selector] = {}
        cache.listen(self._changed)

    def of(self, thing: Object) -> Iterator[T]:
        """Those in its namespace that select it."""
        labels = labels_of(thing)
        for names, by_values in self._filed.get(namespace_of(thing), {}).items():
            values = tuple(labels.get(name, "") for name in names)
            for key, each in by_values.get(values, {}).items():
                if self._selectors[key].matches(labels):
                    yield each

    def _changed(self, old: T | None, new: T | None) -> None:
        key = key_of(new or old or {})
        if former := self._selectors.pop(key, None):
            self._unfile(key, _demands(former))
        if new and (selector := self._selector_of(new)) is not NOTHING:
            self._selectors[key] = selector
            demands, by_names = _demands(selector), self._filed.setdefault(key.namespace, {})
            by_values = by_names.setdefault(tuple(demands), {})
            by_values.setdefault(tuple(demands.values()), {})[key] = new

    def _unfile(self, key: Key, demands: Mapping[str, str]) -> None:
        names, values = tuple(demands), tuple(demands.values())
        by_names = self._filed[key.namespace]
        del by_names[names][values][key]
        if not by_names[names][values]:
            del by_names[names][values]
        if not by_names[names]:
            del by_names[names]
        if not by_names:
            del self._filed[key.namespace]


def _demands(selector: Selector) -> dict[str, str]:
    """The labels that whatever matches must have, in the order of their keys."""
    names = sorted(each.key for each in selector.requirements)
    return {name: value for name in names if (value := selector.exact(name)) is not None}


def _labels(thing: Object) -> list[tuple[str, str, str]]:
    namespace = namespace_of(thing)
    return [(namespace, *label) for label in labels_of(thing).items()]
