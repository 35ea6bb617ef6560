"""The autoscalers in a live control plane, whose simulated pods pretend their usage.

A sample comes every five seconds, so all workloads start together, and each test awaits its own.
"""

import json

import pytest
import yaml
from support.access import access_to, rule
from support.autoscalers import (
    EVERY_METRIC,
    HASTY,
    WEB,
    Scaling,
    horizontal,
    of_metric,
    of_resource,
)
from support.commands import ageless, run_kubectl, run_wherry

from wherry.api.kinds import (
    CUSTOM_RESOURCE_DEFINITIONS,
    DEPLOYMENTS,
    HORIZONTAL_POD_AUTOSCALERS,
    HORIZONTAL_POD_AUTOSCALERS_V1,
    PODS,
    Kind,
)
from wherry.api.objects import Key, holds, key_of, name_of
from wherry.api.sizing import USAGE_HISTORIES, VERTICAL_POD_AUTOSCALERS
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(240)

USAGE = "wherry.dev/simulated-usage"
USING = {USAGE: "cpu=200m,memory=100Mi"}
QUEUED = {"wherry.dev/simulated-metrics": "queue_length 30", "prometheus.io/scrape": "true"}
MEMORY = of_resource("memory", averageUtilization=50)
REQUESTS = {"requests": {"cpu": "100m", "memory": "100Mi"}}
HERDS = Kind("autoscaling.test/v1", "Herd", "herds")


def definition(kind, **subresources):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    approval = {"api-approved.kubernetes.io": "https://github.com/kubernetes/kubernetes/pull/63797"}
    return {
        "metadata": {"name": kind.resource, "annotations": approval},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version | {"subresources": subresources}],
        },
    }


