"""A pod's `resize` subresource: what the API server allows, and what a kubelet then does."""

import pytest
from support.kubelet import Pods, container, of, resize, sized

from wherry.api.errors import Forbidden, Invalid
from wherry.api.kinds import LIMIT_RANGES, PODS, RESOURCE_QUOTAS
from wherry.api.objects import condition, dig, key_of
from wherry.rules.resizing import PENDING, is_resizing
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def pods(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        yield Pods(control_plane.client, namespace, nodeName="node-3")


def has_cpu(amount):
    return lambda pod: of(pod, "resources.requests.cpu") == amount and not is_resizing(pod)


def waits(reason):
    return lambda pod: condition(pod, PENDING).get("reason") == reason


def test_a_container_restarts_only_for_what_its_policy_names(pods):
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    main = container(resources=sized(cpu="1", memory="1Gi"), resizePolicy=policy)
    pod = pods.ready(pods.create("web", main, restartPolicy="OnFailure"))

    resize(pods, pod, resources=sized(cpu="2"), image="ignored")
    pod = pods.until(pod, has_cpu("2"))
    assert (of(pod, "restartCount"), pod["spec"]["containers"][0]["image"]) == (0, main["image"])

    resize(pods, pod, resources=sized(memory="2Gi"))
    pod = pods.until(pod, lambda now: of(now, "restartCount") == 1 and of(now, "ready"))
    assert (of(pod, "resources.limits.memory"), is_resizing(pod)) == ("2Gi", False)


def test_a_resize_waits_for_room_and_a_hopeless_one_takes_none(pods):
    pod = pods.ready(pods.create("web", container(resources={"requests": {"cpu": "1"}})))
    resize(pods, pod, resources={"requests": {"cpu": "100"}})
    assert of(pods.until(pod, waits("Infeasible")), "allocatedResources.cpu") == "1"

    here = {"nodeName": None, "nodeSelector": {"kubernetes.io/hostname": "node-3"}}
    rival = pods.create("rival", container(resources={"requests": {"cpu": "20"}}), **here)
    pods.ready(rival)
    resize(pods, pod, resources={"requests": {"cpu": "20"}})
    pods.until(pod, waits("Deferred"))

    pods.client.delete(PODS, key_of(rival))
    pods.until(pod, has_cpu("20"))


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"resources": {"limits": {"cpu": "2"}}}, "QOS Class may not change"),
        ({"resources": {"limits": {"cpu": None}}}, "limits cannot be removed"),
        ({"resources": sized(**{"ephemeral-storage": "1Gi"})}, "only cpu and memory"),
        ({"name": "other", "image": "a"}, "may not be added"),
    ],
)
def test_what_a_resize_cannot_do(pods, changes, why):
    main = container(resources=sized(cpu="1", memory="1Gi"))
    with pytest.raises(Invalid, match=why):
        resize(pods, pods.create("web", main, nodeName="nowhere"), **changes)


def test_limit_ranges_and_quotas_hold(pods):
    client, metadata = pods.client, {"name": "team", "namespace": pods.namespace}
    pod = pods.create("web", container(resources=sized(cpu="1")))
    limits = [{"type": "Container", "max": {"cpu": "4"}}]
    client.create(LIMIT_RANGES, {"metadata": metadata, "spec": {"limits": limits}})
    quota = client.create(RESOURCE_QUOTAS, {"metadata": metadata, "spec": {"hard": {"cpu": "2"}}})

    def used():
        return dig(client.get(RESOURCE_QUOTAS, key_of(quota)), "status.used.cpu")

    eventually(lambda: used() == "1")
    for amount, why in ("5", "maximum cpu usage"), ("3", "exceeded quota"):
        with pytest.raises(Forbidden, match=why):
            resize(pods, pod, resources=sized(cpu=amount))
    for amount in "2", "500m":
        resize(pods, pod, resources=sized(cpu=amount))
        eventually(lambda amount=amount: used() == amount)
