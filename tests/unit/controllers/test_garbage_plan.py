import asyncio

import pytest
from support.workloads import NOW, stored

from wherry.api.errors import NotFound, Unavailable, not_found
from wherry.api.kinds import CONFIG_MAPS, PODS
from wherry.api.objects import condition, controlled_by, key_of, uid_of
from wherry.client.informer import Informer
from wherry.client.writes import WriteLog
from wherry.controllers.context import Context
from wherry.controllers.deletion import remains
from wherry.controllers.deletion.catalog import Catalog
from wherry.controllers.deletion.collector import Collector
from wherry.controllers.deletion.discovery import Discovery, Served
from wherry.controllers.deletion.garbage import (
    FOREGROUND,
    ORPHAN,
    Delete,
    KeepOwners,
    Standing,
    is_blocked,
    plan,
)

LIVING, WAITING, GONE = Standing
ENDING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def thing(name, owners="", **metadata):
    references = [controlled_by(stored("ConfigMap", owner)) for owner in owners]
    return stored("ConfigMap", name, ownerReferences=references, **metadata)


@pytest.mark.parametrize(
    ("owners", "metadata", "has_dependents", "expected"),
    [
        ([], {}, False, None),
        ([LIVING], {}, False, None),
        ([GONE, GONE], {}, True, Delete("Background")),
        ([GONE], ENDING, False, None),
        ([GONE], {"finalizers": [ORPHAN]}, True, Delete("Orphan")),
        ([GONE], {"finalizers": [FOREGROUND]}, True, Delete("Foreground")),
        ([WAITING], {}, False, Delete("Background")),
        ([WAITING, GONE], {}, True, Delete("Foreground")),
        (
            [LIVING, WAITING, GONE],
            {},
            False,
            KeepOwners(thing("x", "a")["metadata"]["ownerReferences"]),
        ),
    ],
)
def test_an_object_lives_as_long_as_any_owner(owners, metadata, has_dependents, expected):
    assert plan(thing("x", "abc"[: len(owners)], **metadata), owners, has_dependents) == expected


def test_a_foreground_deletion_waits_for_blocking_dependents_but_not_for_a_cycle():
    waiting = {"finalizers": [FOREGROUND], **ENDING}
    cycle = {uid_of(each): each for each in [thing(a, b, **waiting) for a, b in ("ab", "bc", "ca")]}

    def blocked_by(dependent):
        return is_blocked(cycle["uid-a"], [dependent], lambda _, owner: cycle.get(owner["uid"]))

    loose = thing("loose", "a")
    loose["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = False
    assert blocked_by(thing("child", "a"))
    assert not blocked_by(loose)
    assert not blocked_by(cycle["uid-c"])


@pytest.mark.parametrize(
    ("answer", "is_deleted"),
    [
        pytest.param(thing("a"), False, id="it lives"),
        pytest.param(Unavailable("no etcd"), False, id="no answer"),
        pytest.param(NotFound("no such path"), False, id="that version is no longer served"),
        pytest.param(not_found(CONFIG_MAPS, "a"), True, id="it is gone"),
        pytest.param(thing("a", uid="another"), True, id="a namesake"),
    ],
)
async def test_an_owner_missing_from_the_cache_is_looked_up_live(answer, is_deleted):
    child, asked, deleted = thing("child", "a"), asyncio.Event(), []

    class Api:
        writes = WriteLog()

        async def get(self, kind, key):
            asked.set()  # With no real I/O, the collector is done before the test goes on.
            if isinstance(answer, Exception):
                raise answer
            return answer

        async def delete(self, kind, key, uid, version, propagation):
            deleted.append((key, uid, version))

    catalog, listeners = Catalog(Api(), None), []
    catalog.listen = listeners.append
    catalog.discovery = Discovery({("", "ConfigMap"): Served(CONFIG_MAPS, frozenset())}, {})
    catalog.informers["", "ConfigMap"] = cache = Informer(Api(), CONFIG_MAPS)
    collector = Collector(Context(Api(), None, lambda _: None, None), catalog)
    cache.put(child)
    listeners[0](CONFIG_MAPS, None, child)
    running = asyncio.create_task(collector.run())
    await asked.wait()
    running.cancel()
    assert deleted == [(key_of(child), uid_of(child), 1)] * is_deleted


def test_a_namespace_says_what_keeps_it():
    held = [thing(name, finalizers=["example.com/hold"]) for name in "ab"]
    left = remains.Remains({CONFIG_MAPS: held, PODS: []}, [], {"metrics.k8s.io/v1": "down"})
    namespace = {"status": remains.status({}, left, NOW)}
    faults = [e["message"] for e in namespace["status"]["conditions"] if e["status"] == "True"]
    assert faults == [
        "Discovery failed for some groups: metrics.k8s.io/v1: down",
        "Some resources are remaining: configmaps. has 2 resource instances",
        "Some content in the namespace has finalizers remaining: "
        "example.com/hold in 2 resource instances",
    ]
    cleared = {"status": remains.status(namespace, remains.Remains(), NOW)}
    assert condition(cleared, "NamespaceContentRemaining")["reason"] == "ContentRemoved"
    assert remains.Remains(undiscovered=left.undiscovered)
    assert not remains.Remains({PODS: []})
