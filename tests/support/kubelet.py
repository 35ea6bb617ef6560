"""Pods, runs and facts for the kubelet's tests, and a way to try pods on a real node."""

from datetime import UTC, datetime, timedelta

from wherry.api.kinds import EVENTS, PODS
from wherry.api.objects import dig, key_of, namespace_of, uid_of
from wherry.client.protocol import Request, path
from wherry.kubelet.facts import Facts, Health, status_of
from wherry.kubelet.runtime import Exit, Run, Sandbox
from wherry.rules.pods import is_finished, is_ready
from wherry.testing.waiting import eventually

IMAGE = "wherry/hello:1"
IDLE = "trap exit TERM; sleep 9999 & wait"
WELL = Health(hooked=True, started=True, ready=True)


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


SANDBOX = Sandbox("sandbox", ready=True, address="10.244.1.2", started_at=at(0))


def container(name="main", script=IDLE, **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def sidecar(name, script=IDLE, **fields):
    return container(name, script, restartPolicy="Always", **fields)


def sized(**amounts):
    return {"requests": amounts, "limits": amounts}


def resize(pods, pod, **changes):
    patch = {"spec": {"containers": [{"name": "main", **changes}]}}
    return pods.client.patch(PODS, key_of(pod), patch, "strategic", subresource="resize")


def a_pod(*containers, metadata=None, status=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "uid": "u1", **(metadata or {})},
        "spec": {"containers": list(containers) or [container()], **spec},
        "status": status or {},
    }


def a_run(name="main", code=None, attempt=0, crashes=0, ended=1, sandbox="sandbox", image=IMAGE):
    end = None if code is None else Exit(code, "Error" if code else "Completed", at(ended))
    return Run(f"{name}.{attempt}", name, attempt, crashes, sandbox, image, "sha", at(0), end)


def facts_of(*runs, health=None, **fields):
    """Of a pod with its sandbox and volumes, whose containers are well unless `health` differs."""
    by_name = {}
    for run in sorted(runs, key=lambda run: -run.attempt):
        by_name.setdefault(run.name, []).append(run)
    health = {run.id: (health or {}).get(run.name, WELL) for run in runs}
    return Facts(**{"sandbox": SANDBOX, "mounted": True, **fields}, runs=by_name, health=health)


class Pods:
    """The pods of one namespace, through the API."""

    def __init__(self, client, namespace, **defaults):
        self.client, self.namespace = client, namespace
        self._defaults = {"terminationGracePeriodSeconds": 2, **defaults}

    def create(self, name, *containers, metadata=None, **spec):
        pod = a_pod(*containers, **{**self._defaults, **spec})
        pod["metadata"] = {"name": name, "namespace": self.namespace, **(metadata or {})}
        return self.client.create(PODS, pod)

    def get(self, pod):
        return self.client.get(PODS, key_of(pod))

    def until(self, pod, check, seconds=60):
        def reached():
            now = self.get(pod)
            assert check(now), now["status"]
            return now

        return eventually(reached, seconds)

    def ready(self, pod):
        return self.until(pod, is_ready)

    def finished(self, pod):
        return self.until(pod, is_finished)

    def gone(self, pod):
        eventually(lambda: self.client.find(PODS, key_of(pod)) is None, 60)

    def events(self, pod):
        listing = self.client.list(EVENTS, namespace=namespace_of(pod))
        mine = [each for each in listing.items if each["involvedObject"]["uid"] == uid_of(pod)]
        return {each["reason"]: each["message"] for each in mine}

    def logs(self, pod, container="main", **options):
        request = Request(
            "GET", path(PODS, *key_of(pod), "log"), {"container": container, **options}
        )
        return b"".join(self.client.stream(request)).decode()


def of(pod, field, name="main"):
    """A field of a container's status, or None."""
    return dig(status_of(pod.get("status", {}), name), field)


class RealNode:
    """A shell on a node of a Docker cluster."""

    def __init__(self, cluster, docker_engine, name):
        self._container = docker_engine.containers.get(f"{cluster.name}-{name}")
        self.id = self._container.id

    def sh(self, script, *arguments):
        code, output = self._container.exec_run(["sh", "-c", script, "sh", *arguments])
        assert code == 0, output.decode()
        return output.decode()

    def inside(self, pod, script, name="main"):
        run = of(pod, "containerID", name).removeprefix("docker://")
        return self.sh('docker exec "$1" sh -c "$2"', run, script)
