"""Claims through the real API server, binder and scheduler, on simulated nodes."""

from contextlib import suppress

import pytest
from support.placement import a_pod, unstored
from support.storage import a_claim, a_class, a_volume, scratch_volume, using

from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.kinds import PODS, STORAGE_CLASSES
from wherry.api.objects import Key, annotations_of, condition, is_deleting, key_of, name_of
from wherry.rules.pods import is_ready, node_name
from wherry.rules.volumes import IS_DEFAULT, NO_PROVISIONER, SELECTED_NODE, folder_node
from wherry.testing.clusters import local_cluster
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays

KINDS = {kind.name: kind for kind in (CLAIMS, VOLUMES, PODS, STORAGE_CLASSES)}


class Desk:
    """Makes things in one namespace, and remembers those outside it."""

    def __init__(self, client, namespace):
        self.client, self.namespace, self.outside = client, namespace, []

    def make(self, thing):
        kind, sent = KINDS[thing["kind"]], unstored(thing)
        if kind.namespaced:
            sent["metadata"]["namespace"] = self.namespace
        else:
            self.outside.append(sent)
        return self.client.create(kind, sent)

    def now(self, thing):
        return self.client.find(KINDS[thing["kind"]], key_of(thing))

    def until(self, thing, check):
        return eventually(lambda: (seen := self.now(thing)) and check(seen) and seen, 60)

    def delete(self, thing):
        with suppress(NotFound):
            self.client.delete(KINDS[thing["kind"]], key_of(thing))

    def volume_of(self, claim):
        bound = self.until(claim, lambda seen: seen["status"]["phase"] == "Bound")
        return self.client.get(VOLUMES, Key("", bound["spec"]["volumeName"]))


@pytest.fixture
def desk(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        yield (made := Desk(control_plane.client, namespace))
        for thing in made.outside:
            made.delete(thing)


def waits_for(text):
    return lambda pod: text in condition(pod, "PodScheduled").get("message", "")


def test_the_default_class_serves_a_pod_and_the_volume_goes_after_pod_and_claim(desk):
    pod = desk.make(a_pod(volumes=using("data")))
    desk.until(pod, waits_for('persistentvolumeclaim "data" not found'))
    volume = desk.volume_of(claim := desk.make(a_claim()))
    assert (volume["spec"]["storageClassName"], volume["status"]["phase"]) == ("standard", "Bound")
    assert node_name(desk.until(pod, is_ready)) == folder_node(volume)
    grown = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    with pytest.raises(Forbidden, match="must support resize"):
        desk.client.patch(CLAIMS, key_of(claim), grown)
    desk.delete(claim)
    stays(lambda: is_deleting(desk.now(claim)), 0.3)
    desk.delete(pod)
    eventually(lambda: not desk.now(claim) and not desk.now(volume), 60)


def test_an_ephemeral_volume_lives_as_long_as_its_pod(desk):
    pod = desk.until(desk.make(a_pod(volumes=[scratch_volume()])), is_ready)
    volume = desk.volume_of(a_claim("p-scratch", namespace=desk.namespace))
    desk.delete(pod)
    eventually(lambda: not desk.now(volume), 60)


def test_pods_that_come_together_get_a_local_volume_each_or_wait_for_one(desk):
    def add_volume(node):
        name = f"{desk.namespace}-{node}"
        desk.make(a_volume(name, on=node, storageClassName=desk.namespace))

    def homes():
        return sorted(node_name(desk.now(pod)) for pod in pods)

    desk.make(a_class(desk.namespace, NO_PROVISIONER))
    add_volume("node-1")
    add_volume("node-2")
    claims = [desk.make(a_claim(name, storageClassName=desk.namespace)) for name in "abc"]
    pods = [desk.make(a_pod(name, volumes=using(name))) for name in "abc"]
    eventually(lambda: homes() == ["", "node-1", "node-2"], 60)
    add_volume("node-3")
    eventually(lambda: homes() == ["node-1", "node-2", "node-3"], 60)
    for claim, pod in zip(claims, pods, strict=True):
        assert name_of(desk.volume_of(claim)).endswith(node_name(desk.now(pod)))


def test_another_provisioner_is_asked_may_refuse_and_is_waited_for(desk):
    def is_asked(claim):
        return {SELECTED_NODE, "volume.kubernetes.io/storage-provisioner"} <= {
            *annotations_of(claim)
        }

    desk.make(a_class(desk.namespace, "example.com/disks"))
    claim = desk.make(a_claim(storageClassName=desk.namespace))
    pod = desk.make(a_pod(volumes=using("data")))
    desk.until(claim, is_asked)
    desk.client.patch(CLAIMS, key_of(claim), {"metadata": {"annotations": {SELECTED_NODE: None}}})
    node = annotations_of(desk.until(claim, is_asked))[SELECTED_NODE]
    assert not node_name(desk.now(pod))
    desk.make(a_volume(desk.namespace, on=node, claimRef=key_of(claim)._asdict()))
    assert node_name(desk.until(pod, is_ready)) == node


def test_a_users_choice_of_default_wins_and_outlasts_a_restart(etcd, tmp_path):
    with local_cluster(tmp_path, only=["etcd", "apiserver"]) as running:
        desk = Desk(running.client, "default")

        def given(name):
            return desk.make(a_claim(name))["spec"].get("storageClassName")

        own = desk.make(a_class("own", notes={IS_DEFAULT: "true"}))
        assert given("first") == "own"
        desk.delete(own)
        unmarked = {"metadata": {"annotations": {IS_DEFAULT: "false"}}}
        running.client.patch(STORAGE_CLASSES, Key("", "standard"), unmarked)
        running.kill("apiserver")
        running.start("apiserver")
        eventually(lambda: running.client.get(STORAGE_CLASSES, Key("", "standard")), 60)
        assert given("second") is None
