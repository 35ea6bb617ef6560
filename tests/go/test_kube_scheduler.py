"""Kubernetes' own scheduler, unchanged, beside ours."""

import re

import pytest
from support.clients import FILES, installed
from support.kubelet import Pods, container
from support.tar_images import program_image

from wherry.api.kinds import EVENTS, LEASES, NODES, PERSISTENT_VOLUME_CLAIMS, PODS
from wherry.api.objects import Key, condition, dig, name_of
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def pods(kube_scheduler, cluster, docker_engine, namespace, run):
    """Pods that ask for the second scheduler."""
    image = program_image(docker_engine, kube_scheduler)
    with installed(run, FILES / "second-scheduler.yaml", image=image):
        run("rollout", "status", "deployment/second", "--timeout=300s")
        yield Pods(cluster.client, namespace, schedulerName="second")
        print(run.attempt("logs", "--selector=app=second", "--tail=-1"))


def test_it_binds_pods_explains_itself_and_hands_over_the_lead(cluster, namespace, run, pods):
    client = cluster.client

    def leader():
        holder = dig(client.get(LEASES, Key(namespace, "second")), "spec.holderIdentity")
        return holder and holder.partition("_")[0]

    def placed_by(pod):
        fields = f"involvedObject.name={name_of(pod)},reason=Scheduled"
        (event,) = eventually(lambda: client.list(EVENTS, namespace=namespace, fields=fields).items)
        return event["reportingInstance"]

    def troubles():
        log = run("logs", "--selector=app=second", "--tail=-1")
        found = re.findall(r"^[WEF]\d{4} .*|.*Warning.*", log, re.MULTILINE)
        # It says the first in any pod. Two copies that start together race for the Lease.
        return [x for x in found if not re.search("Neither --kubeconfig|already exists", x)]

    first = eventually(leader)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"metadata": {"name": "data", "namespace": namespace}, "spec": spec}
    client.create(PERSISTENT_VOLUME_CLAIMS, claim)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    keeper = pods.ready(pods.create("keeper", volumes=volumes))
    assert placed_by(keeper) == f"second-{first}"

    greedy = pods.create("greedy", container(resources={"requests": {"cpu": "9999"}}))
    greedy = pods.until(greedy, lambda pod: condition(pod, "PodScheduled"))
    assert "Insufficient cpu" in condition(greedy, "PodScheduled")["message"]
    assert "Insufficient cpu" in eventually(lambda: pods.events(greedy).get("FailedScheduling"))
    assert troubles() == []

    client.delete(PODS, Key(namespace, first))
    second = eventually(lambda: (now := leader()) != first and now, 60)
    node = name_of(client.list(NODES).items[-1])
    picky = pods.ready(pods.create("picky", nodeSelector={"kubernetes.io/hostname": node}))
    assert (picky["spec"]["nodeName"], placed_by(picky)) == (node, f"second-{second}")
    run("rollout", "status", "deployment/second", "--timeout=300s")
    pods.gone({"metadata": {"name": first, "namespace": namespace}})
    assert troubles() == []
