"""The verbs that follow a live cluster, and what only a real process shows."""

import os
import shlex
import signal
import subprocess
from contextlib import contextmanager

import pytest
from support.commands import WHERRY, run_kubectl, run_wherry

from wherry.testing.namespaces import scratch_namespace

WEB = b"""
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "wherry/hello:1", env: [{name: V, value: one}]}]}
"""


@pytest.fixture
def flags(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        yield ["--kubeconfig", str(control_plane.kubeconfig), "-n", namespace]


@pytest.fixture
def wherry(flags):
    return lambda line, stdin=b"": run_wherry(*flags, *shlex.split(line), stdin=stdin)


@contextmanager
def started(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*WHERRY, *arguments], text=True, **pipes)
    signal.signal(signal.SIGINT, usual)
    with process:
        try:
            yield process
        finally:
            process.kill()


def test_the_life_of_a_deployment(wherry, flags, kubectl, tmp_path):
    def roll_out():
        said = wherry("rollout status deploy/web --timeout=90s")
        assert said.out.endswith('deployment "web" successfully rolled out\n'), said

    assert wherry("apply -f -", WEB).out == "deployment.apps/web created\n"
    roll_out()
    assert wherry("logs deploy/web").err.startswith("Found 2 pods, using pod/web-")
    assert wherry("logs -l app=web --prefix").code == 0
    assert wherry("apply -f -", WEB.replace(b"one", b"two")).out.endswith(" configured\n")
    roll_out()
    for line in ("rollout history deploy/web", "rollout history deploy/web --revision=1"):
        assert wherry(line) == run_kubectl(
            kubectl, f"--cache-dir={tmp_path}", *flags, *line.split()
        )
    assert "skipped rollback" in wherry("rollout undo deploy/web --to-revision=2").out
    assert wherry("rollout undo deploy/web").out == "deployment.apps/web rolled back\n"
    assert wherry("get deploy web -o jsonpath={.spec..env[0].value}").out == "one"
    assert wherry("rollout restart deploy/web").out == "deployment.apps/web restarted\n"
    roll_out()
    assert "(2/2 replicas created)" in wherry("describe deploy web").out
    assert wherry("scale deploy web --replicas=3").code == 0
    assert (
        wherry("wait deploy/web --for=jsonpath={.status.readyReplicas}=3 --timeout=90s").code == 0
    )
    assert wherry("delete -f - --cascade=foreground --timeout=90s", WEB).code == 0
    assert wherry("get deploy,rs,pods -o name") == (0, "", "")


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_rollout_by_controller_revisions(wherry, flags, kubectl, tmp_path, kind):
    which, manifest = f"{kind}/web", WEB.replace(b"Deployment", kind.encode())
    assert wherry("apply -f -", manifest.replace(b"  replicas: 2\n", b"")).code == 0
    assert wherry(f"rollout status {which} --timeout=90s").code == 0
    assert wherry(f"set image {which} web=wherry/hello:2").out.endswith(" image updated\n")
    assert wherry(f"rollout status {which} --timeout=90s").code == 0
    for line in (f"rollout history {which}", f"rollout history {which} --revision=1"):
        theirs = run_kubectl(kubectl, f"--cache-dir={tmp_path}", *flags, *line.split())
        assert wherry(line) == theirs
    assert wherry(f"rollout undo {which}").out.endswith(" rolled back\n")
    assert wherry(f"rollout status {which} --timeout=90s").code == 0
    assert set(wherry("get pods -o jsonpath={..spec..image}").out.split()) == {"wherry/hello:1"}


def test_a_drain_waits_for_a_budget(wherry, flags, monkeypatch):
    def budget(least):
        spec = f"{{minAvailable: {least}, selector: {{}}}}"
        manifest = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: b}\n"
        manifest += f"spec: {spec}"
        assert wherry("apply -f -", manifest.encode()).code == 0

    monkeypatch.setattr("wherry.cli.drain.RETRY_SECONDS", 0.1)
    ours = flags[-1]
    wherry("apply -f -", WEB.replace(b"app: web", f"app: {ours}".encode()))
    wherry("rollout status deploy/web --timeout=90s")
    homes = "get pods -o jsonpath={..nodeName}"
    node = wherry(homes).out.split()[0]
    try:
        budget(2)
        said = wherry(f"drain {node} --pod-selector=app={ours} --timeout=500ms")
        assert (said.code, "disruption budget" in said.err) == (1, True)
        assert node in wherry(homes).out.split()
        budget(1)
        said = wherry(f"drain {node} --pod-selector=app={ours} --timeout=90s")
        assert said.out.endswith(f" evicted\nnode/{node} drained\n"), said
        assert node not in wherry(homes).out.split()
    finally:
        wherry(f"uncordon {node}")


def test_nothing_is_applied_when_a_file_is_broken(wherry, tmp_path):
    (tmp_path / "a.yaml").write_bytes(WEB)
    (tmp_path / "b.yaml").write_text("a: 1\na: 2\n")
    problem = f'error: error parsing {tmp_path}/b.yaml: line 2: duplicate key "a"\n'
    assert wherry(f"apply -f {tmp_path}") == (1, "", problem)
    assert wherry("get deploy -o name").out == ""


def test_warnings_are_printed(wherry):
    manifest = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, odd: 1}"
    assert wherry("apply -f -", manifest).code == 1
    assert wherry("apply -f - --validate=warn", manifest).err == 'Warning: unknown field "odd"\n'


def test_a_watch_prints_changes_until_interrupted(wherry, flags):
    wherry("create cm first")
    wherry("label cm first a=b")
    with started(*flags, "get", "cm", "-w", "-l", "a", "--show-labels") as watch:
        assert watch.stdout.readline().split() == ["NAME", "DATA", "AGE", "LABELS"]
        assert watch.stdout.readline().endswith(" a=b\n")
        wherry("label cm first a=c --overwrite")
        assert watch.stdout.readline().endswith(" a=c\n")
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(30), watch.stderr.read()) == (130, "")


def test_a_closed_pipe_is_no_news(flags):
    with started(*flags, "get", "namespaces") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_delete_waits_for_finalizers(wherry):
    wherry("create cm held")
    wherry("patch cm held -p 'metadata: {finalizers: [example.com/hold]}'")
    assert wherry("delete cm held --wait=false").code == 0
    assert "timed out waiting" in wherry("delete cm held --timeout=200ms").err
    wherry("patch cm held -p 'metadata: {finalizers: null}'")
    assert wherry("wait --for=delete cm/held") == (0, "", "")


@pytest.mark.parametrize(
    ("line", "offered"), [("get configm", "configmaps"), ("describe cm sett", "settings")]
)
def test_completion_asks_the_cluster(wherry, flags, line, offered):
    wherry("create cm settings")
    words = ["wherry", *flags, *line.split()]
    asking = {"COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
    environment = {**os.environ, **asking, "_WHERRY_COMPLETE": "complete_bash"}
    said = subprocess.run(WHERRY, env=environment, capture_output=True, text=True, timeout=60)
    assert (said.stdout.split(), said.stderr) == ([offered], "")


def test_get_imports_nothing_heavy_that_it_does_not_need(flags):
    python, *module = WHERRY
    command = [python, "-X", "importtime", *module, *flags, "get", "pods"]
    said = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    imported = {line.rpartition(" ")[2] for line in said.stderr.splitlines()}
    assert imported & {"httpx", "pydantic", "rich", "docker", "cryptography"} == {"httpx"}
