"""Deployments and ReplicaSets, from the API through the scheduler to simulated nodes."""

import subprocess

import pytest
from support.workloads import rolling, template, workload_spec

from wherry.api.kinds import DEPLOYMENTS, EVENTS, PODS, REPLICA_SETS, SERVICE_ACCOUNTS
from wherry.api.objects import condition, controller_of, dig, key_of, labels_of, name_of, uid_of
from wherry.rules.pods import is_alive, is_finished, is_ready
from wherry.rules.rollouts import revision_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays


@pytest.fixture
def client(control_plane):
    return control_plane.client


@pytest.fixture
def namespace(client):
    with scratch_namespace(client) as name:
        yield name


def create(client, namespace, kind, replicas, **spec):
    metadata = {"namespace": namespace, "name": "web"}
    return client.create(kind, {"metadata": metadata, "spec": workload_spec(replicas, **spec)})


def alive(client, namespace):
    return list(filter(is_alive, client.list(PODS, namespace=namespace).items))


def rolled_out(client, deployment):
    def complete():
        now = client.get(DEPLOYMENTS, key_of(deployment))
        assert dig(now, "status.observedGeneration") == now["metadata"]["generation"]
        assert condition(now, "Progressing").get("reason") == "NewReplicaSetAvailable"
        for field in "replicas", "updatedReplicas", "availableReplicas":
            assert now["status"].get(field) == now["spec"]["replicas"]
        return now

    return eventually(complete)


def history(client, namespace, change):
    """The namespace's pods as they stood after each event, from before `change()` to after it."""
    before = client.list(PODS, namespace=namespace)
    change()
    marker = {"metadata": {"namespace": namespace, "name": "end"}, "spec": template()["spec"]}
    client.create(PODS, marker)
    pods = {name_of(pod): pod for pod in before.items}
    for event in client.watch(PODS, before.version, namespace=namespace):
        if event.type != "BOOKMARK":
            if name_of(event.object) == "end":
                return
            pods[name_of(event.object)] = None if event.type == "DELETED" else event.object
            yield list(filter(None, pods.values()))


def test_a_rolling_update_keeps_its_limits_pod_by_pod_and_then_all_is_quiet(client, namespace):
    web = rolled_out(client, create(client, namespace, DEPLOYMENTS, 4, strategy=rolling(1, 1)))
    assert revision_of(web) == 1

    def update():
        rolled_out(
            client, client.patch(DEPLOYMENTS, key_of(web), {"spec": {"template": template("2")}})
        )

    states = [list(filter(is_alive, pods)) for pods in history(client, namespace, update)]
    assert max(map(len, states)) <= 5
    assert min(sum(map(is_ready, pods)) for pods in states) >= 3
    assert [labels_of(pod)["version"] for pod in states[-1]] == ["2"] * 4

    def snapshot():
        return [
            client.list(kind, namespace=namespace).items for kind in (DEPLOYMENTS, REPLICA_SETS)
        ]

    settled = snapshot()
    stays(lambda: snapshot() == settled, 1)
    reasons = {each["reason"] for each in client.list(EVENTS, namespace=namespace).items}
    assert reasons >= {"ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete"}


def test_recreate_never_has_two_versions_at_once(client, namespace):
    web = rolled_out(
        client, create(client, namespace, DEPLOYMENTS, 2, strategy={"type": "Recreate"})
    )

    def update():
        rolled_out(
            client, client.patch(DEPLOYMENTS, key_of(web), {"spec": {"template": template("2")}})
        )

    versions = [
        {labels_of(pod)["version"] for pod in pods if not is_finished(pod)}
        for pods in history(client, namespace, update)
    ]
    assert (max(map(len, versions)), versions[-1]) == (1, {"2"})


def test_kubectl_rolls_back_to_the_same_replica_set(control_plane, kubectl, client, namespace):
    def run(*words):
        command = [kubectl, "--kubeconfig", control_plane.kubeconfig, "-n", namespace, *words]
        subprocess.run(command, check=True, timeout=60)

    web = rolled_out(client, create(client, namespace, DEPLOYMENTS, 1))
    (first,) = client.list(REPLICA_SETS, namespace=namespace).items
    run("rollout", "restart", "deployment/web")
    rolled_out(client, web)
    run("rollout", "undo", "deployment/web")
    run("rollout", "status", "deployment/web")
    now = client.get(REPLICA_SETS, key_of(first))
    assert (revision_of(now), now["spec"]["replicas"]) == (3, 1)


def test_a_stalled_rollout_misses_its_deadline_and_stays_available(client, namespace):
    key = key_of(rolled_out(client, create(client, namespace, DEPLOYMENTS, 2)))
    stalling = {"progressDeadlineSeconds": 1, "template": template("2", schedulerName="nobody")}
    client.patch(DEPLOYMENTS, key, {"spec": stalling})

    def timed_out():
        now = client.get(DEPLOYMENTS, key)
        assert condition(now, "Progressing")["reason"] == "ProgressDeadlineExceeded"
        return [now["status"].get(each) for each in ("replicas", "availableReplicas")] == [3, 2]

    eventually(timed_out)


def test_a_name_that_is_taken_raises_the_collision_count(client, namespace):
    web = rolled_out(client, create(client, namespace, DEPLOYMENTS, 1))
    (first,) = client.list(REPLICA_SETS, namespace=namespace).items
    client.patch(REPLICA_SETS, key_of(first), {"spec": {"template": {"spec": {"hostname": "x"}}}})
    eventually(lambda: dig(rolled_out(client, web), "status.collisionCount") == 1)
    assert len(client.list(REPLICA_SETS, namespace=namespace).items) == 2


def test_refused_pods_are_reported_until_they_are_accepted(client, namespace):
    web = create(client, namespace, DEPLOYMENTS, 2, template=template(serviceAccountName="late"))
    failure = eventually(lambda: condition(client.get(DEPLOYMENTS, key_of(web)), "ReplicaFailure"))
    assert (failure["reason"], "late" in failure["message"]) == ("FailedCreate", True)
    client.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": namespace, "name": "late"}})
    assert not condition(rolled_out(client, web), "ReplicaFailure")


def test_a_replica_set_adopts_a_matching_pod_and_releases_it_when_relabelled(client, namespace):
    metadata = {**template()["metadata"], "namespace": namespace, "name": "stray"}
    stray = key_of(client.create(PODS, {**template(), "metadata": metadata}))
    web = create(client, namespace, REPLICA_SETS, 2)
    assert eventually(lambda: controller_of(client.get(PODS, stray)))["uid"] == uid_of(web)
    eventually(lambda: len(alive(client, namespace)) == 2)
    client.patch(PODS, stray, {"metadata": {"labels": {"app": "debug"}}})
    eventually(lambda: len(alive(client, namespace)) == 3)
    assert not controller_of(client.get(PODS, stray))


def test_a_manager_killed_amid_its_creates_makes_no_more_than_are_missing(
    control_plane, client, namespace
):
    parked = template(schedulerName="nobody")

    def scale_up():
        web = create(client, namespace, REPLICA_SETS, 150, template=parked)
        eventually(lambda: alive(client, namespace))
        control_plane.kill("controllers")
        control_plane.start("controllers")
        eventually(lambda: dig(client.get(REPLICA_SETS, key_of(web)), "status.replicas") == 150)

    assert max(map(len, history(client, namespace, scale_up))) == 150
