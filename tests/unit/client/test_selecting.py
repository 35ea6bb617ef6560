"""Selectors in both directions: the same answers as a plain search, for a fraction of the looks."""

import random
from itertools import count

import pytest

from wherry.api.objects import key_of, labels_of, namespace_of
from wherry.api.selectors import Selector
from wherry.client.cache import Cache
from wherry.client.selecting import Selectors, selected

VERSIONS = count(1)


def thing(name, namespace="a", labels=None, selector=None):
    metadata = {"namespace": namespace, "name": name, "uid": name, "labels": labels or {}}
    return {"metadata": metadata | {"resourceVersion": str(next(VERSIONS))}, "selector": selector}


def selector_of(each):
    return Selector.of(each["selector"])


def random_thing(chance):
    def labels():
        return {key: chance.choice(["", "1"]) for key in chance.sample("xyz", chance.randrange(3))}

    operator = chance.choice(["In", "NotIn"])
    expression = {"key": "x", "operator": operator, "values": chance.choice([["1"], ["", "1"]])}
    selector = {"matchLabels": labels(), "matchExpressions": [expression] * chance.randrange(2)}
    return thing(
        chance.choice("pqrs"),
        chance.choice("ab"),
        labels(),
        chance.choice([None, selector, selector]),
    )


@pytest.mark.parametrize("seed", range(10))
def test_both_agree_with_a_plain_search(seed):
    chance, cache = random.Random(seed), Cache()
    selectors = Selectors(cache, selector_of)
    for _ in range(100):
        chance.choice([cache.put, cache.put, cache.remove])(random_thing(chance))
        probe = random_thing(chance)
        near, selector = cache.in_namespace(namespace_of(probe)), selector_of(probe)
        choosers = [each for each in near if selector_of(each).matches(labels_of(probe))]
        assert sorted(selectors.of(probe), key=key_of) == sorted(choosers, key=key_of)
        chosen = [each for each in near if selector.matches(labels_of(each))]
        found = selected(cache, namespace_of(probe), selector)
        assert sorted(found, key=key_of) == sorted(chosen, key=key_of)


def test_labels_that_all_share_cost_no_look(monkeypatch):
    cache, looks = Cache(), []
    for number in range(200):
        labels = {"area": "shop", "name": str(number), "tier": "back"}
        cache.put(last := thing(str(number), labels=labels, selector={"matchLabels": labels}))
    selectors = Selectors(cache, selector_of)
    monkeypatch.setattr(Selector, "matches", lambda _, labels: not looks.append(labels))
    assert list(selectors.of(last)) == selected(cache, "a", selector_of(last)) == [last]
    assert len(looks) == 2
