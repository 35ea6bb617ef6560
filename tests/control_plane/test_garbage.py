"""Garbage collection, on a kind that no other loop looks after."""

import pytest
from support.workloads import workload_spec

from wherry.api.kinds import CONFIG_MAPS, DEPLOYMENTS, PODS
from wherry.api.objects import controlled_by, dig, is_deleting, key_of, uid_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays

HOLD = ["example.com/hold"]


class Maps:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    def make(self, name, *owners, **metadata):
        metadata |= {"namespace": self.namespace, "name": name}
        return self.client.create(CONFIG_MAPS, {"metadata": metadata | owned_by(*owners)})

    def now(self, thing):
        return self.client.find(CONFIG_MAPS, key_of(thing))

    def change(self, thing, **metadata):
        self.client.patch(CONFIG_MAPS, key_of(thing), {"metadata": metadata})

    def delete(self, thing, propagation="Background"):
        self.client.delete(CONFIG_MAPS, key_of(thing), propagation=propagation)

    def owners(self, thing):
        return [each["uid"] for each in dig(self.now(thing), "metadata.ownerReferences", ())]


def owned_by(*owners):
    return {"ownerReferences": [controlled_by(each) | {"controller": False} for each in owners]}


@pytest.fixture
def maps(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        yield Maps(control_plane.client, namespace)


def test_descendants_follow_their_last_owner(maps):
    first, second = maps.make("first"), maps.make("second")
    grandchild = maps.make("grandchild", child := maps.make("child", first, second))
    maps.delete(first)
    eventually(lambda: maps.owners(child) == [uid_of(second)])
    maps.delete(second)
    eventually(lambda: not maps.now(grandchild))
    assert not maps.now(child)


def test_a_foreground_deletion_waits_for_all_descendants(maps):
    parent = maps.make("parent")
    grandchild = maps.make("grandchild", maps.make("child", parent), finalizers=HOLD)
    maps.delete(parent, "Foreground")
    eventually(lambda: is_deleting(maps.now(grandchild)))
    stays(lambda: maps.now(parent), 0.3)
    maps.change(grandchild, finalizers=None)
    eventually(lambda: not maps.now(parent))


def test_a_foreground_deletion_of_a_cycle_ends(maps):
    hen = maps.make("hen")
    maps.change(hen, **owned_by(egg := maps.make("egg", hen)))
    maps.delete(hen, "Foreground")
    eventually(lambda: not maps.now(hen) and not maps.now(egg))


def test_an_owner_is_known_by_its_uid_and_one_of_an_unknown_kind_is_given_the_benefit(maps):
    parent = maps.make("parent")
    kept = maps.make("kept", parent | {"apiVersion": "example.com/v1", "kind": "Widget"})
    lost = maps.make("lost", parent | {"metadata": parent["metadata"] | {"uid": "earlier"}})
    eventually(lambda: not maps.now(lost))
    stays(lambda: maps.now(kept), 0.3)


def test_deletions_while_the_manager_was_away_are_seen_through(control_plane, maps):
    parents = [maps.make(name) for name in ("stays", "goes", "orphans")]
    kept, lost, orphan = (maps.make(f"child-{n}", parent) for n, parent in enumerate(parents))
    control_plane.kill("controllers")
    try:
        maps.delete(parents[1])
        maps.delete(parents[2], "Orphan")
    finally:
        control_plane.start("controllers")
    eventually(lambda: not maps.now(lost) and not maps.now(parents[2]))
    stays(lambda: maps.now(kept) and maps.now(orphan), 0.3)
    assert maps.owners(orphan) == []


def test_a_deployment_made_again_adopts_what_it_orphaned(maps):
    client, namespace = maps.client, maps.namespace
    web = {"metadata": {"namespace": namespace, "name": "web"}, "spec": workload_spec(2)}

    def pods_once_running():
        client.create(DEPLOYMENTS, web)
        eventually(lambda: dig(client.get(DEPLOYMENTS, key_of(web)), "status.readyReplicas") == 2)
        return set(map(uid_of, client.list(PODS, namespace=namespace).items))

    before = pods_once_running()
    client.delete(DEPLOYMENTS, key_of(web), propagation="Orphan")
    eventually(lambda: not client.find(DEPLOYMENTS, key_of(web)))
    assert pods_once_running() == before
    client.delete(DEPLOYMENTS, key_of(web), propagation="Foreground")
    eventually(lambda: not client.find(DEPLOYMENTS, key_of(web)))
    assert not client.list(PODS, namespace=namespace).items
