"""In the machine: a one-node cluster must enforce a pod's limits, and measure it, on cgroup v2."""

from pathlib import Path

from wherry.api.kinds import PODS
from wherry.api.metrics import POD_METRICS
from wherry.api.objects import Key, dig
from wherry.client import protocol
from wherry.cluster import readiness
from wherry.rules.resources import amounts
from wherry.testing.clusters import docker_cluster
from wherry.testing.waiting import eventually

SECONDS = readiness.PATIENCE_SECONDS = 900  # Emulated, everything takes ten times as long.
KEY, MEASURED = Key("default", "limited"), Key("default", "measured")
SCRIPTS = {
    "shows": "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max",
    "spins": "until grep -q '^nr_throttled [1-9]' /sys/fs/cgroup/cpu.stat; do :; done; echo slowed",
    "grows": "exec dd if=/dev/zero of=/dev/null bs=200M count=1",
}


def container(name):
    limits = {"memory": "64Mi", "cpu": "200m"}
    command = ["sh", "-c", SCRIPTS[name]]
    return {
        "name": name,
        "image": "wherry/hello:1",
        "command": command,
        "resources": {"limits": limits},
    }


def endings(client):
    statuses = dig(client.get(PODS, KEY), "status.containerStatuses", [])
    reasons = {each["name"]: dig(each, "state.terminated.reason") for each in statuses}
    assert reasons and all(reasons.values()), statuses  # noqa: PT018
    return reasons


def log(client, name):
    request = protocol.Request("GET", protocol.path(PODS, *KEY, "log"), {"container": name})
    return b"".join(client.stream(request)).decode()


def is_measured_rightly(client):
    use = amounts(client.get(POD_METRICS, MEASURED)["containers"][0]["usage"])
    assert 160 < use["cpu"] < 240, use
    assert 32 << 20 < use["memory"] < 40 << 20, use
    return True


with docker_cluster(Path("/tmp"), nodes=1) as cluster:
    print("The cluster is up")
    admin = cluster.client
    spec = {"restartPolicy": "Never", "containers": [container(name) for name in SCRIPTS]}
    admin.create(PODS, {"metadata": KEY._asdict(), "spec": spec})
    ended = eventually(lambda: endings(admin), SECONDS)
    assert ended == {"shows": "Completed", "spins": "Completed", "grows": "OOMKilled"}, ended
    assert (shown := eventually(lambda: log(admin, "shows"))) == "67108864\n20000 100000\n", shown
    assert eventually(lambda: log(admin, "spins")) == "slowed\n"
    print("The limits are set, the CPU is throttled, and too much memory is an OOM kill")

    hungry = {**container("shows"), "command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=32M"]}
    admin.create(PODS, {"metadata": MEASURED._asdict(), "spec": {"containers": [hungry]}})
    eventually(lambda: is_measured_rightly(admin), SECONDS / 3)
    print("The metrics API tells a pod's known use of CPU and memory")
