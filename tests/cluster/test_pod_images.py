"""Where a real node gets images: a registry that asks for a password, and the host."""

import base64
import json
import secrets

import pytest
from support.kubelet import IMAGE, Pods, RealNode, container, of
from support.registry import PASSWORD, USER, ensure_registry_image

from wherry.api.kinds import SECRETS
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

REGISTRY = "127.0.0.1:5055"  # Docker needs no TLS for its own loopback.
PUSH = """set -e; config=$(mktemp -d); echo "$3" > $config/config.json
made=$(docker create --network none "$4"); docker commit -c "ENV BUILD=$2" $made "$1"
docker rm $made; docker --config $config push "$1"; docker rmi "$1"; rm -r $config"""


@pytest.fixture
def pods(cluster):
    with scratch_namespace(cluster.client) as namespace:
        yield Pods(cluster.client, namespace, nodeName="node-1", restartPolicy="Never")


@pytest.fixture
def node(cluster, docker_engine):
    return RealNode(cluster, docker_engine, "node-1")


def logins(address, password=PASSWORD):
    return {address: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}


def telling(pods, name, image, policy, **spec):
    main = container("main", "echo $BUILD", image=image, imagePullPolicy=policy)
    return pods.create(name, main, **spec)


def build_in(pods, pod):
    return pods.logs(pods.finished(pod)).strip()


@pytest.mark.timeout(600)  # The first run fetches the registry's package.
def test_pull_secrets_and_policies_against_a_registry(pods, node, docker_engine):
    def push(build):
        node.sh(PUSH, private, build, json.dumps({"auths": logins(REGISTRY)}), IMAGE)

    def keep(name, type_, document):
        metadata = {"namespace": pods.namespace, "name": name}
        content = {
            "type": f"kubernetes.io/{type_}",
            "stringData": {f".{type_}": json.dumps(document)},
        }
        pods.client.create(SECRETS, {"metadata": metadata, **content})

    private = f"{REGISTRY}/team/app:{secrets.token_hex(4)}"
    server = {
        "name": "main",
        "image": ensure_registry_image(docker_engine),
        "env": [{"name": "REGISTRY_HTTP_ADDR", "value": REGISTRY}],
        "readinessProbe": {"httpGet": {"host": "127.0.0.1", "port": 5055}, "periodSeconds": 1},
    }
    pods.ready(pods.create("registry", server, hostNetwork=True, enableServiceLinks=False))
    push("1")
    keep("wrong", "dockerconfigjson", {"auths": logins(REGISTRY, "guess")})
    keep("elsewhere", "dockerconfigjson", {"auths": logins(f"{REGISTRY}/other")})
    keep("old", "dockercfg", logins(f"http://{REGISTRY}/team"))
    names = [{"name": name} for name in ("wrong", "elsewhere", "late")]
    first = telling(pods, "first", private, "IfNotPresent", imagePullSecrets=names)
    stuck = pods.until(first, lambda now: of(now, "state.waiting.reason") == "ImagePullBackOff")
    assert private in of(stuck, "state.waiting.message")
    assert "(late)" in eventually(lambda: pods.events(first).get("FailedToRetrieveImagePullSecret"))
    keep("late", "dockerconfigjson", {"auths": logins(REGISTRY)})
    assert build_in(pods, first) == "1"
    push("2")
    assert (
        build_in(pods, telling(pods, "new", private, "Always", imagePullSecrets=[{"name": "old"}]))
        == "2"
    )
    kept, refused = (
        telling(pods, "kept", private, "IfNotPresent"),
        telling(pods, "refused", private, "Always"),
    )
    assert build_in(pods, kept) == "2"
    pods.until(refused, lambda now: "auth" in (of(now, "state.waiting.message") or ""))


def test_a_pod_starts_once_its_image_is_there(pods, node):
    image = f"late:{secrets.token_hex(4)}"
    pod = telling(pods, "late", image, "Never")
    pods.until(pod, lambda now: image in (of(now, "state.waiting.message") or ""))
    node.sh('docker tag "$1" "$2"', IMAGE, image)
    assert pods.finished(pod)["status"]["phase"] == "Succeeded"


def test_a_rebuilt_latest_of_the_host_reaches_the_next_pod(pods, node, docker_engine):
    image, built = f"wherry-test-{secrets.token_hex(4)}", []
    root = b"".join(docker_engine.api.get_archive(node.id, "/usr/bin/busybox")[0])
    try:
        for name, build in ("first", "1"), ("same", None), ("next", "2"):
            if build:
                changes = [f"ENV BUILD={build}"]
                docker_engine.api.import_image_from_data(root, image, "latest", changes)
                built.append(docker_engine.images.get(image).id)
            main = {"name": "main", "image": image}
            main["command"] = ["/busybox", "sh", "-c", "echo $BUILD"]
            pod = pods.create(name, main)
            assert build_in(pods, pod) == (build or "1")
            how = eventually(lambda pod=pod: pods.events(pod).get("Pulled"))
            assert ("Borrowed" if build else "already present") in how
    finally:
        for each in built:
            docker_engine.images.remove(each, force=True)
