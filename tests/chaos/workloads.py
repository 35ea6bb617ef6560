"""What runs on the nodes during the faults, how it is stirred, and what it must come to."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from docker.errors import DockerException
from support import harbour
from support.clusters import is_ready
from support.custom import STRING, array, definition, struct, version
from support.webhooks import MUTATING

from wherry.api.errors import ApiError
from wherry.api.kinds import (
    CONFIG_MAPS,
    CUSTOM_RESOURCE_DEFINITIONS,
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    NODES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
)
from wherry.api.metrics import NODE_METRICS
from wherry.api.objects import Key, annotations_of, dig, holds, key_of, labels_of, name_of
from wherry.client.blocking import BlockingClient
from wherry.cluster.probes import etcd_members, ready_servers
from wherry.testing.waiting import eventually

from .clients import WIDGETS
from .history import Life, Recovery

NAMESPACE = "default"
WEB, DB, HARBOUR = (Key(NAMESPACE, name) for name in ("web", "db", "harbour"))
DB_REPLICAS = 2
STIR_SECONDS = 3
SIGNS = "/var/lib/wherry/chaos"
# A container gives signs of life on its node's disk until its last moment, also for a second after
# it is asked to end. All nodes have one kernel, and so one /proc/uptime.
GIVE_SIGNS = """
id=$(cat /proc/sys/kernel/random/uuid)
left=-1; trap left=5 TERM
while [ $left != 0 ]; do
  echo "$HOSTNAME $id $(cut -d' ' -f1 /proc/uptime)" >>/signs/log
  sleep 0.2
  [ $left -lt 0 ] || left=$((left - 1))
