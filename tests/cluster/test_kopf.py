"""An operator written with Kopf, in a pod, with no rights but those of its service account."""

import json
import re

import pytest
from support.clients import FILES, Program, installed
from support.tar_images import python_image

from wherry.api.kinds import CONFIG_MAPS, EVENTS
from wherry.api.objects import Key, dig, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def run(kubectl, cluster, docker_engine, tmp_path):
    """kubectl, in the operator's namespace."""
    image = python_image(docker_engine, "kopf")
    handlers = json.dumps((FILES / "operator/handlers.py").read_text())
    with scratch_namespace(cluster.client) as namespace:
        program = Program(kubectl, cluster, namespace, tmp_path)
        with installed(program, FILES / "operator/operator.yaml", image=image, handlers=handlers):
            program("wait", "pod/greeter", "--for=condition=Ready", "--timeout=300s")
            yield program
            print(program.attempt("logs", "greeter"))


@pytest.mark.timeout(480)  # A busy node is slow to take the image.
def test_the_operator_follows_an_object_from_creation_to_deletion(cluster, run):
    client, key = cluster.client, Key(run.namespace, "world")
    greetings = client.kind_of("kopf.wherry.test/v1", "Greeting")

    def greet(name, to):
        metadata = {"name": name, "namespace": run.namespace}
        return client.create(greetings, {"metadata": metadata, "spec": {"to": to}})

    def page():
        return client.get(CONFIG_MAPS, key)["data"]["text"]

    def complaints():
        events = client.list(EVENTS, namespace=run.namespace, fields="involvedObject.name=nobody")
        return [each for each in events.items if "nobody to greet" in each["message"]]

    greet("world", "world")
    nobody = greet("nobody", "")
    eventually(lambda: dig(client.get(greetings, key), "status.page.text") == "Hello, world", 90)
    assert page() == "Hello, world"
    assert eventually(complaints)[0]["type"] == "Error"

    client.patch(greetings, key, {"spec": {"word": "Ahoy"}})
    eventually(lambda: page() == "Ahoy, world")

    assert client.get(greetings, key)["metadata"]["finalizers"]
    client.delete(greetings, key)
    client.delete(greetings, key_of(nobody))
    eventually(lambda: not client.list(greetings, namespace=run.namespace).items)
    eventually(lambda: client.find(CONFIG_MAPS, key) is None)

    log = run("logs", "greeter")
    assert "Goodbye, world" in log
    troubles = re.findall(r".*\[(?:WARNING|ERROR|CRITICAL) *\].*", log)
    assert [each for each in troubles if "nobody to greet" not in each] == []
