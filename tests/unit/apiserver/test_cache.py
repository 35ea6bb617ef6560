"""The watch cache, fed with made-up etcd events."""

import random

import pytest

from wherry.api.errors import Expired
from wherry.api.objects import Key, decode
from wherry.api.selectors import parse_fields, parse_labels
from wherry.apiserver.catalog import Catalog
from wherry.apiserver.etcd import etcd_pb2 as pb
from wherry.apiserver.kinds import RESOURCES
from wherry.apiserver.store import shelf as shelves
from wherry.apiserver.store import watcher as watchers
from wherry.apiserver.store.cache import Cache, Gap
from wherry.apiserver.store.entries import Query, stored_form
from wherry.apiserver.store.envelope import FORMAT, Envelopes, Stamp
from wherry.apiserver.store.keys import DELETED_BY
from wherry.apiserver.store.watcher import Watcher
from wherry.apiserver.watches import paced

ENVELOPES = Envelopes({"one": bytes(32)})
QUERIES = [
    Query(),
    Query("a"),
    Query(labels=parse_labels("env=prod")),
    Query("b", labels=parse_labels("env!=prod")),
    Query(fields=parse_fields("spec.nodeName=n1")),
    Query(fields=parse_fields("spec.nodeName=")),
    Query(fields=parse_fields("metadata.name=x")),
    Query(fields=parse_fields("metadata.namespace=b")),
    Query("a", fields=parse_fields("metadata.namespace=b")),
    Query("a", fields=parse_fields("spec.nodeName=n1")),
    Query("a", fields=parse_fields("metadata.name=y,spec.nodeName!=n2")),
]


def new_cache(history_seconds=300):
    cache = Cache(Catalog(RESOURCES), ENVELOPES, history_seconds)
    cache.load([], 1)
    return cache


