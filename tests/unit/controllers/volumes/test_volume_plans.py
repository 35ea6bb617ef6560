import itertools
import random

import pytest
from support.placement import a_node, a_pod, deleting, taint
from support.storage import a_claim, a_class, a_volume, scratch_volume, using

from wherry.api.objects import Key, annotations_of, clone, dig, is_deleting, key_of, name_of
from wherry.client.cache import Cache
from wherry.controllers.volumes import binding, ephemeral, protection, reclaiming
from wherry.controllers.volumes.steps import REST, Create, Delete, Patch
from wherry.rules import volumes as rules
from wherry.rules.volumes import DONE, IS_DEFAULT, ORDER_PREFIX, ORDERED, SELECTED_NODE

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
MADE = "pvc-uid-data"


def merged(old, change):
    if not isinstance(change, dict):
        return change
    new = {**(old or {}), **{key: merged((old or {}).get(key), v) for key, v in change.items()}}
    return {key: value for key, value in new.items() if value is not None}


class World:
    """An API that has versions and finalizers, and the two plans at work on it."""

    def __init__(self, *things):
        self.of = {kind: Cache() for kind in (CLAIM, VOLUME, "StorageClass", "Node")}
        self.versions, self.notes = itertools.count(10), set()
        self.add(*things)

    def add(self, *things):
        for thing in things:
            self.store(thing)
        return self.settle()

    def store(self, thing):
        thing = merged(thing, {"metadata": {"resourceVersion": str(next(self.versions))}})
        cache = self.of[thing["kind"]]
        is_gone = is_deleting(thing) and not thing["metadata"].get("finalizers")
        cache.remove(thing) if is_gone else cache.put(thing)

    def get(self, kind, name):
        return self.of[kind].get(Key("default" if kind == CLAIM else "", name))

    def change(self, kind, name, change):
        return self.add(merged(self.get(kind, name), change))

    def delete(self, kind, name):
        return self.add(deleting(self.get(kind, name)))

    def steps(self):
        storage = binding.Storage(self.of[VOLUME], self.of["StorageClass"], self.of["Node"])
        for claim in self.of[CLAIM].all():
            yield binding.plan(claim, storage)
        for volume in self.of[VOLUME].all():
            claim = self.of[CLAIM].get(rules.holder_of(volume))
            yield reclaiming.plan(volume, claim, self.get("Node", rules.folder_node(volume)))

    def take(self, step):
        if step.note:
            self.notes.add(step.note.reason)
        match step.write:
            case Create(kind, new) if not self.get(kind.name, name_of(new)):
                self.store(merged(a_volume(name_of(new), local={}), new))
            case Patch(kind, thing, change) if self.get(kind.name, name_of(thing)) == thing:
                self.store(merged(thing, clone(change)))
            case Delete(kind, thing) if self.get(kind.name, name_of(thing)) == thing:
                self.store(deleting(thing))

    def settle(self):
        for _ in range(200):
            for step in (steps := list(self.steps())):
                self.take(step)
            if not any(step.write for step in steps):
                return self
        raise AssertionError("it never stops writing")

    def phase(self, kind, name):
        return dig(self.get(kind, name), "status.phase")

    def volume_of(self, name="data"):
        claim = self.get(CLAIM, name)
        return claim["spec"]["volumeName"] if claim["status"]["phase"] == "Bound" else None

    def order(self):
        return annotations_of(self.get("Node", "a")).get(ORDER_PREFIX + MADE)

    def answer(self, text):
        return self.change("Node", "a", {"metadata": {"annotations": {ORDER_PREFIX + MADE: text}}})


def provisioned(**fields):
    claim = a_claim(storageClassName="late", notes={SELECTED_NODE: "a"})
    return World(a_node("a"), a_class(**fields), claim)


