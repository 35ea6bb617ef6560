"""`wherry trace`, on a real control plane."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.access import access_to, rule
from support.commands import WHERRY, run_wherry

from wherry.api.kinds import CONFIG_MAPS
from wherry.api.objects import Key

HELLO = Path(__file__).parents[2] / "examples/hello.yaml"
TRACES = "/apis/history.wherry.dev/v1/traces"


@pytest.fixture
def access(control_plane):
    with access_to(control_plane) as access:
        yield access


@pytest.fixture
def flags(control_plane, access):
    return ["--kubeconfig", str(control_plane.kubeconfig), "-n", access.namespace]


@pytest.fixture
def wherry(flags):
    return lambda line: run_wherry(*flags, *shlex.split(line))


def question(namespace, resource, name, **more):
    subject = {"resource": resource, "namespace": namespace, "name": name}
    return {"spec": {"subjects": [subject], **more}}


def test_an_apply_is_told_from_the_user_to_ready_and_on_to_its_removal(wherry):
    said = wherry(f"apply --trace -f {HELLO}")
    assert said.code == 0, said
    story = [
        r"admin \(apply\) +deployment/hello +created, 3 replicas, image wherry/hello:1",
        r"deployment controller +replicaset/hello-\w+ +created, 3 replicas",
        r"replicaset controller +pod/hello-\S+ +created",
        r"scheduler +pod/hello-\S+ +bound to node-\d",
        r"simulated kubelet +pod/hello-\S+ +.*(?<!not )Ready",
        r"deployment controller +deployment/hello +.*readyReplicas: \d → 3",
    ]
    assert re.search(r"[\s\S]*".join(story), said.out), said
    assert "!" not in said.out

    again = wherry(f"apply --trace -f {HELLO}")
    assert (again.code, again.out.strip()) == (0, "deployment.apps/hello unchanged")

    wherry(f"delete --cascade=foreground -f {HELLO}")
    afterwards = wherry("trace deployment/hello")
    assert re.search(r"[\s\S]*".join([*story, r"deployment/hello +removed"]), afterwards.out)
    assert not afterwards.err


def test_following_shows_each_write_as_it_comes(wherry, flags):
    command = [*WHERRY, *flags, "trace", "-f", "configmap/later"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert "Waiting for it" in process.stdout.readline()
            wherry("create configmap later")
            assert process.stdout.readline().startswith("TIME")
            assert process.stdout.readline().endswith("created\n")
            wherry("label configmap later colour=red")
            assert process.stdout.readline().endswith("metadata.labels.colour: red\n")
        finally:
            process.kill()


def test_two_programs_that_fight_are_pointed_out(wherry, control_plane, access):
    wherry("create configmap disputed")
    for manager in ["left", "right"] * 3:
        change, key = {"data": {"side": manager}}, Key(access.namespace, "disputed")
        control_plane.client.patch(CONFIG_MAPS, key, change, manager=manager)
    assert (
        "! admin (left) and admin (right) fight over data.side" in wherry("trace cm disputed").out
    )
    told = json.loads(wherry("trace cm disputed -o json").out)
    assert (len(told["steps"]), told["troubles"][0]["type"], told["whole"]) == (7, "fight", True)


def test_a_secrets_values_are_shown_to_nobody(wherry):
    wherry("create secret generic key --from-literal=word=hunter2")
    wherry("""patch secret key -p '{"stringData": {"word": "hunter3"}}'""")
    assert "data.word changed (value hidden)" in wherry("trace secret/key").out
    for output in "wide", "json":
        assert not re.search("hunter|aHVudGVy", wherry(f"trace secret/key -o {output}").out)


def test_a_caller_sees_only_what_they_may_list(wherry, access):
    wherry(f"apply --trace -f {HELLO}")
    asked = question(access.namespace, "deployments.apps", "hello")
    getter = access.account("getter", rule("get", "deployments", "apps"))
    assert getter.code("POST", TRACES, asked) == 403
    assert access.caller().code("POST", TRACES, asked) == 403

    lister = access.account("lister", rule("list", "deployments replicasets", "apps"))
    answer = lister.send("POST", TRACES, asked).json()["status"]
    assert {each["kind"] for each in answer["steps"]} == {"Deployment", "ReplicaSet"}
    assert "pods" in answer["hidden"]

    everything = access.admin.send("POST", TRACES, asked).json()["status"]
    asked["spec"]["family"] = everything["family"]  # To know a uid gives no right.
    answer = lister.send("POST", TRACES, asked).json()["status"]
    assert {each["kind"] for each in answer["steps"]} == {"Deployment", "ReplicaSet"}


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({}, 400, "malformed"),
        ({"spec": {"subjects": []}}, 400, "1 to 200 subjects"),
        (question("default", "gadgets", "x"), 400, "no resource 'gadgets'"),
        (question("", "pods", "x"), 400, "needs a name and a namespace"),
        (question("default", "pods", "x", waitSeconds=999), 400, "0 to 10 seconds"),
        (question("default", "pods", "a,b=c"), 404, 'pods "a,b=c" not found'),
    ],
)
def test_a_bad_question_gets_its_cause(access, body, code, words):
    reply = access.admin.send("POST", TRACES, body)
    assert (reply.status_code, words in reply.json()["message"]) == (code, True), reply.text
