"""One round of a soak's work. It ends with as many objects as it began with, so what has grown
after many rounds was leaked."""

from support.clusters import await_pods, is_ready
from support.custom import definition

from wherry.api.kinds import (
    CONFIG_MAPS,
    CUSTOM_RESOURCE_DEFINITIONS,
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    EVENTS,
    JOBS,
    NAMESPACES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    SECRETS,
    SERVICES,
    Kind,
)
from wherry.api.objects import Key, annotations_of, holds, key_of
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import Request, get, path
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

GROUP = "soak.example.com"
WIDGETS = Kind(f"{GROUP}/v1", "Widget", "widgets")
LASTING = Key("default", "lasting")
PATIENCE_SECONDS = 180


def prepare(client):
    made = client.create(CUSTOM_RESOURCE_DEFINITIONS, definition(GROUP))
    client.create(DEPLOYMENTS, _deployment(LASTING))
    client.create(SERVICES, _service(LASTING))
    _until(lambda: holds(client.get(CUSTOM_RESOURCE_DEFINITIONS, key_of(made)), "Established"))
    await_pods(client, LASTING.namespace, 1)


def one_round(config, number):
    with BlockingClient(config) as client:  # Connections come and go too.
        marked = {"metadata": {"annotations": {"round": str(number)}}}
        client.patch(DEPLOYMENTS, LASTING, {"spec": {"template": marked}})
        with scratch_namespace(client) as namespace:
            _use(client, Key(namespace, f"round-{number}"))
        _until(lambda: not client.find(NAMESPACES, Key("", namespace)))
        _until(lambda: not client.list(PERSISTENT_VOLUMES).items)
        _until(lambda: _has_rolled(client, number))
        # They would live for an hour, which is longer than a soak.
        client.send(Request("DELETE", path(EVENTS, LASTING.namespace)))


def _use(client, key):
    named, where = {"metadata": key._asdict()}, {"namespace": key.namespace}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    volumes = [
        {"name": "settings", "configMap": {"name": key.name}},
        {"name": "password", "secret": {"secretName": key.name}},
        {"name": "data", "persistentVolumeClaim": {"claimName": key.name}},
    ]
    task = {"name": "main", "image": "wherry/hello:1", "command": ["true"]}
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [task]}}}
    widget = {"apiVersion": WIDGETS.api_version, "kind": WIDGETS.name, "spec": {"size": 1}}

    client.create(CONFIG_MAPS, named | {"data": {"a": "b"}})
    client.create(SECRETS, named | {"stringData": {"a": "b"}})
    client.create(PERSISTENT_VOLUME_CLAIMS, named | {"spec": claim})
    client.create(DEPLOYMENTS, _deployment(key, volumes))
    client.create(SERVICES, _service(key))
    client.create(JOBS, named | {"spec": job})
    client.create(WIDGETS, named | widget)
    client.patch(WIDGETS, key, {"spec": {"size": 2}})
    next(client.watch(WIDGETS, **where))  # A watch that its client walks away from.

    def serving():
        slices = client.list(ENDPOINT_SLICES, **where).items
        return any(e["conditions"]["ready"] for each in slices for e in each["endpoints"] or ())

    _until(serving)
    _until(lambda: holds(client.get(JOBS, key), "Complete"))
    for pod in client.list(PODS, **where).items:
        list(client.stream(get(PODS, key_of(pod), "log")))


def _has_rolled(client, number):
    pods = client.list(PODS, namespace=LASTING.namespace).items
    return [(annotations_of(x).get("round"), is_ready(x)) for x in pods] == [(str(number), True)]


def _deployment(key, volumes=()):
    labels = {"app": key.name}
    main = {
        "name": "main",
        "image": "wherry/hello:1",
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2},
        "volumeMounts": [{"name": x["name"], "mountPath": f"/{x['name']}"} for x in volumes],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [main], "volumes": volumes}}
    spec = {"selector": {"matchLabels": labels}, "template": template, "revisionHistoryLimit": 2}
    return {"metadata": key._asdict(), "spec": spec}


def _service(key):
    spec = {"selector": {"app": key.name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return {"metadata": key._asdict(), "spec": spec}


def _until(check):
    eventually(check, PATIENCE_SECONDS)
