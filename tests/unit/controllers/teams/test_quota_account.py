"""Admission and the controller on one quota, with writes in flight and a cache that lags."""

import random
from datetime import UTC, datetime
from itertools import count

import pytest

from wherry.api.errors import Forbidden
from wherry.api.kinds import CONFIG_MAPS
from wherry.api.objects import Key
from wherry.apiserver.kinds.teams.quota_admission import Request, charge
from wherry.client.informer import Informer
from wherry.controllers.teams.census import Census
from wherry.controllers.teams.quota_plan import recounted
from wherry.rules.reservations import reservations_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MOST = 3


class World:
    def __init__(self, seed, forgetful):
        self.dice, self.forgetful, self.revisions = random.Random(seed), forgetful, count(1)
        self.stored, self.in_flight, self.unseen = set(), [], []
        self.census = Census(Informer(None, CONFIG_MAPS), lambda _: None)
        self.quota = {"metadata": {"name": "q"}, "spec": {"hard": {"configmaps": str(MOST)}}}
        self.recount()

    def admit(self):
        if (name := self.dice.choice("abcdef")) in self.stored:
            return
        request = Request(CONFIG_MAPS, {"metadata": {"name": name}}, {}, next(self.revisions), NOW)
        try:
            charge(self.quota, request)
        except Forbidden:
            return
        self.in_flight.append(name)

    def land(self):
        if self.in_flight:
            name = self.dice.choice(self.in_flight)
            self.in_flight = [each for each in self.in_flight if each != name]  # Rivals lose.
            self.stored.add(name)
            self.publish(self.census.informer.put, name)

    def delete(self):
        if self.stored:
            self.stored.remove(name := self.dice.choice(sorted(self.stored)))
            self.publish(self.census.informer.remove, name)

    def publish(self, deliver, name):
        version = str(next(self.revisions))
        metadata = {"namespace": "n", "name": name, "uid": name, "resourceVersion": version}
        self.unseen.append(lambda: deliver({"metadata": metadata}))

    def deliver(self):
        if self.unseen:
            self.unseen.pop(0)()

    def recount(self):
        def is_over(each):
            return self.forgetful or self.census.last_change(Key("n", each.name)) > each.since

        self.quota = recounted(self.quota, {"configmaps": self.census.usages("n", NOW)}, is_over)


def play(seed, forgetful=False):
    world = World(seed, forgetful)
    moves = [*[world.admit] * 3, world.land, world.delete, *[world.deliver] * 2, world.recount]
    for _ in range(300):
        world.dice.choice(moves)()
        assert len(world.stored) <= MOST, f"overrun with seed {seed}"
    while world.in_flight or world.unseen:
        world.land()
        world.deliver()
    world.recount()
    return world


def test_it_is_never_overrun_and_ends_exact():
    for seed in range(40):
        world = play(seed)
        assert world.quota["status"]["used"] == {"configmaps": str(len(world.stored))}, seed
        assert not reservations_of(world.quota)


def test_a_recount_that_forgets_reservations_is_caught():
    with pytest.raises(AssertionError, match="overrun"):
        [play(seed, forgetful=True) for seed in range(40)]


def test_figures_stand_while_their_kind_cannot_be_counted():
    hard = {"count/things.a.io": "5", "count/new.a.io": "5"}
    status = {"used": {"count/things.a.io": "2", "pods": "1"}}
    quota = recounted({"metadata": {}, "spec": {"hard": hard}, "status": status}, {}, bool)
    assert quota["status"] == {"hard": hard, "used": {"count/things.a.io": "2"}}
