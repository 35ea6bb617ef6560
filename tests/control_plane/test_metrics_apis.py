"""The metrics APIs and `top`, through the API server, on simulated pods that pretend."""

import pytest
from support.commands import run_kubectl, run_wherry
from support.metrics import a_pod, custom

from wherry.api.errors import BadRequest, MethodNotAllowed, NotFound, Unavailable
from wherry.api.kinds import API_SERVICES, EVENTS, NAMESPACES, PODS, SERVICES
from wherry.api.metrics import NODE_METRICS, POD_METRICS, built_in_service
from wherry.api.objects import Key, holds, name_of
from wherry.api.quantity import parse_quantity
from wherry.client.protocol import Request
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

CUSTOM = "custom.metrics.k8s.io"


def pretending(usage, metrics):
    return {
        "wherry.dev/simulated-usage": usage,
        "wherry.dev/simulated-metrics": metrics,
        "prometheus.io/scrape": "true",
    }


@pytest.fixture(scope="module")
def client(control_plane):
    return control_plane.client


@pytest.fixture(scope="module")
def namespace(client):
    web, queues = {"app": "web"}, 'waiting{queue="a"} 7\nwaiting{queue="b"} 0.5\nhits_total 9'
    pods = {  # Half a millicore below a whole one, so that rounding up is steady.
        "web-1": (pretending("cpu=249500u,memory=64Mi", queues), web),
        "web-2": (pretending("cpu=499500u,memory=32Mi", 'waiting{queue="a"} 1'), web),
        "exporter": (pretending("cpu=0,memory=1Mi", 'errors{service="outside"} 3'), {}),
        "garbled": (pretending("cpu=0,memory=2Mi", "<html>"), {}),
        "plain": ({}, web),
    }
    with scratch_namespace(client) as name:
        for pod, (annotations, labels) in pods.items():
            client.create(PODS, a_pod(name, pod, annotations, labels))
        for service, selector in ("web", web), ("outside", None):
            metadata = {"namespace": name, "name": service}
            spec = {"selector": selector, "ports": [{"port": 80}]}
            client.create(SERVICES, {"metadata": metadata, "spec": spec})
        eventually(lambda: len(client.list(POD_METRICS, namespace=name).items) == 4, 60)
        eventually(lambda: custom(client, name, "pods/*/hits"), 60)
        yield name


def test_usage_is_served_with_selectors(client, namespace):
    def names(**where):
        return list(map(name_of, client.list(POD_METRICS, namespace=namespace, **where).items))

    assert names(labels="app=web") == ["web-1", "web-2"]
    assert names(fields="metadata.name=exporter") == ["exporter"]
    (container,) = client.get(POD_METRICS, Key(namespace, "web-1"))["containers"]
    assert float(parse_quantity(container["usage"]["cpu"])) == pytest.approx(0.2495, rel=0.001)
    assert container["usage"]["memory"] == "64Mi"
    nodes = client.list(NODE_METRICS).items
    assert sum(parse_quantity(each["usage"]["memory"]) for each in nodes) >= 99 << 20
    with pytest.raises(NotFound, match=f'pods.metrics.k8s.io "{namespace}/plain" not found'):
        client.get(POD_METRICS, Key(namespace, "plain"))
    for where in {"labels": "a in ("}, {"fields": "spec.nodeName=node-1"}:
        with pytest.raises(BadRequest):
            names(**where)
    with pytest.raises(MethodNotAllowed):
        client.delete(POD_METRICS, Key(namespace, "web-1"))


@pytest.mark.parametrize(
    "line",
    [
        "pod",
        "pods -l app=web --sort-by=cpu --no-headers",
        "po web-1 --containers",
        "pod -A -l app=web --containers --sum --sort-by memory",
        "pod -l app=none",
        "node node-9",
        "nodes --show-capacity",
    ],
)
def test_top_prints_what_kubectl_prints(control_plane, namespace, kubectl, line):
    words = ["top", *line.split(), "--kubeconfig", control_plane.kubeconfig, "-n", namespace]

    def alike():
        ours, theirs = run_wherry(*words), run_kubectl(kubectl, *words)
        assert ours.out.splitlines() == [each.rstrip() for each in theirs.out.splitlines()]
        assert (ours.code, ours.err) == (theirs.code, theirs.err)
        return ours.out or ours.err

    eventually(alike)


