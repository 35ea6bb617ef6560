from wherry.api.objects import Key, controlled_by, name_of
from wherry.client.cache import Cache


def thing(name, version=1, uid=None, owner=None):
    metadata = {"namespace": "n", "name": name, "uid": uid or name, "resourceVersion": str(version)}
    owners = {"ownerReferences": [controlled_by(owner)]} if owner else {}
    return {"apiVersion": "v1", "kind": "Thing", "metadata": metadata | owners}


def test_indexes_follow_adoption_and_removal():
    cache, owner = Cache(), thing("owner")
    cache.put(thing("a"))
    assert (cache.owned_by(owner), cache.orphans("n")) == ([], [thing("a")])
    cache.put(adopted := thing("a", 2, owner=owner))
    assert (cache.owned_by(owner), cache.orphans("n")) == ([adopted], [])
    cache.remove(adopted)
    assert (cache.owned_by(owner), cache.in_namespace("n")) == ([], [])


def test_a_new_list_is_whole_before_anyone_hears_of_it():
    cache, heard = Cache(), []
    cache.replace([thing("gone"), thing("same"), thing("changed")])
    cache.listen(lambda old, new: heard.append((name_of(old or new), len(cache.all()))))
    heard.clear()
    cache.replace([thing("same"), thing("changed", 2), thing("new"), thing("newer")])
    assert heard == [("gone", 4), ("changed", 4), ("new", 4), ("newer", 4)]


def test_a_failing_listener_stops_neither_the_cache_nor_other_listeners():
    cache, heard = Cache(), []
    cache.listen(lambda old, new: 1 / 0)
    cache.listen(lambda old, new: heard.append(new))
    cache.put(thing("a"))
    assert heard == [cache.get(Key("n", "a"))] == [thing("a")]
