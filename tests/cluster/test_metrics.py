"""Metrics of real containers: `top` against the kernel, scraped values, and a real Prometheus.

All pods start together, as each test then waits for the same few samples.
"""

import io
import json
import tarfile
import time
from pathlib import Path

import pytest
import yaml
from support.clusters import ROOT, inside
from support.commands import run_kubectl, run_wherry
from support.metrics import a_pod, custom, families

from wherry.api.errors import NotFound
from wherry.api.kinds import EVENTS, PODS
from wherry.api.objects import Key, dig
from wherry.api.quantity import parse_quantity
from wherry.client.protocol import Request
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

EXAMPLE = ROOT / "examples/prometheus"
SCRAPED = {
    "prometheus.io/scrape": "true",
    "prometheus.io/port": "8080",
    "prometheus.io/path": "/cgi-bin/m",
}
HOLD_AND_SPIN = "dd if=/dev/zero of=/dev/shm/held bs=1M count=40; while :; do :; done"
# The counter is the clock in hundredths of a second, so its rate is 100.
COUNTING = r"""echo 'queue_length{queue="a"} 7'; echo 'queue_length{queue="b"} 5'
echo "ticks_total $(cut -d' ' -f1 /proc/uptime | tr -d .)" """


def serving(script):
    program = f"#!/bin/sh\nprintf 'Content-Type: text/plain\\r\\n\\r\\n'\n{script}\n"
    install = 'echo "$0" >/www/cgi-bin/m && chmod +x /www/cgi-bin/m && exec hello'
    return {"command": ["sh", "-c", install, program]}


@pytest.fixture(scope="module")
def namespace(cluster):
    limited = {"limits": {"cpu": "100m", "memory": "80Mi"}}
    pods = {
        "spinning": ({}, {"command": ["sh", "-c", HOLD_AND_SPIN], "resources": limited}),
        "greedy": ({}, {"command": ["sh", "-c", "sleep 1; tail /dev/zero"], "resources": limited}),
        "counting": (SCRAPED, serving(COUNTING)),
        "endless": (SCRAPED, serving(f"yes '# {'x' * 1000}'")),
    }
    with scratch_namespace(cluster.client) as name:
        for pod, (annotations, container) in pods.items():
            cluster.client.create(PODS, a_pod(name, pod, annotations, **container))
        yield name


@pytest.fixture(scope="module")
def query(cluster, docker_engine, prometheus):
    """The example as its README runs it."""
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w", dereference=True) as tar:
        tar.add(EXAMPLE / "Dockerfile", "Dockerfile")
        tar.add(Path(prometheus), "prometheus")
    context.seek(0)
    docker_engine.images.build(
        fileobj=context, custom_context=True, tag="wherry/prometheus:1", rm=True
    )
    manifest = ["--kubeconfig", cluster.kubeconfig, "-f", EXAMPLE / "prometheus.yaml"]
    assert (said := run_wherry("apply", *manifest)).code == 0, said

    def ask(expression):
        path = "/api/v1/namespaces/monitoring/services/prometheus:web/proxy/api/v1/query"
        return cluster.client.send(Request("GET", path, {"query": expression}))["data"]["result"]

    yield ask
    run_wherry("delete", "--wait=false", *manifest)


@pytest.mark.usefixtures("query")
def test_top_agrees_with_the_cgroup(cluster, docker_engine, namespace, kubectl):
    def top(what, *more):
        said = run_kubectl(kubectl, "--kubeconfig", cluster.kubeconfig, "top", what, *more)
        assert said.code == 0, said
        return [line.split() for line in said.out.splitlines()[1:]]

    def kernels_figures():
        pod = cluster.client.get(PODS, Key(namespace, "spinning"))
        group = "docker/" + pod["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
        script = f"""cd /sys/fs/cgroup; if [ -f cgroup.controllers ]
            then sed -n 's/usage_usec \\(.*\\)/\\1000/p' {group}/cpu.stat
                cat {group}/memory.current
            else cat cpuacct/{group}/cpuacct.usage memory/{group}/memory.usage_in_bytes; fi"""
        node = f"{cluster.name}-{pod['spec']['nodeName']}"
        nanoseconds, held = map(int, inside(docker_engine, node, "sh", "-c", script).split())
        return time.monotonic(), nanoseconds / 1e6, held / 2**20

    eventually(lambda: top("pod", "-n", namespace, "spinning"), 90)
    began, used_before, _ = kernels_figures()

    def agrees():
        ((_, cpu, memory),) = top("pod", "-n", namespace, "spinning")
        now, used, mebibytes = kernels_figures()
        assert int(cpu[:-1]) == pytest.approx((used - used_before) / (now - began), rel=0.1)
        assert int(memory[:-2]) == pytest.approx(mebibytes, rel=0.1)
        return mebibytes >= 40 and now - began > 3

    eventually(agrees, 90)
    nodes = top("node")
    assert [row[0] for row in nodes] == ["node-1", "node-2", "node-3"]
    assert all(int(row[3][:-2]) > 20 for row in nodes)


def test_throttling_and_oom_kills_are_counted(cluster, namespace, kubectl):
    def counted(pod, metric):
        node = dig(cluster.client.get(PODS, Key(namespace, pod)), "spec.nodeName")
        path = f"/api/v1/nodes/{node}/proxy/metrics/cadvisor"
        said = run_kubectl(kubectl, "--kubeconfig", cluster.kubeconfig, "get", "--raw", path)
        own = {"namespace": namespace, "pod": pod}.items()
        return sum(value for labels, value in families(said.out)[metric] if own <= labels.items())

    eventually(lambda: counted("spinning", "container_cpu_cfs_throttled_periods_total"), 90)
    eventually(lambda: counted("greedy", "container_oom_events_total"), 90)
    assert counted("spinning", "container_oom_events_total") == 0


def test_a_pod_is_scraped_beside_one_that_never_stops_talking(cluster, namespace):
    client = cluster.client

    def rate():
        (value,) = custom(client, namespace, "pods/*/ticks").values()
        return float(parse_quantity(value)) == pytest.approx(100, rel=0.1)

    def complaints():
        events = client.list(EVENTS, namespace=namespace, fields="reason=FailedScrape").items
        return [each["involvedObject"]["name"] for each in events if "2 MiB" in each["message"]]

    eventually(rate, 90)
    assert eventually(complaints, 90) == ["endless"]
    assert eventually(lambda: custom(client, namespace, "metrics/queue_length")) == {
        namespace: "12"
    }
    with pytest.raises(NotFound, match=r"pod endless: cannot scrape http://.* the limit of"):
        custom(client, namespace, "pods/endless/queue_length")


def test_prometheus_scrapes_everything_and_each_panel_has_data(query):
    documents = yaml.safe_load_all((EXAMPLE / "prometheus.yaml").read_text())
    (config,) = (each["data"]["prometheus.yml"] for each in documents if "data" in each)
    jobs = [each["job_name"] for each in yaml.safe_load(config)["scrape_configs"]]
    wanted = {job: "3" if job in ("kubelet", "cadvisor", "kube-proxy") else "1" for job in jobs}

    def answering():
        found = query('sum by (job) (up{namespace=~"|monitoring"})')
        assert {each["metric"]["job"]: each["value"][1] for each in found} == wanted
        return True

    eventually(answering, 120)
    panels = json.loads((EXAMPLE / "dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]

    def none_is_empty():
        assert [each for each in expressions if not query(each)] == []
        return expressions

    eventually(none_is_empty, 60)
