"""What a pod sees of a real node's files, what it may fill, and the examples."""

from pathlib import Path

import pytest
import yaml
from support.kubelet import IDLE, Pods, RealNode, container, of

from wherry.api.kinds import PODS, SERVICES
from wherry.api.objects import key_of, uid_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def pods(cluster):
    with scratch_namespace(cluster.client) as namespace:
        yield Pods(cluster.client, namespace, nodeName="node-1")


@pytest.fixture
def node(cluster, docker_engine):
    return RealNode(cluster, docker_engine, "node-1")


def host_path(name, path, type_=""):
    return {"name": name, "hostPath": {"path": path, "type": type_}}


def mounts(*names, **options):
    return [{"name": name, "mountPath": f"/{name}", **options} for name in names]


def test_host_paths_have_types_carry_mounts_and_outlive_the_pod(pods, node):
    folder = f"/run/{pods.namespace}"
    volumes = [
        host_path("made", folder, "DirectoryOrCreate"),
        host_path("file", f"{folder}/file", "File"),
        host_path("root", "/"),
    ]
    wanted = mounts("made", mountPropagation="HostToContainer") + mounts("file", "root")
    wanted.append({"name": "made", "mountPath": "/part", "subPath": "part"})
    pod = pods.create("web", container(volumeMounts=wanted), volumes=volumes)
    assert f"{folder}/file" in eventually(lambda: pods.events(pod).get("FailedMount"))
    node.sh('echo one > "$1/file"', folder)
    pod = pods.ready(pod)
    node.sh('cd "$1"; mkdir late; mount -t tmpfs none late; echo two > late/file', folder)
    script = "echo kept > /part/note; cat /file /made/late/file; ls /root/opt"
    assert node.inside(pod, script).split()[:2] == ["one", "two"]
    pods.client.delete(PODS, key_of(pod))
    pods.gone(pod)
    assert node.sh('umount "$1/late"; cat "$1/part/note"; rm -r "$1"', folder) == "kept\n"


def test_a_sub_path_that_was_made_a_link_leads_nowhere_outside(pods):
    plant = container("plant", "ln -s /etc /work/out", volumeMounts=mounts("work"))
    main = container(volumeMounts=mounts("work", subPath="out"))
    pod = pods.create("web", main, initContainers=[plant], volumes=[{"name": "work"}])
    pods.until(pod, lambda now: "outside the volume" in (of(now, "state.waiting.message") or ""))


def test_a_missing_program_is_named_and_run_once_it_is_there(pods, node):
    main = {**container(volumeMounts=mounts("work")), "command": ["/work/run"]}
    other = container("other", volumeMounts=mounts("work"))
    pod = pods.create("web", main, other, volumes=[{"name": "work"}])
    pod = pods.until(pod, lambda now: of(now, "lastState.terminated") and of(now, "ready", "other"))
    assert "/work/run" in of(pod, "lastState.terminated.message")
    node.inside(pod, f"printf '#!/bin/sh\\n{IDLE}' > /work/run; chmod +x /work/run", "other")
    pods.until(pod, lambda now: of(now, "ready"), seconds=120)


def test_a_collector_reads_logs_from_var_log_alone_and_a_pod_knows_its_services(pods, node):
    volumes = [host_path("logs", "/var/log"), host_path("id", "/etc/machine-id", "File")]
    wanted = [{"name": "logs", "mountPath": "/var/log", "readOnly": True}, *mounts("id")]
    collector = pods.ready(
        pods.create("collector", container(volumeMounts=wanted), volumes=volumes)
    )
    metadata = {"namespace": pods.namespace, "name": "my-db"}
    db = pods.client.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 5}]}})
    says = container("main", f"echo $MY_DB_PORT $KUBERNETES_SERVICE_HOST; {IDLE}")
    pod = pods.ready(pods.create("web", says))
    run = of(pod, "containerID").removeprefix("docker://")
    script = f"""cd /var/log; cat pods/{pods.namespace}_web_{uid_of(pod)}/main/0.log
        cat containers/web_{pods.namespace}_main-{run}.log"""
    said = f"tcp://{db['spec']['clusterIP']}:5 10.96.0.1"
    eventually(lambda: node.inside(collector, script).count(said) == 2)
    assert len(node.inside(collector, "cat /id").strip()) == 32


def test_a_pod_over_a_disk_limit_is_evicted_and_its_room_given_back(pods, node):
    def filling(folder, **fields):
        return container("main", f"head -c 2000000 /dev/zero > {folder}/x; {IDLE}", **fields)

    def limit(size):
        return {"limits": {"ephemeral-storage": size}}

    volumes = [{"name": "work", "emptyDir": {"sizeLimit": "1Mi"}}]
    within = pods.ready(pods.create("within", filling("/tmp", resources=limit("9Mi"))))
    doomed = {
        "EmptyDir": pods.create(
            "volume", filling("/work", volumeMounts=mounts("work")), volumes=volumes
        ),
        "total limit": pods.create("layer", filling("/tmp", resources=limit("1Mi"))),
    }
    for words, pod in doomed.items():
        status = pods.finished(pod)["status"]
        assert (status["reason"], words in status["message"]) == ("Evicted", True)
        eventually(lambda pod=pod: uid_of(pod) not in node.sh("docker ps -a; ls /var/log/pods"))
    assert pods.get(within) == within


def test_the_examples(pods, node):
    def example(name):
        spec = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())["spec"]
        return pods.create(name, *spec.pop("containers"), **spec)

    shipped, built = map(pods.ready, [example("sidecar"), example("init-container")])
    assert "Built on node-1" in node.inside(built, "wget -qO- localhost:8080", "web")
    assert "Hello" in node.inside(shipped, "wget -qO- localhost:8080/index.html", "web")
    eventually(lambda: "url:/index.html" in pods.logs(shipped, "shipper"))
