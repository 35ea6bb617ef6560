"""`wherry` prints what kubectl prints, to the byte, and leaves the same objects behind."""

import json
import shlex
from pathlib import Path

import pytest
from support.commands import ageless, run_kubectl, run_wherry

from wherry.api.kinds import EVENTS, NODES, PODS
from wherry.api.objects import Key
from wherry.testing.namespaces import scratch_namespace

OBJECTS = Path(__file__).parents[1] / "support/cli_objects.yaml"
MORE_OBJECTS = OBJECTS.with_name("cli_more_objects.yaml")
LONG_AGO = "2020-01-02T03:04:05Z"


@pytest.fixture(scope="module")
def commands(api_server, kubectl, tmp_path_factory):
    """For a namespace, kubectl and wherry as functions of a command line."""
    cache = f"--cache-dir={tmp_path_factory.mktemp('kubectl')}"

    def within(namespace):
        flags = ["--kubeconfig", api_server.kubeconfig, "-n", namespace]
        return (
            lambda line: run_kubectl(kubectl, cache, *flags, *shlex.split(line)),
            lambda line: run_wherry(*flags, *shlex.split(line)),
        )

    return within


@pytest.fixture(scope="module")
def furnished(api_server, commands):
    client = api_server.client
    with scratch_namespace(client) as namespace:
        assert commands(namespace)[1](f"apply -f {OBJECTS}").err == ""
        ended = {
            "exitCode": 0,
            "reason": "Completed",
            "startedAt": LONG_AGO,
            "finishedAt": LONG_AGO,
        }
        container = {"name": "web", "image": "x", "imageID": "y", "ready": True, "restartCount": 2}
        container |= {"state": {"running": {"startedAt": LONG_AGO}}}
        status = {
            "phase": "Running",
            "podIP": "10.244.0.5",
            "startTime": LONG_AGO,
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [container | {"lastState": {"terminated": ended}}],
        }
        pod = client.patch(PODS, Key(namespace, "web-9"), {"status": status}, subresource="status")
        about = {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": "web-9"}
        event = {
            "metadata": {"name": "web-9.1", "namespace": namespace},
            "involvedObject": about | {"uid": pod["metadata"]["uid"]},
            "source": {"component": "kubelet"},
            "type": "Warning",
            "reason": "BackOff",
            "message": "Back-off",
            "count": 3,
            "firstTimestamp": LONG_AGO,
            "lastTimestamp": LONG_AGO,
        }
        client.create(EVENTS, event)
        yield namespace


@pytest.mark.parametrize(
    "line",
    [
        "get pods",
        "get po -o=wide --show-labels",
        "get pods -owide --no-headers -L app",
        "get all",
        "get cm,secret --no-headers -l app",
        "get deploy/web pod/web-9 pod/web-10",
        "get deployments.v1.apps web",
        "get pods web-9 absent",
        "get pod absent",
        "get pod absent --ignore-not-found",
        "get pods -l app=absent",
        "get pods -l app=absent -o json",
        "get pods -l app=absent -o name",
        "get pods -A --field-selector metadata.namespace={namespace}",
        "get pods --sort-by=.metadata.name",
        "get pods --sort-by={.status.phase} -o name",
        "get nonsense",
        f"get -f {OBJECTS}",
        f"get -f {OBJECTS} -o yaml",
        f"get -f {OBJECTS} -o json",
        "get deploy web -o yaml --show-managed-fields",
        "get pods -o custom-columns=NAME:.metadata.name,C:.spec.containers[*].name,N:spec.nodeName",
        "get pods -o jsonpath={.items[*].metadata.name}",
        """get po -o 'jsonpath={range .items[*]}{.kind}{"\\t"}{.status.phase}{"\\n"}{end}'""",
        """get pod web-10 -o 'jsonpath={.spec.containers[?(@.name=="web")].ports[-1]}'""",
        "get pod web-10 -o 'jsonpath={..containerPort} {.absent} {.spec.volumes[1:3].name}'",
        "get cm settings -o jsonpath={.metadata.annotations}",
        "describe pods",
        "describe pod web-1",
        "describe deploy web",
        "describe rs loose",
        "describe cm settings",
        "describe secret login",
        "describe sa robot",
        "describe svc web",
        "describe lease lock",
        "describe namespace {namespace}",
        "describe pod absent",
        "events",
        "events --for pod/web-9 --types=warning",
        "events --for pod/web-10",
        "api-resources",
        "api-resources -o wide --namespaced=false --sort-by=kind",
        "api-resources -o name --api-group=apps --verbs=list",
        "wait --for=condition=ready pod/web-9",
        "wait --for=jsonpath={.status.phase}=Running pod/web-9",
        "wait --for=condition=Ready=False pod/web-9 --timeout=200ms",
        "wait --for=condition=Ready pods -l app=absent",
        "wait --for=delete pod/absent",
        "wait --for=create pod/web-9",
        "rollout status deploy/web --watch=false",
        "logs web-10",
        "logs web-10 -c absent",
        "create ns shop --dry-run=client -o yaml",
        "create cm a --from-literal=a=b=c --from-literal=on=y --dry-run=client -o yaml",
        f"create cm a --from-file=x={OBJECTS} --dry-run=client -o yaml",
        "create cm settings --from-literal=a=b --dry-run=client",
        "create secret generic a --from-literal=a=b --type=x --dry-run=client -o yaml",
        "create secret docker-registry a --docker-username=u --docker-password=p "
        "--dry-run=client -o yaml",
        f"create -f {OBJECTS}",
        f"apply -f {OBJECTS} --dry-run=server -o name",
        f"apply -f {OBJECTS} --dry-run=client",
        "delete pods --all --dry-run=client",
        "delete pods",
        "delete pods -l app=absent",
    ],
)  # fmt: skip
def test_commands_that_change_nothing(commands, furnished, line):
    line = line.replace("{namespace}", furnished)
    theirs, ours = (ageless(command(line)) for command in commands(furnished))
    assert ours.out == theirs.out
    assert ours == theirs


def test_describe_node(api_server, commands, furnished):
    client = api_server.client
    room = {"cpu": "2", "memory": "4Gi", "pods": "110", "example.com/gpu": "1"}
    ready = {"type": "Ready", "status": "True", "reason": "Fine", "lastHeartbeatTime": LONG_AGO}
    node = {
        "metadata": {"name": furnished, "labels": {"node-role.kubernetes.io/worker": ""}},
        "spec": {"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }
    resources = {"requests": {"cpu": "250m", "memory": "100M"}, "limits": {"memory": "1Gi"}}
    spec = {"nodeName": furnished, "serviceAccountName": "robot"}
    spec["containers"] = [{"name": "a", "image": "a", "resources": resources}]
    client.create(NODES, node)
    try:
        client.create(PODS, {"metadata": {"name": "bound", "namespace": furnished}, "spec": spec})
        theirs, ours = (ageless(c(f"describe node {furnished}")) for c in commands(furnished))
    finally:
        client.delete(PODS, Key(furnished, "bound"), grace_seconds=0)
        client.delete(NODES, Key("", furnished))
    assert ours.out == theirs.out
    assert "250m (12%)" in ours.out


def test_commands_that_change_things(api_server, commands):
    script = [
        f"apply -f {OBJECTS}",
        f"apply -f {OBJECTS}",
        "label cm settings a=b",
        "label cm settings a=b",
        "label cm settings a=c",
        "label cm settings a=c --overwrite",
        "label cm settings a-",
        "label cm settings absent-",
        "annotate cm settings x=y note-",
        "patch deploy web -p 'spec: {minReadySeconds: 5}'",
        "patch deploy web -p 'spec: {minReadySeconds: 5}'",
        """patch cm settings --type=json -p '[{"op": "remove", "path": "/data"}]'""",
        "patch deploy web --type=merge -p 'spec: {replicas: -1}'",
        "patch deploy web --type=merge -p 'spec: {replicas: -1, minReadySeconds: -1}'",
        "scale deploy/web --replicas=3",
        "scale deploy/web --replicas=4 --current-replicas=2",
        "rollout pause deploy/web",
        "rollout pause deploy/web",
        "rollout resume deploy/web",
        "get deploy web -o jsonpath={.spec}",
        "create secret generic extra --from-literal=a=b",
        "delete secret extra absent",
        "delete pod web-9 --force",
        "delete lease lock -o name",
        f"delete -f {OBJECTS} --ignore-not-found",
    ]
    transcripts = []
    for index in range(2):
        with scratch_namespace(api_server.client) as namespace:
            said = (commands(namespace)[index](line) for line in script)
            transcripts.append("".join(map(str, said)).replace(namespace, "NS"))
    assert transcripts[1] == transcripts[0]


def a_deployment(strategy, finalizers, volume, **container):
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "a", **container}], "volumes": [volume]},
    }
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template, **strategy}
    metadata = {"name": "web", "finalizers": finalizers}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def variables(*names):
    return [{"name": name, "value": "<1>"} for name in names]