done
"""
GET = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1], timeout=3).read())"


def deploy(client):
    schema = version(struct(tokens=array(STRING)))
    made = client.create(CUSTOM_RESOURCE_DEFINITIONS, definition(WIDGETS.group, schema))
    main = {"name": "main", "image": "wherry/hello:1"}
    mounts = [{"name": "signs", "mountPath": "/signs"}]
    member = main | {"command": ["sh", "-c", GIVE_SIGNS], "volumeMounts": mounts}
    signs = {"name": "signs", "hostPath": {"path": SIGNS, "type": "DirectoryOrCreate"}}
    harbour.prepare(client, NAMESPACE)
    client.create(STATEFUL_SETS, _workload(DB, DB_REPLICAS, member, [signs]))
    client.create(DEPLOYMENTS, _workload(WEB, 2, main, []))
    client.create(DEPLOYMENTS, _workload(HARBOUR, 1, harbour.SERVER, harbour.VOLUMES))
    client.create(MUTATING, harbour.stamping(NAMESPACE))
    spec = {"selector": {"app": WEB.name}, "ports": [{"port": 80, "targetPort": 8080}]}
    client.create(SERVICES, {"metadata": WEB._asdict(), "spec": spec})
    eventually(lambda: holds(client.get(CUSTOM_RESOURCE_DEFINITIONS, key_of(made)), "Established"))


def _workload(key, replicas, container, volumes):
    labels = {"app": key.name}
    pod = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 3}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": key._asdict(), "spec": spec}


def roll(client, kind, key, mark):
    template = {"metadata": {"annotations": {"roll": str(mark)}}}
    return client.patch(kind, key, {"spec": {"template": template}})


@contextmanager
def stirred(config, seed):
    """As a user would, who does not care whether a request gets through."""
    chance, done = random.Random(seed), threading.Event()

    def stir():
        with BlockingClient(config, deadline_seconds=5) as client:
            while not done.wait(chance.uniform(0, 2 * STIR_SECONDS)):
                with suppress(ApiError):
                    match chance.randrange(5):
                        case 0:
                            spec = {"replicas": chance.randint(1, 3)}
                            client.patch(DEPLOYMENTS, WEB, {"spec": spec})
                        case 1:
                            roll(client, DEPLOYMENTS, WEB, chance.random())
                        case 2:
                            roll(client, STATEFUL_SETS, DB, chance.random())
                        case _:
                            name = f"{DB.name}-{chance.randrange(DB_REPLICAS)}"
                            client.delete(PODS, Key(NAMESPACE, name))

    with ThreadPoolExecutor(1) as pool:
        stirring = pool.submit(stir)
        try:
            yield
        finally:
            done.set()
        stirring.result()


def recovery(cluster, patience_seconds, away=()):
    """It includes one more rollout, which no cluster that only looks well can finish."""
    began, rolled = time.monotonic(), None
    with BlockingClient(cluster.config, deadline_seconds=10) as client:
        while True:
            try:
                rolled = rolled or roll(client, DEPLOYMENTS, WEB, began)
                lacks = [*_lacks_in_the_api(client)] or [*_lacks_in_fact(client, cluster, away)]
            except (ApiError, DockerException) as error:
                lacks = [f"a check failed: {str(error)[-200:]}"]
            if not lacks or time.monotonic() > began + patience_seconds:
                return Recovery(time.monotonic() - began, tuple(lacks))
            time.sleep(0.3)


def _lacks_in_the_api(client):
    for node in client.list(NODES).items:
        if not holds(node, "Ready") or dig(node, "spec.taints"):
            yield f"{name_of(node)} is not Ready, or has taints"
    pods = client.list(PODS, namespace=NAMESPACE).items
    for kind, key in (DEPLOYMENTS, WEB), (DEPLOYMENTS, HARBOUR), (STATEFUL_SETS, DB):
        owner = client.get(kind, key)
        wanted, mark = (
            owner["spec"]["replicas"],
            annotations_of(owner["spec"]["template"]).get("roll"),
        )
        own = [pod for pod in pods if labels_of(pod)["app"] == key.name]
        found = [(annotations_of(pod).get("roll"), is_ready(pod)) for pod in own]
        if found != [(mark, True)] * wanted or dig(owner, "status.readyReplicas") != wanted:
            yield f"{key.name} does not have just {wanted} ready pods of its template: {found}"
    slices = client.list(ENDPOINT_SLICES, labels=f"kubernetes.io/service-name={WEB.name}").items
    listed = {end["addresses"][0] for each in slices for end in each["endpoints"] or ()}
    if listed != {dig(pod, "status.podIP") for pod in pods if labels_of(pod)["app"] == WEB.name}:
        yield f"the endpoints of {WEB.name} are not its pods"


def _lacks_in_fact(client, cluster, away):
    """By asking the webhook, the metrics API, the nodes and the replicas themselves."""
    runner, settings, pods = cluster.runner, cluster.runner.settings, client.list(PODS).items
    metadata = {"name": "asked", "namespace": NAMESPACE, "labels": {"stamp": NAMESPACE}}
    stamped = client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"a": ""}}, dry_run=True)
    if "stamped" not in stamped["data"]:
        yield "the webhook is not asked"
    if len(client.list(NODE_METRICS).items) != len(settings.nodes):
        yield "a node has no metrics"
    url = f"http://{client.get(SERVICES, WEB)['spec']['clusterIP']}"
    for node in settings.nodes:
        running = runner.execute(node, ["docker", "ps", "--quiet", "--no-trunc"]).split()
        here = [pod for pod in pods if pod["spec"].get("nodeName") == node]
        statuses = [each for pod in here for each in dig(pod, "status.containerStatuses", ())]
        if {f"docker://{each}" for each in running} != {x.get("containerID") for x in statuses}:
            yield f"{node} runs other containers than its pods name"
        if "Hello from web" not in runner.execute(node, ["python", "-c", GET, url]):
            yield f"{node} gets a wrong answer from the Service"
    for server in set(settings.replicas("apiserver")) - {*ready_servers(settings), *away}:
        yield f"{server} is not ready"
    yield from (f"{x.name}: {x.trouble}" for x in etcd_members(runner) if x.trouble)


def lives(cluster):
    """Since the last call."""
    signs = defaultdict(list)
    for node in cluster.runner.settings.nodes:
        take = f"cd {SIGNS} && mv log taken && cat taken || true"
        for line in cluster.runner.execute(node, ["sh", "-c", take]).splitlines():
            if len(words := line.split()) == 3:  # Else it was killed as it read the time.
                signs[words[0], node, words[1]].append(float(words[2]))
    return [Life(pod, node, min(times), max(times)) for (pod, node, _), times in signs.items()]
