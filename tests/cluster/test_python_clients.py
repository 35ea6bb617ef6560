"""The official Python client on real nodes, and those parts of kr8s and lightkube that need one.

The clients are imported by the tests, as the official one takes seconds to load.
"""

import inspect
import re
import threading

import httpx
import pytest
from support.custom import definition
from support.kubelet import IMAGE, Pods

from wherry.api.objects import holds
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

GET = b"GET / HTTP/1.0\r\n\r\n"


@pytest.fixture(scope="module")
def namespace(cluster):
    """It has the pod `web`."""
    with scratch_namespace(cluster.client) as name:
        pods = Pods(cluster.client, name)
        pods.ready(pods.create("web", {"name": "main", "image": IMAGE}))
        yield name


@pytest.fixture(scope="module")
def official():
    import kubernetes

    return kubernetes


@pytest.fixture
def api(official, cluster):
    with official.config.new_client_from_config(str(cluster.kubeconfig)) as client:
        yield client


@pytest.fixture
def core(official, api):
    return official.client.CoreV1Api(api)


def test_typed_objects_are_created_scaled_watched_and_deleted(official, api, core, namespace):
    models, apps = official.client, official.client.AppsV1Api(api)
    template = models.V1PodTemplateSpec(
        metadata=models.V1ObjectMeta(labels={"app": "shop"}),
        spec=models.V1PodSpec(containers=[models.V1Container(name="main", image=IMAGE)]),
    )
    selector = models.V1LabelSelector(match_labels={"app": "shop"})
    spec = models.V1DeploymentSpec(replicas=0, selector=selector, template=template)
    shop = models.V1Deployment(metadata=models.V1ObjectMeta(name="shop"), spec=spec)
    stale = apps.create_namespaced_deployment(namespace, shop)
    assert stale.spec.strategy.rolling_update.max_surge == "25%"
    apps.patch_namespaced_deployment_scale("shop", namespace, {"spec": {"replicas": 1}})
    with pytest.raises(models.ApiException) as refusal:
        apps.replace_namespaced_deployment("shop", namespace, stale)
    assert refusal.value.status == 409

    where = {"label_selector": "app=shop", "timeout_seconds": 90}
    events = official.watch.Watch().stream(core.list_namespaced_pod, namespace, **where)
    assert any(each["object"].status.phase == "Running" for each in events)
    gone = apps.delete_namespaced_deployment("shop", namespace, propagation_policy="Background")
    assert gone["status"] == "Success"
    assert any(each["type"] == "DELETED" for each in events)
    events.close()


def test_all_that_the_cluster_holds_fits_the_typed_models(official, api, namespace):
    """A model refuses an object that lacks a required field."""
    groups = official.client.ApisApi(api).get_api_versions().groups
    versions = [("core", "v1"), *((x.name, x.preferred_version.version) for x in groups)]
    found = set()
    for group, version in versions:
        words = [*group.removesuffix(".k8s.io").split("."), version, "api"]
        typed = getattr(official.client, "".join(map(str.capitalize, words)), None)
        # Its model of events.k8s.io requires `eventTime`, which is null in Kubernetes too.
        if typed is None or group == "events.k8s.io":
            continue
        served = {x.name for x in typed(api).get_api_resources().resources}
        for name, method in inspect.getmembers(typed(api), inspect.ismethod):
            listed = re.fullmatch(r"list_(?!namespaced)(\w+?)(_for_all_namespaces)?", name)
            stem = listed and listed[1].replace("_", "").removesuffix("y")
            if stem and any(x.startswith(stem) for x in served) and (listing := method()).items:
                found.add(listing.kind.removesuffix("List"))
    assert (
        not {"Pod", "Node", "Lease", "ClusterRole", "EndpointSlice", "APIService", "Event"} - found
    )


def test_the_dynamic_client_finds_and_applies_a_new_kind(official, api, namespace, tmp_path):
    from kubernetes.dynamic import DynamicClient, exceptions

    dynamic, group = DynamicClient(api, cache_file=tmp_path / "cache"), f"{namespace}.example.com"
    definitions = dynamic.resources.get(kind="CustomResourceDefinition")
    name = definitions.create(definition(group)).metadata.name
    try:
        eventually(lambda: holds(definitions.get(name).to_dict(), "Established"))
        widgets = dynamic.resources.get(api_version=f"{group}/v1", kind="Widget")

        def apply(size, manager):
            body = {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "a"}}
            body["spec"] = {"size": size}
            return widgets.server_side_apply(body, namespace=namespace, field_manager=manager)

        since = apply(1, "ada").metadata.resourceVersion
        with pytest.raises(exceptions.ConflictError, match="ada"):
            apply(2, "bob")
        apply(3, "ada")
        event = next(widgets.watch(namespace, resource_version=since, timeout=30))
        assert (event["type"], event["object"].spec.size) == ("MODIFIED", 3)
    finally:
        definitions.delete(name)


def test_exec_carries_input_both_outputs_and_the_exit_code(official, core, namespace):
    command = ["sh", "-c", 'read word; echo "out $word"; echo err >&2; exit 3']
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], True)
    connect = core.connect_get_namespaced_pod_exec
    session = official.stream.stream(
        connect, "web", namespace, command=command, _preload_content=False, **streams
    )
    session.write_stdin("grüße\n")
    session.run_forever(timeout=60)
    assert (session.read_stdout(), session.read_stderr()) == ("out grüße\n", "err\n")
    assert session.returncode == 3


def test_a_port_is_forwarded_and_the_log_is_read(official, core, namespace):
    def page():
        connect = core.connect_get_namespaced_pod_portforward
        tunnel = official.stream.portforward(connect, "web", namespace, ports="8080")
        with tunnel.socket(8080).makefile("rwb", buffering=0) as connection:
            connection.write(GET)
            return connection.read()

    assert eventually(page).endswith(b"Hello from web\n")
    lines = official.watch.Watch().stream(core.read_namespaced_pod_log, "web", namespace)
    assert next(lines) == "Hello from web, listening on port 8080"
    lines.close()


def test_kr8s_runs_a_command_forwards_a_port_and_reads_the_log(cluster, namespace):
    import kr8s

    api = kr8s.api(kubeconfig=str(cluster.kubeconfig))
    pod = kr8s.objects.Pod.get("web", namespace=namespace, api=api)
    done = pod.exec(["sh", "-c", "hostname; exit 3"], check=False)
    assert (done.stdout, done.returncode) == (b"web\n", 3)
    with pod.portforward(8080, local_port="auto") as port:
        reply = httpx.get(f"http://127.0.0.1:{port}", timeout=30, trust_env=False)
    assert reply.text == "Hello from web\n"
    assert list(pod.logs()) == ["Hello from web, listening on port 8080"]


def test_lightkube_runs_a_command_and_reads_the_log(cluster, namespace):
    import lightkube

    client = lightkube.Client(lightkube.KubeConfig.from_file(cluster.kubeconfig), namespace)
    assert list(client.log("web")) == ["Hello from web, listening on port 8080\n"]
    before = set(threading.enumerate())
    done = client.exec("web", command=["sh", "-c", "cat; exit 3"], stdin="ahoy", stdout=True)
    assert (done.stdout, done.exit_code) == ("ahoy", 3)
    # A reader that outlives its socket would take bytes from the next one with that descriptor.
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
