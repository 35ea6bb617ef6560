"""What a pod's spec does to real containers."""

import pytest
from support.kubelet import IDLE, Pods, RealNode, container, of, resize, sidecar, sized

from wherry.api.kinds import CONFIG_MAPS, PODS, SECRETS
from wherry.api.objects import condition, key_of
from wherry.rules.pods import is_ready
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

SHARED = {"volumes": [{"name": "shared", "emptyDir": {}}]}
SHARING = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
OFTEN = {"periodSeconds": 1, "timeoutSeconds": 20}


@pytest.fixture
def pods(cluster):
    with scratch_namespace(cluster.client) as namespace:
        yield Pods(cluster.client, namespace, nodeName="node-1")


@pytest.fixture
def node(cluster, docker_engine):
    return RealNode(cluster, docker_engine, "node-1")


def test_init_containers_and_a_sidecar_prepare_the_main_container(pods):
    serve = "httpd -p 8080 -h /shared; " + IDLE
    inits = [
        container(
            "write",
            "echo $(WORD) $(hostname) > /shared/index.html",
            **SHARING,
            env=[{"name": "WORD", "value": "hi"}],
        ),
        sidecar(
            "serve",
            serve,
            **SHARING,
            startupProbe={"httpGet": {"port": 8080}, "failureThreshold": 60, **OFTEN},
        ),
    ]
    main = container("main", "wget -qO- localhost:8080")
    pod = pods.finished(
        pods.create("staged", main, initContainers=inits, restartPolicy="Never", **SHARED)
    )
    assert (pod["status"]["phase"], pods.logs(pod)) == ("Succeeded", "hi staged\n")
    assert of(pod, "state.terminated", "serve")


def test_each_way_to_end_has_its_reason_and_message(pods):
    hungry = "sleep 1; exec dd if=/dev/zero of=/dev/null bs=64M count=1"
    pod = pods.finished(
        pods.create(
            "endings",
            container("file", "printf bye > /dev/termination-log"),
            container("log", "echo oops; exit 3", terminationMessagePolicy="FallbackToLogsOnError"),
            container("hungry", hungry, resources={"limits": {"memory": "16Mi"}}),
            {**container("missing"), "command": ["/no/such/program"]},
            restartPolicy="Never",
        )
    )
    ends = {
        name: of(pod, "state.terminated", name) for name in ("file", "log", "hungry", "missing")
    }
    assert [each["reason"] for each in ends.values()] == [
        "Completed",
        "Error",
        "OOMKilled",
        "StartError",
    ]
    assert (ends["file"]["message"], ends["log"]["message"]) == ("bye", "oops\n")
    assert "/no/such/program" in ends["missing"]["message"]


def test_each_way_not_to_start_has_its_reason(pods):
    containers = {
        "ErrImageNeverPull": container("never", image="absent:1", imagePullPolicy="Never"),
        "ImagePullBackOff": container("pull", image="127.0.0.1:1/absent:1"),
        "InvalidImageName": container("name", image="NOT/../valid"),
        "CreateContainerConfigError": container(
            "root", securityContext={"runAsNonRoot": True, "runAsUser": 0}
        ),
        "CreateContainerError": container("tiny", resources={"limits": {"memory": "1Mi"}}),
    }
    stuck = pods.create("stuck", *containers.values())
    unmounted = pods.create(
        "unmounted", volumes=[{"name": "far", "nfs": {"server": "x", "path": "/"}}]
    )
    pods.until(
        stuck,
        lambda now: (
            [of(now, "state.waiting.reason", each["name"]) for each in containers.values()]
            == list(containers)
        ),
    )
    assert "type nfs" in eventually(lambda: pods.events(unmounted).get("FailedMount"))
    pods.until(unmounted, lambda now: of(now, "state.waiting.reason") == "ContainerCreating")


