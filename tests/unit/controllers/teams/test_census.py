"""A census keeps running totals, which must equal a count from nothing."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from wherry.api.kinds import PODS
from wherry.client.informer import Informer
from wherry.controllers.teams.census import Census
from wherry.rules.quotas import usage_of

START = datetime(2030, 1, 1, tzinfo=UTC)


def pod(name, namespace="a", cpu=0, **metadata):
    container = {"name": "main", "resources": {"requests": {"cpu": str(cpu)} if cpu else {}}}
    metadata |= {"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1"}
    return {"metadata": metadata, "spec": {"containers": [container]}, "status": {}}


def totals(usages):
    found = Counter()
    for each in usages:
        found.update({(*sorted(each.scopes), name): n for name, n in each.amounts.items()})
    return +found


@pytest.mark.parametrize("seed", range(10))
def test_running_totals_equal_a_fresh_count(seed):
    chance, pods = random.Random(seed), Informer(None, PODS)
    census = Census(pods, lambda _: None)
    for second in range(120):
        end = chance.choice([{}, {"deletionTimestamp": "2030-01-01T00:01:00Z"}])
        changed = pod(chance.choice("pqrs"), chance.choice("ab"), chance.randrange(3), **end)
        chance.choice([pods.put, pods.put, pods.remove])(changed)
        if chance.random() < 0.3:
            now = START + timedelta(seconds=second)
            fresh = (usage_of("pods", each, now) for each in pods.in_namespace("a"))
            assert totals(census.usages("a", now)) == totals(fresh)


def test_a_recount_does_not_walk_the_namespace(monkeypatch):
    pods = Informer(None, PODS)
    census = Census(pods, lambda _: None)
    for number in range(200):
        pods.put(pod(str(number)))
    assert len(list(census.usages("a", START))) == 1
    pods.put(pod("new"))
    looks, get = [], pods.get
    monkeypatch.setattr(pods, "get", lambda key: looks.append(key.name) or get(key))
    monkeypatch.delattr("wherry.client.cache.Cache.in_namespace")
    [usage] = census.usages("a", START)
    assert (usage.amounts["pods"], looks, list(census.lapses("a"))) == (201_000, ["new"], [])