MANY = ["ReadWriteOnce", "ReadWriteMany"]
KEPT = {"namespace": "default", "name": "data"}
MATCHES = {
    "the smallest that is enough": (
        {},
        [a_volume("s", "1Mi"), a_volume("l", "9Gi"), a_volume()],
        "v",
    ),
    "no more modes than needed": ({}, [a_volume("m", accessModes=MANY), a_volume("v", "2Gi")], "v"),
    "every mode asked for": ({"accessModes": MANY}, [a_volume()], None),
    "its own class": ({}, [a_volume(storageClassName="fast")], None),
    "its own volume mode": ({}, [a_volume(volumeMode="Block")], None),
    "its selector": (
        {"selector": {"matchLabels": {"a": "b"}}},
        [a_volume(), a_volume("w", labels={"a": "b"})],
        "w",
    ),
    "one reserved for it": ({}, [a_volume(), a_volume("w", "9Gi", claimRef=KEPT)], "w"),
    "none reserved for another": ({}, [a_volume(claimRef={**KEPT, "name": "other"})], None),
    "not its predecessor's": ({}, [a_volume(claimRef={**KEPT, "uid": "earlier"})], None),
    "the one that it names": ({"volumeName": "w"}, [a_volume(), a_volume("w", "9Gi")], "w"),
    "unless that is too small": ({"volumeName": "v"}, [a_volume("v", "1Mi")], None),
}


@pytest.mark.parametrize(("spec", "volumes", "expected"), MATCHES.values(), ids=MATCHES)
def test_a_claim_gets(spec, volumes, expected):
    assert World(*volumes, a_claim(**spec)).volume_of() == expected


@pytest.mark.parametrize("seed", range(30))
def test_late_lost_and_repeated_writes_never_put_two_claims_on_one_volume(seed):
    dice, world, planned = random.Random(seed), World(a_node(), a_class("now", waits=False)), []
    arrivals = [a_volume(f"v{n}", dice.choice(["1Gi", "2Gi"])) for n in range(4)]
    arrivals += [a_claim(f"c{n}") for n in range(5)] + [a_claim("named", volumeName="v0")]
    arrivals += [a_claim(f"d{n}", storageClassName="now") for n in range(2)]
    for thing in dice.sample(arrivals, len(arrivals)):
        world.store(thing)
        for _ in range(8):
            planned += [step for step in world.steps() if step.write]
            if planned:
                world.take(dice.choice(planned[-12:]))
    claims = world.settle().of[CLAIM].all()
    bound = {world.volume_of(name_of(each)): key_of(each) for each in claims}
    bound.pop(None)
    assert bound == {name_of(each): rules.holder_of(each) for each in world.of[VOLUME].all()}
    assert [each["status"]["phase"] for each in claims].count("Bound") == len(bound) == 6
    assert "ClaimMisbound" not in world.notes


def test_a_claim_is_lost_with_its_volume_and_takes_no_other():
    world = World(a_volume(), a_claim())
    volume = world.get(VOLUME, "v")
    world.of[VOLUME].remove(volume)
    assert world.add(a_volume("w")).phase(CLAIM, "data") == "Lost"
    assert world.add(volume).volume_of() == "v"


def test_a_volume_in_use_is_deleted_only_after_its_claim():
    world = World(a_volume(), a_claim()).delete(VOLUME, "v")
    assert world.phase(VOLUME, "v") == "Bound"
    assert world.delete(CLAIM, "data").get(VOLUME, "v") is None


def test_a_claim_without_a_class_gets_a_default_that_comes_later():
    world = World(a_node(), a_claim(), a_claim("plain", storageClassName=""))
    world.add(a_class(waits=False, notes={IS_DEFAULT: "true"}))
    assert (world.volume_of(), world.volume_of("plain")) == (MADE, None)


def test_an_immediate_class_spreads_its_volumes_over_nodes_that_pods_can_use():
    nodes = a_node("a", ready="False"), a_node("b", taints=[taint("x")]), a_node("c"), a_node("d")
    world = World(*nodes, a_class(waits=False))
    for name in "xy":
        world.add(a_claim(name, storageClassName="late"))
    assert sorted(map(rules.folder_node, world.of[VOLUME].all())) == ["c", "d"]