def test_probes_switch_readiness_and_restart_and_a_slow_one_is_killed(pods, node):
    pod = pods.create(
        "probed",
        container(
            readinessProbe={"exec": {"command": ["cat", "/tmp/ready"]}, **OFTEN},
            livenessProbe={
                "exec": {"command": ["test", "!", "-e", "/tmp/ill"]},
                "failureThreshold": 1,
                **OFTEN,
            },
        ),
        container(
            "slow",
            readinessProbe={
                "exec": {"command": ["sh", "-c", "echo $$ >> /tmp/pids; exec sleep 4242"]},
                "periodSeconds": 5,
            },
        ),
    )
    pod = pods.until(pod, lambda now: now["status"]["phase"] == "Running")
    assert not of(pod, "ready")
    node.inside(pod, "touch /tmp/ready")
    pods.until(pod, lambda now: of(now, "ready"))
    node.inside(pod, "touch /tmp/ill")
    now = pods.until(pod, lambda now: of(now, "restartCount") == 1)
    assert (of(now, "restartCount", "slow"), of(now, "ready", "slow")) == (0, False)
    first = eventually(lambda: node.inside(pod, "cat /tmp/pids", "slow")).split()[0]
    eventually(lambda: first not in node.inside(pod, "ls /proc", "slow").split())


def test_hooks_surround_the_run_and_a_second_delete_cuts_the_wait_short(pods, node):
    note = "echo {} >> /dev/termination-log".format
    hooks = {
        name: {"exec": {"command": ["sh", "-c", note(name)]}} for name in ("postStart", "preStop")
    }
    stubborn = container(
        "main", f"trap '{note('term')}' TERM; while :; do sleep 99 & wait; done", lifecycle=hooks
    )
    held = {"finalizers": ["example.com/hold"]}
    pod = pods.ready(
        pods.create("stubborn", stubborn, metadata=held, terminationGracePeriodSeconds=999)
    )
    pods.client.delete(PODS, key_of(pod))
    eventually(lambda: "term" in node.inside(pod, "cat /dev/termination-log"))
    pods.client.delete(PODS, key_of(pod), grace_seconds=1)
    end = of(pods.finished(pod), "state.terminated")
    pods.client.patch(PODS, key_of(pod), {"metadata": {"finalizers": None}})
    assert (end["exitCode"], end["message"].split()[:3]) == (137, ["postStart", "preStop", "term"])


def test_the_security_context_limits_and_namespaces_reach_the_kernel(pods, node):
    locked = {
        "runAsUser": 1000,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE", "SYS_MODULE"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    shared = {
        "runAsGroup": 2000,
        "fsGroup": 3000,
        "sysctls": [{"name": "net.ipv4.tcp_fin_timeout", "value": "17"}],
    }
    main = container(securityContext=locked, resources={"limits": {"cpu": "500m"}}, **SHARING)
    other = container(
        "other", "exec sleep 4242", securityContext={"privileged": True, "runAsUser": 0}
    )
    pod = pods.ready(
        pods.create(
            "locked", main, other, securityContext=shared, shareProcessNamespace=True, **SHARED
        )
    )
    script = """id -u; id -G; touch /tmp/x 2>/dev/null || echo frozen; touch /shared/x
        stat -c %g /shared/x
        awk '/^(NoNewPrivs|Seccomp):/ { print $2 }' /proc/self/status
        cat /proc/sys/net/ipv4/tcp_fin_timeout; cd /sys/fs/cgroup
        cat cpu/cpu.cfs_quota_us 2>/dev/null || cut -d' ' -f1 cpu.max"""
    assert node.inside(pod, script).split() == [
        "1000",
        "2000",
        "3000",
        "frozen",
        "3000",
        "1",
        "2",
        "17",
        "50000",
    ]
    assert "sleep 4242" in node.inside(pod, "ps")
    assert "mtu 1400" in node.inside(pod, "ip link set eth0 mtu 1400; ip link show eth0", "other")


def test_configuration_arrives_as_files_and_follows_changes(pods, node):
    metadata = {"namespace": pods.namespace, "name": "settings"}
    settings = pods.client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"colour": "red"}})
    pods.client.create(SECRETS, {"metadata": metadata, "stringData": {"word": "fish"}})
    volumes = [
        {"name": "map", "configMap": {"name": "settings"}},
        {"name": "secret", "secret": {"secretName": "settings"}},
    ]
    mounts = [
        {"name": "map", "mountPath": "/map"},
        {"name": "map", "mountPath": "/one:file", "subPath": "colour"},
        {"name": "secret", "mountPath": "/secret"},
    ]
    pod = pods.ready(pods.create("reader", container(volumeMounts=mounts), volumes=volumes))
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    script = f"cat /map/colour /one:file /secret/word {account}/namespace; stat -fc %T /secret"
    assert node.inside(pod, script) == f"redredfish{pods.namespace}tmpfs\n"
    assert node.inside(pod, f"cat {account}/token").count(".") == 2
    pods.client.patch(CONFIG_MAPS, key_of(settings), {"data": {"colour": "blue"}})
    eventually(lambda: node.inside(pod, "cat /map/colour") == "blue")