SCRATCH, HOST = {"name": "v", "emptyDir": {}}, {"name": "v", "hostPath": {"path": "/x"}}
VERSIONS = [
    a_deployment({}, ["a.io/a", "a.io/b"], SCRATCH, env=variables("A", "B"), args=["x", "y"]),
    a_deployment({}, ["a.io/a", "a.io/c"], HOST, env=variables("C", "B"), args=["y"]),
    a_deployment({"strategy": {"type": "Recreate"}}, ["a.io/a"], SCRATCH, env=variables("B", "C")),
    a_deployment({"replicas": 2}, [], SCRATCH),
]


def test_the_two_take_turns_at_apply(api_server, commands, tmp_path):
    path, histories = tmp_path / "web.json", []
    for turns in ([0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]):
        with scratch_namespace(api_server.client) as namespace:
            both, history = commands(namespace), []
            for version, turn in zip(VERSIONS, turns, strict=True):
                path.write_text(json.dumps(version))
                history += [
                    both[turn](f"apply -f {path}"),
                    both[1 - turn if any(turns) else 0](f"apply -f {path}"),
                ]
                both[1]("patch deploy web -p 'spec: {minReadySeconds: 7}'")
                shown = "{.spec}{.metadata.finalizers}{.metadata.annotations}"
                history.append(both[1](f"get deploy web -o jsonpath={shown}"))
            histories.append("".join(map(str, history)).replace(namespace, "NS"))
    assert histories[1] == histories[0]
    assert histories[2] == histories[0]


