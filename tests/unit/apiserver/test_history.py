"""What a trace holds: the differences of one write, and the writes of one family."""

import asyncio
import random
import time
from itertools import count

import pytest

from wherry.api.history import Change, Question, Subject
from wherry.api.objects import encode, key_of
from wherry.apiserver.history import search as searching
from wherry.apiserver.history.differences import differences
from wherry.apiserver.history.search import Source, answer_from
from wherry.apiserver.store import archive
from wherry.apiserver.store import shelf as shelves
from wherry.apiserver.store.entries import Event, Query, make_entry, stored_form
from wherry.apiserver.store.envelope import FORMAT, Stamp


def thing(name="a", kind="Widget", owner=None, metadata=(), **fields):
    owners = {"ownerReferences": [{"uid": owner}]} if owner else {}
    metadata = {"name": name, "namespace": "ns", "uid": name, **owners, **dict(metadata)}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param({"n": 1}, {"n": 2}, [("spec.n", 1, 2)], id="a value"),
        pytest.param({}, {"a": {"b": 0}}, [("spec.a.b", None, 0)], id="a new tree by its leaves"),
        pytest.param({"a": {"b": 1}}, {"a": 1}, [("spec.a", {"b": 1}, 1)], id="another type"),
        pytest.param({"l": [1]}, {"l": [1, 2]}, [("spec.l", [1], [1, 2])], id="a plain list whole"),
        pytest.param({"a.b/c": 1}, {}, [("spec[a.b/c]", 1, None)], id="a key with dots"),
        pytest.param(
            {"l": [{"name": "x", "v": 1}, {"name": "y"}]},
            {"l": [{"name": "y"}, {"name": "x", "v": 2}]},
            [("spec.l[x].v", 1, 2)],
            id="items by name, in any order",
        ),
        pytest.param(
            {"l": [{"name": "x"}]},
            {"l": [{"name": "x"}, {"name": "x"}]},
            [("spec.l", [{"name": "x"}], [{"name": "x"}, {"name": "x"}])],
            id="names that repeat are none",
        ),
        pytest.param({}, {"s": "x" * 999}, [("spec.s", None, "x" * 200 + "…")], id="a long value"),
    ],
)
def test_differences(old, new, expected):
    found = differences(thing(spec=old), thing(spec=new, metadata={"generation": 2}))
    assert found == [Change(path=path, old=old, new=new) for path, old, new in expected]


@pytest.mark.parametrize("seed", range(20))
def test_no_value_of_a_secret_is_in_its_differences(seed):
    chance = random.Random(seed)

    def secret():
        keys = chance.sample(["a", "b.c", "name", "d-e"], chance.randrange(5))
        values = {key: f"hush{chance.random()}" for key in keys}
        return thing(kind="Secret", data=values, metadata={"annotations": values})

    old, new = secret(), secret()
    found = differences(old, new)
    assert len(found) == 2 * len(old["data"] | new["data"])
    assert b"hush" not in encode([found, differences({}, new)])


class World:
    def __init__(self, history_seconds=300):
        kept = archive.Archive()
        self.shelves = {
            name: shelves.Shelf(None, history_seconds, kept) for name in ("widgets", "events")
        }
        self.revisions, self.revision = count(1), 0

    def write(self, thing, resource="widgets", delete=False):
        shelf, key, self.revision = self.shelves[resource], key_of(thing), next(self.revisions)
        stamp = Stamp(FORMAT, "me", time=time.time())
        new = None if delete else make_entry(key, self.revision, stored_form(thing), stamp, {})
        shelf.apply(Event(key, self.revision, stamp, shelf.entries.get(key), new))

    def trace(self, name="a", **more):
        question = Question(
            subjects=[Subject(resource="widgets", namespace="ns", name=name)], **more
        )
        sources = [Source(name, shelf, Query("ns")) for name, shelf in self.shelves.items()]
        return asyncio.run(answer_from(question, sources, self.revision))


def story(answer):
    return [f"{each.name} {each.verb}" for each in answer.steps]


def test_a_trace_has_descendants_and_their_events_but_no_strangers():
    world = World()
    for each in thing("a"), thing("b", owner="a"), thing("x"), thing("c", owner="b"):
        world.write(each)
    for about in "cx":
        event = thing(f"e{about}", "Event", involvedObject={"uid": about, "name": about})
        world.write(event, "events")
    world.write(thing("b", owner="a"), delete=True)
    answer = world.trace()
    assert story(answer) == ["a created", "b created", "c created", "c noted", "b deleted"]
    assert (answer.family, answer.whole_after) == (["a", "b", "c"], 0)
    assert story(world.trace("b")) == story(answer)[1:]


def test_going_on_from_an_answer_gives_exactly_the_rest():
    world = World()
    world.write(thing("a"))
    world.write(thing("b", owner="a"))
    first = world.trace()
    world.write(thing("c", owner="b"))
    world.write(thing("b", spec={"orphaned": True}))
    rest = world.trace(after=first.revision, family=first.family)
    assert first.steps + rest.steps == world.trace().steps
    assert story(rest) == ["c created", "b updated"]


def test_a_cycle_of_owners_ends_and_heartbeats_are_left_out():
    world = World()
    for each in thing("a", owner="b"), thing("b", owner="a"):
        world.write(each)
    world.write(thing("b", owner="a", spec={"renewTime": "now"}))
    assert story(world.trace()) == ["a created", "b created"]


def test_a_trace_reaches_further_back_than_a_watch():
    world = World(history_seconds=-1)
    world.write(thing("a"))
    assert not world.shelves["widgets"].history
    assert (story(world.trace()), world.trace().whole_after) == (["a created"], 0)


def test_a_trace_says_when_its_beginning_is_gone(monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1500)
    world = World(history_seconds=-1)
    for each in thing("a"), thing("b", owner="a"), thing("c", owner="b"):
        world.write(each)
    answer = world.trace()
    assert (story(answer), answer.whole_after) == (["a found", "b found", "c created"], 2)
    assert world.trace("c").whole_after == 0


def test_a_busy_resource_gives_way_to_a_quiet_one_within_one_budget(monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 10_000)
    world = World(history_seconds=-1)
    world.write(thing("a"))
    world.write(thing("b", owner="a"))
    for n in range(50):
        world.write(thing(f"e{n}", "Event", involvedObject={"uid": "x", "name": "x"}), "events")
        assert sum(each.remembered_bytes for each in world.shelves.values()) <= 10_000
    assert (story(world.trace()), world.trace().whole_after) == (["a created", "b created"], 0)
    assert world.shelves["events"].forgotten_up_to > 40


def test_an_answer_is_bounded_and_keeps_the_end(monkeypatch):
    monkeypatch.setattr(searching, "MOST_STEPS", 2)
    world = World()
    for n in range(5):
        world.write(thing(spec={"n": n}))
    answer = world.trace()
    assert ([each.revision for each in answer.steps], answer.whole_after) == ([4, 5], 3)