@pytest.mark.parametrize(
    ("provisioner", "spec", "reason"),
    [
        (rules.PROVISIONER, {"volumeMode": "Block"}, "ProvisioningFailed"),
        (rules.PROVISIONER, {"dataSourceRef": {"name": "other"}}, "ProvisioningFailed"),
        (rules.NO_PROVISIONER, {}, "ProvisioningFailed"),
        ("example.com/disks", {}, "ExternalProvisioning"),
    ],
)
def test_what_we_cannot_provision_stays_pending_and_says_why(provisioner, spec, reason):
    claim = a_claim(storageClassName="late", **spec)
    world = World(a_node(), a_class(provisioner=provisioner, waits=False), claim)
    assert (world.notes, len(world.of[VOLUME].all())) == ({reason}, 0)


def test_a_selected_node_that_is_gone_is_given_back_to_the_scheduler():
    world = World(a_class(), a_claim(storageClassName="late", notes={SELECTED_NODE: "a"}))
    assert annotations_of(world.get(CLAIM, "data")) == {}


def test_a_provisioned_volume_grows_with_its_claim():
    change = {"spec": {"resources": {"requests": {"storage": "3Gi"}}}}
    claim = provisioned().change(CLAIM, "data", change).get(CLAIM, "data")
    assert claim["status"]["capacity"] == {"storage": "3Gi"}


@pytest.mark.parametrize("volume_first", [False, True])
def test_a_volume_stays_until_its_node_has_deleted_the_folder(volume_first):
    world = provisioned()
    if volume_first:
        assert world.delete(VOLUME, MADE).order() is None
    assert world.delete(CLAIM, "data").order() == ORDERED
    assert world.answer("disk error").phase(VOLUME, MADE) == "Released"
    assert "VolumeFailedDelete" in world.notes
    assert world.answer(DONE).get(VOLUME, MADE) is None


def test_an_order_is_withdrawn_if_the_volume_is_retained_after_all():
    world = provisioned().delete(CLAIM, "data")
    world.change(VOLUME, MADE, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    assert (world.order(), world.phase(VOLUME, MADE)) == (None, "Released")
    world.change(VOLUME, MADE, {"spec": {"claimRef": None}})
    assert world.phase(VOLUME, MADE) == "Available"


def test_a_volume_waits_for_a_node_that_is_gone_until_a_user_deletes_it():
    world = provisioned().delete("Node", "a").delete(CLAIM, "data")
    assert world.add(a_node("a")).order() == ORDERED
    assert world.delete("Node", "a").delete(VOLUME, MADE).get(VOLUME, MADE) is None


@pytest.mark.parametrize("path", ["/etc", f"{rules.STORAGE_FOLDER}/pvc-other"])
def test_a_volume_that_poses_as_provisioned_deletes_nothing(path):
    notes = {rules.PROVISIONED_BY: rules.PROVISIONER, SELECTED_NODE: "a"}
    volume = a_volume(MADE, notes=notes, policy="Delete", local={"path": path})
    world = World(a_node("a"), volume, a_claim()).delete(CLAIM, "data")
    assert (world.order(), world.phase(VOLUME, MADE)) == (None, "Failed")


def test_a_deleted_claim_is_held_by_placed_pods_only():
    claim = deleting(merged(a_claim(), {"metadata": {"finalizers": [rules.CLAIM_PROTECTION]}}))
    assert protection.plan(claim, [a_pod(volumes=using("data"), nodeName="a")]) == REST
    release = protection.plan(claim, [a_pod(volumes=using("data"))]).write
    assert release.change == {"metadata": {"finalizers": None}}


def test_an_ephemeral_claim_belongs_to_its_pod_and_a_namesake_is_refused():
    pod, claims = a_pod(volumes=[scratch_volume()]), Cache()
    ((_, made),) = (step.write for step in ephemeral.plan(pod, claims))
    assert (name_of(made), made["metadata"]["ownerReferences"][0]["uid"]) == ("p-scratch", "uid-p")
    claims.put(a_claim("p-scratch"))
    assert "pod is not owner" in next(ephemeral.plan(pod, claims)).note.message