@pytest.fixture(scope="module")
def scaling(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        scaling = Scaling(control_plane, namespace)
        scaling.deploy("busy", annotations=USING, resources=REQUESTS)
        scaling.autoscale("busy", MEMORY, maxReplicas=2)
        scaling.deploy("queued", annotations=QUEUED)
        scaling.autoscale("queued", of_metric("Pods", averageValue="10"), maxReplicas=3)
        scaling.deploy("silent", 2, resources=REQUESTS)
        scaling.autoscale("silent", MEMORY)
        scaling.deploy("vague", 2, USING)
        scaling.autoscale("vague", MEMORY, of_metric("External", value="1"))
        scaling.deploy("sized", 1, USING, resources=REQUESTS | {"limits": {"cpu": "200m"}})
        scaling.size("sized")
        yield scaling


def test_it_says_what_is_missing_and_holds_the_replicas(scaling):
    scaling.says("vague", "missing request for memory in container app of Pod vague-")
    scaling.says("vague", "an adapter must serve it")
    scaling.says("silent", "no recent value for pods silent-")
    assert (scaling.replicas("vague"), scaling.replicas("silent")) == (2, 2)
    scaling.autoscale("nothing")
    scaling.says("nothing", 'deployments.apps "nothing" not found')
    scaling.autoscale("rival", scaleTargetRef=WEB | {"name": "vague"})
    scaling.says("rival", "controlled by multiple HPAs: rival, vague")


def test_it_scales_up_and_down_with_usage(scaling):
    scaling.reaches("busy", 2)
    eventually(lambda: "ceil(1 pod * 100% / 50%) = 2" in scaling.events("SuccessfulRescale"))
    for pod in eventually(lambda: len(pods := scaling.pods("busy")) == 2 and pods):
        idle = {"metadata": {"annotations": {USAGE: "cpu=1m,memory=10Mi"}}}
        scaling.client.patch(PODS, key_of(pod), idle)
    scaling.reaches("busy", 1)


def test_it_scales_on_a_custom_metric(scaling):
    scaling.reaches("queued", 3)


def test_it_scales_a_custom_kind(scaling):
    paths = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    scale = paths | {"labelSelectorPath": ".spec.selector"}
    client, key = scaling.client, scaling.key("herd")
    scaling.deploy("animal", 1, USING, resources=REQUESTS)
    client.create(CUSTOM_RESOURCE_DEFINITIONS, definition(HERDS, scale=scale))
    try:
        head = {"apiVersion": HERDS.api_version, "kind": HERDS.name}
        herd = head | {"metadata": key._asdict(), "spec": {"size": 1, "selector": "app=animal"}}
        eventually(lambda: client.create(HERDS, herd))
        scaling.autoscale("herd", MEMORY, scaleTargetRef=head | {"name": "herd"})
        eventually(lambda: client.get(HERDS, key)["spec"]["size"] == 2, 120)
    finally:
        client.delete(CUSTOM_RESOURCE_DEFINITIONS, Key("", HERDS.resource))


def test_a_new_pod_gets_the_recommendation(scaling):
    target = eventually(lambda: scaling.recommended("sized"), 120)["target"]
    assert target["memory"] == "115Mi"
    assert 225 <= int(target["cpu"].removesuffix("m")) <= 240
    (old,) = scaling.pods("sized")
    assert old["spec"]["containers"][0]["resources"]["requests"] == REQUESTS["requests"]
    scaling.client.delete(PODS, key_of(old))
    (new,) = eventually(lambda: [p for p in scaling.pods("sized") if name_of(p) != name_of(old)])
    resources = new["spec"]["containers"][0]["resources"]
    assert resources["requests"]["memory"] == "115Mi"
    assert int(resources["limits"]["cpu"][:-1]) == 2 * int(resources["requests"]["cpu"][:-1])


def test_rightsize_needs_no_autoscaler_and_shows_only_what_the_caller_may_read(scaling, tmp_path):
    eventually(lambda: scaling.rightsize()["vague"]["data"]["samples"], 120)
    rows = [line.split() for line in scaling.wherry("rightsize").out.splitlines()]
    memory = ["deployment/vague", "app", "memory", "-", "-", "100Mi", "100Mi", "115Mi", "173Mi"]
    assert memory in [row[:9] for row in rows]
    assert scaling.namespace in scaling.wherry("rightsize", "-A").out

    with access_to(scaling.cluster) as access:
        histories = rule("list", "usagehistories", USAGE_HISTORIES.group)
        access.account("reader", histories, rule("list", "deployments", "apps"))
        Scaling(scaling.cluster, access.namespace).deploy("own", 0)
        config = yaml.safe_load(scaling.cluster.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": access.token("reader").json()["status"]["token"]}
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        own = run_wherry("--kubeconfig", path, "-n", access.namespace, "rightsize")
        assert "deployment/own" in own.out
        assert "you may not list pods" in own.err
        everything = run_wherry("--kubeconfig", path, "rightsize", "-A")
        assert (everything.code, everything.out) == (1, "")
        assert "Forbidden" in everything.err


def test_a_chart_can_bring_and_remove_the_definition_of_the_vertical_autoscaler(scaling):
    client, key = scaling.client, Key("", VERTICAL_POD_AUTOSCALERS.resource)
    client.create(CUSTOM_RESOURCE_DEFINITIONS, definition(VERTICAL_POD_AUTOSCALERS, status={}))
    try:
        eventually(lambda: holds(client.get(CUSTOM_RESOURCE_DEFINITIONS, key), "Established"))
        eventually(lambda: scaling.recommended("sized"), 120)
    finally:
        client.delete(CUSTOM_RESOURCE_DEFINITIONS, key)
    eventually(lambda: not client.find(CUSTOM_RESOURCE_DEFINITIONS, key))
    assert scaling.recommended("sized")


def test_a_restart_loses_no_history_and_scales_nothing_down(scaling):
    def samples():
        return scaling.rightsize()["sized"]["data"]["samples"]

    before = eventually(samples, 120)
    scaling.reaches("queued", 3)
    scaling.cluster.kill("controllers")
    try:
        nothing = {"status": {"recommendation": None}}
        key = scaling.key("sized")
        scaling.client.patch(VERTICAL_POD_AUTOSCALERS, key, nothing, subresource="status")
        for pod in scaling.pods("sized"):
            scaling.client.patch(PODS, key_of(pod), {"metadata": {"annotations": {USAGE: None}}})
        nothing = {"status": {"conditions": None}}
        key = scaling.key("silent")
        scaling.client.patch(HORIZONTAL_POD_AUTOSCALERS, key, nothing, subresource="status")
    finally:
        scaling.cluster.start("controllers")
    assert eventually(lambda: scaling.recommended("sized"), 60)["target"]["memory"] == "115Mi"
    assert samples() >= before
    scaling.says("silent", "FailedGetResourceMetric")
    assert (scaling.replicas("silent"), scaling.replicas("queued")) == (2, 3)


def test_a_history_ends_with_its_workload(scaling):
    def names():
        found = scaling.client.list(USAGE_HISTORIES, namespace=scaling.namespace).items
        return {each["workload"]["name"] for each in found}

    eventually(lambda: names() >= {"busy", "vague"}, 120)
    scaling.client.delete(DEPLOYMENTS, scaling.key("busy"))
    scaling.client.delete(DEPLOYMENTS, scaling.key("vague"), propagation="Orphan")
    eventually(lambda: not names() & {"busy", "vague"}, 60)


def test_a_client_of_v1_loses_nothing(api_server):
    client = api_server.client
    with scratch_namespace(client) as namespace:
        sent = horizontal(*EVERY_METRIC, namespace=namespace, behavior=HASTY)
        made = client.create(HORIZONTAL_POD_AUTOSCALERS, sent)
        old = client.get(HORIZONTAL_POD_AUTOSCALERS_V1, key_of(made))
        old["spec"]["maxReplicas"] = 7
        client.replace(HORIZONTAL_POD_AUTOSCALERS_V1, old)
        after = client.get(HORIZONTAL_POD_AUTOSCALERS, key_of(made))
        assert after["spec"] == made["spec"] | {"maxReplicas": 7}
        assert "annotations" not in after["metadata"]


def test_the_commands_print_what_kubectl_prints(api_server, kubectl, tmp_path):
    client = api_server.client
    with scratch_namespace(client) as namespace:
        Scaling(api_server, namespace).deploy("web")
        sent = horizontal(*EVERY_METRIC, name="all", namespace=namespace, behavior=HASTY)
        cpu = {"name": "cpu", "current": {"averageUtilization": 4, "averageValue": "3m"}}
        unread = [{"type": ""}] * (len(EVERY_METRIC) - 1)
        status = {
            "currentMetrics": [{"type": "Resource", "resource": cpu}, *unread],
            "conditions": [
                {"type": "AbleToScale", "status": "True", "reason": "R", "message": "m"}
            ],
        }
        key = key_of(client.create(HORIZONTAL_POD_AUTOSCALERS, sent))
        client.patch(HORIZONTAL_POD_AUTOSCALERS, key, {"status": status}, subresource="status")
        flags = ["--kubeconfig", api_server.kubeconfig, "-n", namespace]
        for line in (
            "autoscale deploy web --max=3 --dry-run=server",
            "autoscale deploy/web --name=b --max=3 --cpu=500 --memory=60% --dry-run=client -oyaml",
            "autoscale deploy web --min=2 --max=1",
            "autoscale deploy web --max=1 --cpu=x",
            "describe hpa all",
            "get hpa",
        ):
            theirs = run_kubectl(kubectl, f"--cache-dir={tmp_path}", *flags, *line.split())
            assert str(ageless(run_wherry(*flags, *line.split()))) == str(ageless(theirs))
        made = run_wherry(*flags, "autoscale", "deploy", "web", "--max=3", "--cpu-percent=40")
        assert made.out == "horizontalpodautoscaler.autoscaling/web autoscaled\n"
        refused = run_wherry(*flags, "autoscale", "serviceaccount/default", "--max=3")
        assert "cannot autoscale a ServiceAccount" in refused.err