def put(revision, namespace="a", name="x", env="prod", node=""):
    place = f"/wherry/objects/pods/{namespace}/{name}"
    metadata = {"namespace": namespace, "name": name, "labels": {"env": env}}
    pod = {"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}, "status": {}}
    value = ENVELOPES.seal(place, Stamp(FORMAT), stored_form(pod))
    return pb.Event(kv=pb.KeyValue(key=place.encode(), mod_revision=revision, value=value))


def delete(revision, namespace="a", name="x"):
    key = f"/wherry/objects/pods/{namespace}/{name}".encode()
    return pb.Event(type=pb.Event.DELETE, kv=pb.KeyValue(key=key, mod_revision=revision))


def chosen(model, query):
    """The model's own reading of a query: {(namespace, name): revision}."""
    return {
        (namespace, name): revision
        for (namespace, name), (revision, env, node) in model.items()
        if query.namespace in ("", namespace)
        and query.labels.matches({"env": env})
        and query.fields.matches(
            {"metadata.name": name, "metadata.namespace": namespace, "spec.nodeName": node}
        )
    }


def replay(state, notices):
    state, last = dict(state), 0
    for type_, data in notices:
        metadata = decode(data)["metadata"]
        key, revision = (metadata["namespace"], metadata["name"]), int(metadata["resourceVersion"])
        assert (key in state) == (type_ != b"ADDED")
        assert revision > last
        state[key] = last = revision
        if type_ == b"DELETED":
            del state[key]
    return state


@pytest.mark.parametrize("seed", range(20))
def test_a_list_at_any_revision_and_a_watch_from_it_give_the_present(seed, monkeypatch):
    monkeypatch.setattr(shelves, "FEW_KEYS", seed % 2 * 500)
    chance, cache = random.Random(seed), new_cache()
    shelf, model, past, live = cache.shelf("pods"), {}, {}, []
    for revision in range(2, 120):
        key = chance.choice("ab"), chance.choice("xyz")
        if key in model and chance.random() < 0.3:
            del model[key]
            cache.advance([delete(revision, *key)])
        else:
            state = chance.choice(["prod", "test"]), chance.choice(["", "n1", "n2"])
            model[key] = (revision, *state)
            cache.advance([put(revision, *key, *state)])
        past[revision] = dict(model)
        assert [entry.key for entry in shelf.select(Query())] == sorted(model)
        live.append((revision, Watcher(chance.choice(QUERIES), after=revision)))
        shelf.attach(live[-1][1])
    for revision, watcher in live:
        query = watcher.query
        listed = {entry.key: entry.revision for entry in shelf.select(query, at=revision)}
        assert list(listed.items()) == sorted(chosen(past[revision], query).items())
        for place, key in enumerate(listed, 1):
            page = shelf.select(query, revision, after=key, most=2)
            assert [entry.key for entry in page] == list(listed)[place : place + 2]
            if query == Query(query.namespace):
                assert shelf.count(query.namespace, revision, key) == len(listed) - place
        from_history = [event.seen_through(query) for event in shelf.events_after(revision)]
        assert (notices := watcher.take()) == list(filter(None, from_history))
        assert replay(listed, notices) == chosen(model, query)
        shelf.detach(watcher)
    assert list(shelf.watchers()) == []


def test_the_pages_of_a_list_together_visit_each_object_once(monkeypatch):
    cache, visits, sorted_sizes = new_cache(), [], []
    cache.advance([put(2 + n, name=f"p{n}") for n in range(1000)])
    monkeypatch.setattr(Query, "matches", lambda _, entry: not visits.append(entry))

    def counted_sort(keys):
        sorted_sizes.append(len(keys))
        return sorted(keys)

    monkeypatch.setattr(shelves, "sorted", counted_sort, raising=False)
    query, after, at = Query(labels=parse_labels("env")), Key("", ""), cache.revision
    while page := cache.shelf("pods").select(query, at, after, most=100):
        after = page[-1].key
        cache.advance([put(cache.revision + 1, name=f"new-{cache.revision}")])
    assert len(visits) == sum(sorted_sizes) == 1000


@pytest.mark.parametrize(
    "revision", [pytest.param(4, id="skipped"), pytest.param(2, id="repeated")]
)
def test_a_revision_out_of_turn_is_a_gap(revision):
    cache = new_cache()
    cache.advance([put(2)])
    with pytest.raises(Gap):
        cache.advance([put(revision)])


def test_a_deleters_note_without_its_delete_is_a_gap():
    value = ENVELOPES.seal(DELETED_BY, Stamp(FORMAT), b"")
    note = pb.Event(kv=pb.KeyValue(key=DELETED_BY.encode(), mod_revision=2, value=value))
    with pytest.raises(Gap):
        new_cache().advance([note])


def test_a_reload_closes_watchers_and_forgets_history():
    cache, watcher = new_cache(), Watcher(Query(), after=1)
    cache.shelf("pods").attach(watcher)
    cache.load([put(5).kv], 9)
    assert watcher.closed
    assert [entry.revision for entry in cache.shelf("pods").select(Query())] == [5]
    for resource in "pods", "secrets":
        with pytest.raises(Expired):
            cache.shelf(resource).events_after(8)


def test_a_busy_resource_does_not_push_out_a_quiet_ones_history():
    cache = new_cache(history_seconds=-1)
    cache.advance([put(2), put(3)])
    with pytest.raises(Expired):
        cache.shelf("pods").events_after(2)
    assert cache.shelf("secrets").events_after(1) == []


def test_a_watcher_that_falls_behind_is_closed_rather_than_given_a_gap(monkeypatch):
    monkeypatch.setattr(watchers, "MOST_WAITING_EVENTS", 2)
    cache, watcher = new_cache(), Watcher(Query(), after=1)
    cache.shelf("pods").attach(watcher)
    cache.advance([put(revision) for revision in range(2, 7)])
    assert (watcher.closed, watcher.take()) == (True, [])


def test_a_watcher_knows_how_many_got_the_same_event():
    cache, queries = new_cache(), [Query(), Query("a"), Query(labels=parse_labels("env=test"))]
    all_, in_a, other = group = [Watcher(query, after=1) for query in queries]
    for watcher in group:
        cache.shelf("pods").attach(watcher)
    cache.advance([put(2)])
    assert (all_.audience, in_a.audience, other.audience) == (2, 2, 0)
    cache.advance([put(3, namespace="b")])
    assert (all_.audience, in_a.audience) == (1, 2)


@pytest.mark.parametrize(
    ("audience", "burst", "pace"), [(1, 14, 0.03), (27, 5, 0.081), (5000, 4, 0.1)]
)
def test_a_watch_is_paced_after_a_burst_and_more_in_a_crowd(audience, burst, pace):
    times = [paced(float("-inf"), 0, audience)]
    for _ in range(20):
        times.append(paced(times[-1], 0, audience))
    assert sum(each < -1e-9 for each in times) == burst
    assert times[-1] - times[-2] == pytest.approx(pace)


def test_a_delete_is_credited_to_the_writer_that_its_transaction_names():
    cache, place = new_cache(), "/wherry/deleted-by"
    note = ENVELOPES.seal(place, Stamp(FORMAT, "jane"), b"")
    beside = pb.Event(kv=pb.KeyValue(key=place.encode(), mod_revision=3, value=note))
    cache.advance([put(2), delete(3), beside])
    assert cache.shelf("pods").history[-1].stamp.user == "jane"