def test_the_move_to_server_side_apply(api_server, commands, tmp_path):
    path, outcomes = tmp_path / "map.yaml", []
    for index in range(2):
        with scratch_namespace(api_server.client) as namespace:
            command = commands(namespace)[index]

            def apply(data, flags="", command=command):
                path.write_text(f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m}}\n{data}")
                return command(f"apply -f {path} {flags}")

            apply("data: {a: x, b: x}")
            assert apply("data: {a: x}", "--server-side").out == "configmap/m serverside-applied\n"
            assert command("get cm m -o jsonpath={.data}").out == '{"a":"x"}'
            owners = command("get cm m -o jsonpath={.metadata.managedFields[*].manager}").out
            rival = "--server-side --field-manager=rival"
            assert "Apply failed with 1 conflict" in apply("data: {a: z}", rival).err
            assert apply("data: {a: z}", f"{rival} --force-conflicts").code == 0
            outcomes.append(sorted(owners.split()))
    assert outcomes[1] == outcomes[0]


@pytest.fixture(scope="module")
def further(api_server, commands):
    with scratch_namespace(api_server.client) as namespace:
        wherry = commands(namespace)[1]
        assert wherry(f"apply -f {MORE_OBJECTS}").err == ""
        for which, status in {
            "quota/share": "{hard: {pods: '10', requests.cpu: '2'}, used: {pods: '1'}}",
            "sts/db": "{observedGeneration: 1}",
            "ds/agent": "{observedGeneration: 1, desiredNumberScheduled: 2}",
        }.items():
            patch = f'patch {which} --subresource=status --type=merge -p "status: {status}"'
            assert wherry(patch).err == ""
        yield namespace


@pytest.mark.parametrize(
    "line",
    [
        *(f"describe {kind}" for kind in ("sts", "ds", "job", "cj", "pvc", "ing", "pdb")),
        *(f"describe {kind}" for kind in ("quota", "limits", "ns {namespace}")),
        "rollout status sts/db --watch=false",
        "rollout status ds/agent --watch=false",
        "rollout pause sts/db",
        "rollout undo ds/agent",
        "set image sts/db *=b --dry-run=server -o jsonpath={..image}",
        "set image cj/nightly pod/lone web=b --dry-run=server",
        "set image deploy web web=a",
        "set image deploy web absent=a",
        "expose deploy web --dry-run=client -o yaml",
        "expose deploy/web --port=53 --target-port=dns --type=NodePort --dry-run=client -o yaml",
        "expose svc front --name=back -l a=b --selector=c=d --dry-run=client -o yaml",
        "expose pod lone --cluster-ip=None --dry-run=client -o yaml",
        "expose pod lone --port=80 --dry-run=server",
        "expose pod lone",
        "expose svc front",
        "expose sts db",
    ],
)
def test_commands_on_further_kinds(commands, further, line):
    line = line.replace("{namespace}", further)
    theirs, ours = (ageless(command(line)) for command in commands(further))
    assert ours.out == theirs.out
    assert ours == theirs


def test_cordon_and_drain(api_server, commands):
    client, transcripts = api_server.client, []
    script = ["cordon NS", "cordon NS", "uncordon NS --dry-run=server", "uncordon node/NS"]
    script += ["drain NS", "drain NS --force --dry-run=client", "drain NS --pod-selector=a=b"]
    script += ["drain NS --force --grace-period=0", "cordon absent"]
    for index in range(2):
        with scratch_namespace(client) as name:
            client.create(NODES, {"metadata": {"name": name}})
            spec = {"nodeName": name, "containers": [{"name": "a", "image": "a"}]}
            client.create(PODS, {"metadata": {"name": "lone", "namespace": name}, "spec": spec})
            try:
                said = [commands(name)[index](line.replace("NS", name)) for line in script]
            finally:
                client.delete(NODES, Key("", name))
            transcripts.append("".join(map(str, said)).replace(name, "NS"))
    assert transcripts[1] == transcripts[0].replace("cannot delete cannot", "cannot")  # Its slip.