def test_get_shows_a_table(control_plane, namespace):
    words = ["--kubeconfig", control_plane.kubeconfig, "-n", namespace]
    head, row = run_wherry("get", "pods.metrics.k8s.io", "exporter", *words).out.splitlines()
    assert head.split() == ["NAME", "CPU", "MEMORY", "WINDOW"]
    assert row.split()[:3] == ["exporter", "0", "1Mi"]


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_custom_metrics_of_pods_and_of_other_objects(client, namespace, version):
    def values(path, **query):
        return custom(client, namespace, path, version, **query)

    assert values("pods/*/waiting", labelSelector="app=web") == {"web-1": "7500m", "web-2": "1"}
    assert values("pods/%2A/waiting", metricLabelSelector="queue=b") == {"web-1": "500m"}
    assert values("pods/web-1/hits_per_second") == {"web-1": "0"}
    assert values("services/web/waiting", metricLabelSelector="queue=a") == {"web": "8"}
    assert values("services/*/errors") == {"outside": "3"}
    assert values("metrics/waiting") == {namespace: "8500m"}
    with pytest.raises(NotFound, match='services "absent" not found'):
        values("services/absent/waiting")

    def listed():
        resources = client.send(Request("GET", f"/apis/{CUSTOM}/{version}"))["resources"]
        return {"pods/hits", "services/waiting"} <= {each["name"] for each in resources}

    eventually(listed)


def test_garbage_is_explained_in_the_answer_and_in_an_event(client, namespace):
    why = "line 1 is not in Prometheus' format: '<html>'"
    with pytest.raises(NotFound, match=why):
        custom(client, namespace, "pods/garbled/waiting")
    up = custom(client, namespace, "pods/*/up")
    assert up == {"exporter": "1", "garbled": "0", "web-1": "1", "web-2": "1"}
    (event,) = eventually(
        lambda: client.list(EVENTS, namespace=namespace, fields="reason=FailedScrape").items
    )
    assert (event["involvedObject"]["name"], why in event["message"]) == ("garbled", True)


def an_adapter(group):
    service = built_in_service(group, "v1beta1")
    service["spec"] |= {"service": {"namespace": "default", "name": "adapter"}}
    return service


def test_an_adapter_takes_over_the_whole_group_until_it_is_removed(client, namespace):
    def versions():
        return [e["version"] for e in client.send(Request("GET", f"/apis/{CUSTOM}"))["versions"]]

    assert versions() == ["v1beta2", "v1beta1"]
    adapter = client.create(API_SERVICES, an_adapter(CUSTOM))
    try:
        eventually(lambda: versions() == ["v1beta1"])
        with pytest.raises(Unavailable):
            custom(client, namespace, "pods/web-2/waiting", "v1beta1")
        with scratch_namespace(client) as deleted:
            pass
        eventually(lambda: not client.find(NAMESPACES, Key("", deleted)))
    finally:
        client.delete(API_SERVICES, Key("", name_of(adapter)))
    assert eventually(lambda: custom(client, namespace, "pods/web-2/waiting")) == {"web-2": "1"}


def test_metrics_server_can_be_applied_over_ours_which_comes_back(client):
    key, theirs = Key("", "v1beta1.metrics.k8s.io"), an_adapter("metrics.k8s.io")
    eventually(lambda: holds(client.get(API_SERVICES, key), "Available"))
    client.patch(API_SERVICES, key, theirs)
    try:
        eventually(lambda: not holds(client.get(API_SERVICES, key), "Available"))
        assert client.get(API_SERVICES, key)["spec"]["service"]["name"] == "adapter"
    finally:
        client.delete(API_SERVICES, key)
    eventually(lambda: client.list(NODE_METRICS).items)
