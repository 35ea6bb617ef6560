"""Images that only the host has, run by pods in a cluster that can pull nothing."""

import io
import json
import secrets
import tarfile

import pytest
from support.clusters import inside

from wherry.api.kinds import PODS
from wherry.api.objects import dig, key_of
from wherry.client.config import load_config
from wherry.cluster.archives import archive
from wherry.cluster.definition import LENDER_NAME, LENDER_PORT
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

ASK = """
import httpx, json, ssl, sys
with httpx.Client(verify=ssl.create_default_context(cafile="/etc/wherry/ca.crt"), timeout=60) as http:
    for reference, headers in json.loads(sys.argv[2]):
        print(http.get(sys.argv[1], params={"reference": reference}, headers=headers).status_code)
"""  # noqa: E501


@pytest.fixture(scope="module")
def namespace(cluster):
    with scratch_namespace(cluster.client) as name:
        yield name


@pytest.fixture
def build(cluster, docker_engine):
    """Makes an image on the host that exits with the given code, and returns its id."""
    packed, _ = docker_engine.api.get_archive(f"{cluster.name}-node-1", "/usr/bin/busybox")
    with tarfile.open(fileobj=io.BytesIO(b"".join(packed))) as tar:
        busybox = tar.extractfile("busybox").read()
    made = []

    def build(name, code):
        files = archive({"busybox": busybox, "script": b"exit %d" % code}, 0o755)
        command = ['CMD ["/busybox", "sh", "/script"]']
        docker_engine.api.import_image_from_data(files, name, "latest", changes=command)
        made.append(docker_engine.images.get(name).id)
        return made[-1]

    yield build
    for image in made:
        docker_engine.images.remove(image, force=True)


def start(cluster, namespace, image, **container):
    containers = [{"name": "main", "image": image, **container}]
    spec = {"nodeName": "node-1", "restartPolicy": "Never", "containers": containers}
    metadata = {"generateName": "borrower-", "namespace": namespace}
    return cluster.client.create(PODS, {"metadata": metadata, "spec": spec})


def exit_code(cluster, pod):
    def ended():
        statuses = dig(cluster.client.get(PODS, key_of(pod)), "status.containerStatuses", [{}])
        return dig(statuses[0], "state.terminated")

    return eventually(ended, 60)["exitCode"]


def test_a_rebuilt_tag_reaches_the_next_pod(cluster, namespace, build):
    name = f"test-{secrets.token_hex(3)}"
    build(name, 11)
    assert exit_code(cluster, start(cluster, namespace, name)) == 11
    build(name, 12)
    again = start(cluster, namespace, f"docker.io/library/{name}", imagePullPolicy="IfNotPresent")
    assert exit_code(cluster, again) == 12


def test_only_a_node_borrows_and_only_what_its_pods_use(cluster, namespace, build, docker_engine):
    used, unused, absent = (f"test-{secrets.token_hex(3)}" for _ in range(3))
    etag, by_id = f'"{build(used, 1)}"', build(unused, 2)[:19]
    for image in used, absent, by_id:
        start(cluster, namespace, image)

    def bearer(component):
        return load_config(cluster.credentials(component) / "kubeconfig").credentials()

    node = bearer("node-1")
    cases = [
        (used, node, 200),
        (used, node | {"if-none-match": etag}, 304),
        (used, node | {"if-none-match": '"sha256:older"'}, 200),
        (absent, node, 404),
        (by_id, node, 404),
        (unused, node, 403),
        (used, bearer("node-2"), 403),
        (used, bearer("scheduler"), 403),
        (used, {"authorization": "Bearer wrong"}, 401),
        (used, {}, 401),
        (f"{used}/../{unused}", node, 400),
        ("", node, 400),
    ]
    url, asked = f"https://{LENDER_NAME}:{LENDER_PORT}/images", [each[:2] for each in cases]
    words = "python", "-c", ASK, url, json.dumps(asked)
    codes = inside(docker_engine, f"{cluster.name}-node-1", *words).split()
    assert list(map(int, codes)) == [each[2] for each in cases]