def test_a_pod_waits_for_its_config_map_by_name(pods):
    by_env = pods.create("env", container(envFrom=[{"configMapRef": {"name": "late"}}]))
    by_volume = pods.create("volume", volumes=[{"name": "v", "configMap": {"name": "late"}}])
    pods.until(by_env, lambda now: of(now, "state.waiting.message") == 'configmap "late" not found')
    assert '"late" not found' in eventually(lambda: pods.events(by_volume).get("FailedMount"))
    pods.client.create(CONFIG_MAPS, {"metadata": {"namespace": pods.namespace, "name": "late"}})
    assert pods.ready(by_env)
    assert pods.ready(by_volume)


def test_logs_with_their_options(pods):
    script = f"""[ -e /shared/ran ] && {{ echo again; {IDLE}; exit; }}; touch /shared/ran
        head -c 40000 /dev/zero | tr '\\0' x; echo; echo two"""
    terminal = container("tty", "echo one; sleep 2; echo two", tty=True)
    pod = pods.create("talker", container("main", script, **SHARING), **SHARED)
    follower = pods.create("follower", terminal, restartPolicy="Never")
    pods.until(follower, lambda now: of(now, "containerID", "tty"))
    assert pods.logs(follower, "tty", follow=True) == "one\r\ntwo\r\n"
    pods.until(pod, lambda now: of(now, "restartCount") == 1 and is_ready(now))
    eventually(lambda: pods.logs(pod) == "again\n")
    assert pods.logs(pod, previous=True, tailLines=1) == "two\n"
    assert pods.logs(pod, sinceTime="2200-01-01T00:00:00Z") == ""
    stamped = pods.logs(pod, previous=True, timestamps=True).splitlines()
    assert [line.split(" ", 1)[1] for line in stamped] == ["x" * 40000, "two"]


def test_a_changed_image_restarts_only_its_container(pods, node):
    node.sh("docker tag wherry/hello:1 wherry/hello:changed")
    pod = pods.ready(pods.create("pair", container(), container("other")))
    change = {"spec": {"containers": [{"name": "main", "image": "wherry/hello:changed"}]}}
    pods.client.patch(PODS, key_of(pod), change, "strategic")
    now = pods.until(pod, lambda now: of(now, "image") == "wherry/hello:changed" and is_ready(now))
    assert (of(now, "restartCount"), of(now, "restartCount", "other")) == (1, 0)


def test_an_ephemeral_container_sees_its_target_until_the_deadline_ends_the_pod(pods):
    pod = pods.ready(pods.create("web", container("main", "exec sleep 4242")))
    debug = container("debug", "ps", targetContainerName="main")
    added = {"spec": {"ephemeralContainers": [debug]}}
    pods.client.patch(PODS, key_of(pod), added, subresource="ephemeralcontainers")
    assert is_ready(pods.until(pod, lambda now: of(now, "state.terminated", "debug")))
    assert "sleep 4242" in pods.logs(pod, "debug")
    pods.client.patch(PODS, key_of(pod), {"spec": {"activeDeadlineSeconds": 1}})
    pod = pods.finished(pod)
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "DeadlineExceeded")
    assert of(pod, "state.terminated.exitCode") == 137


def test_a_resize_moves_the_kernels_limits_but_never_below_what_is_in_use(pods, node):
    def limits():
        files = "memory.max cpu.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us"
        return node.inside(pod, f"cd /sys/fs/cgroup; cat {files} 2>/dev/null; true").split()[:2]

    main = container(resources=sized(cpu="200m", memory="64Mi"))
    pod = pods.ready(pods.create("web", main))
    resize(pods, pod, resources=sized(cpu="300m", memory="128Mi"))
    pods.until(pod, lambda now: of(now, "resources.limits.memory") == "128Mi")
    assert limits() == [str(128 * 2**20), "30000"]

    node.inside(pod, "head -c 30000000 /dev/zero > /dev/shm/ballast")
    resize(pods, pod, resources=sized(memory="16Mi"))
    pods.until(pod, lambda now: "usage" in condition(now, "PodResizeInProgress").get("message", ""))
    node.inside(pod, "rm /dev/shm/ballast")
    pod = pods.until(pod, lambda now: of(now, "resources.limits.memory") == "16Mi")
    assert (limits()[0], of(pod, "restartCount")) == (str(16 * 2**20), 0)
