"""Each component's /metrics, and the kubelet's statistics: who may read them, and what they say."""

import httpx
import pytest
from support.metrics import a_pod, account_token, families, grant

from wherry.api.extensions import kubelet_host_name
from wherry.api.kinds import ENDPOINTS, NODES, PODS
from wherry.api.metrics import CONTROLLERS_HOST_NAME, SCHEDULER_HOST_NAME
from wherry.api.objects import Key, dig, uid_of
from wherry.client.monitoring import address_in
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

USING = {"wherry.dev/simulated-usage": "cpu=250m,memory=64Mi,throttled=0.5"}


@pytest.fixture(scope="module")
def namespace(control_plane):
    with scratch_namespace(control_plane.client) as name:
        pod = control_plane.client.create(PODS, a_pod(name, "busy", USING))
        key = Key(name, pod["metadata"]["name"])
        eventually(lambda: dig(control_plane.client.get(PODS, key), "status.phase") == "Running")
        yield name


@pytest.fixture(scope="module")
def ask(control_plane, namespace):
    client = control_plane.client
    node = client.get(PODS, Key(namespace, "busy"))["spec"]["nodeName"]
    port = dig(client.get(NODES, Key("", node)), "status.daemonEndpoints.kubeletEndpoint.Port")

    def announced(name):
        return address_in(eventually(lambda: client.get(ENDPOINTS, Key("kube-system", name))))

    places = {
        "apiserver": (control_plane.config.server.removeprefix("https://"), "localhost"),
        "controllers": (announced("controllers-1"), CONTROLLERS_HOST_NAME),
        "scheduler": (announced("scheduler-1"), SCHEDULER_HOST_NAME),
        "kubelet": (f"127.0.0.1:{port}", kubelet_host_name(node)),
    }
    with httpx.Client(verify=control_plane.config.tls(), trust_env=False, timeout=30) as http:

        def get(component, path, token=control_plane.config.token):
            address, name = places[component]
            headers = {"authorization": f"Bearer {token}"}
            return http.get(
                f"https://{address}{path}", headers=headers, extensions={"sni_hostname": name}
            )

        yield get


@pytest.mark.parametrize(
    ("component", "names"),
    [
        (
            "apiserver",
            "apiserver_request_total apiserver_request_duration_seconds_bucket "
            "etcd_request_duration_seconds_count apiserver_storage_objects "
            "apiserver_current_inflight_requests apiserver_longrunning_requests",
        ),
        ("controllers", "workqueue_depth workqueue_work_duration_seconds_sum"),
        ("scheduler", "scheduler_schedule_attempts_total scheduler_pending_pods"),
        ("kubelet", "kubelet_pod_start_duration_seconds_count kubelet_running_pods"),
    ],
)
def test_each_component_counts_its_work(ask, component, names):
    served = families(ask(component, "/metrics").raise_for_status().text)
    assert {*names.split(), "kubernetes_build_info"} <= served.keys()
    assert sum(value for _, value in served[names.split()[0]]) >= (component != "controllers")


def test_a_caller_needs_the_right_that_kubernetes_asks_for(control_plane, namespace, ask):
    doors = {
        "path": [(each, "/metrics") for each in ("apiserver", "controllers", "scheduler")],
        "metrics": [("kubelet", f"/metrics{each}") for each in ("", "/resource", "/cadvisor")],
        "stats": [("kubelet", "/stats/summary")],
        "nothing": [("kubelet", "/pods"), ("controllers", "/apis/metrics.k8s.io/v1beta1/pods")],
    }
    rules = {
        "path": {"nonResourceURLs": ["/metrics"]},
        "metrics": {"apiGroups": [""], "resources": ["nodes/metrics"]},
        "stats": {"apiGroups": [""], "resources": ["nodes/stats"]},
    }
    everywhere = [door for each in doors.values() for door in each]
    assert {ask(*door, token="wrong").status_code for door in everywhere} == {401}
    for name, rule in rules.items():
        with grant(control_plane.client, namespace, name, rule):
            token = account_token(control_plane.client, namespace, name)
            codes = {door: ask(*door, token=token).status_code for door in everywhere}
        assert codes == {door: 200 if door in doors[name] else 403 for door in everywhere}


def test_a_callers_words_never_become_labels(ask):
    for path in "/made-up-1", "/apis/made-up-2/v1/things", "/api/v1/nodes/x/made-up-3":
        assert ask("apiserver", path).status_code == 404
    assert "made-up" not in ask("apiserver", "/metrics").text


def test_the_kubelet_tells_of_a_container_in_each_form(namespace, ask):
    def values(path, name):
        samples = families(ask("kubelet", path).text)[name]
        return [value for labels, value in samples if labels.get("namespace") == namespace]

    for path in "/metrics/resource", "/metrics/cadvisor":
        assert values(path, "container_memory_working_set_bytes") == [64 << 20]

    def summarised():
        pods = ask("kubelet", "/stats/summary").json()["pods"]
        (pod,) = (each for each in pods if each["podRef"]["namespace"] == namespace)
        return pod["containers"][0]["cpu"].get("usageNanoCores")

    assert eventually(summarised) == pytest.approx(250e6, rel=0.01)
    assert values("/metrics/cadvisor", "container_cpu_cfs_throttled_periods_total")[0] > 0


def test_a_deleted_announcement_comes_back(control_plane):
    client, key = control_plane.client, Key("kube-system", "scheduler-1")
    before = eventually(lambda: client.get(ENDPOINTS, key))
    client.delete(ENDPOINTS, key)
    after = eventually(lambda: client.get(ENDPOINTS, key))
    assert (address_in(after), uid_of(after) != uid_of(before)) == (address_in(before), True)
