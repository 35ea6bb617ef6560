"""The GitOps operator and the sidecar injector, installed from their own manifests."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from support.clusters import EXAMPLE, ROOT, a_balancer, await_pods
from support.commands import WHERRY, run_wherry
from support.images import ensure_examples_image
from support.kubelet import IMAGE, Pods

from wherry.api.errors import Invalid
from wherry.api.kinds import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    NAMESPACES,
    PODS,
    ROLE_BINDINGS,
    SERVICES,
    Kind,
)
from wherry.api.objects import Key, condition, dig, key_of, name_of, uid_of, version_of
from wherry.client.manifests import read_manifests
from wherry.testing.manifests import apply_manifests
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # The first build fetches packages.

GIT_SYNCS = Kind("example.com/v1", "GitSync", "gitsyncs")
INSTALLED = ["gitops/operator.yaml", "gitops/git-server.yaml", "sidecar-injection/injector.yaml"]
NODE = {"nodeName": "node-1"}  # So that only one node has to load the image.


@pytest.fixture(scope="module")
def client(cluster, docker_engine):
    ensure_examples_image(docker_engine)
    client = cluster.client
    with ExitStack() as cleanup:
        for manifest in read_manifests([str(ROOT / "examples" / x) for x in INSTALLED], False):
            thing = manifest.thing
            dig(thing, "spec.template.spec", {}).update(NODE)
            kind = client.kind_of(thing["apiVersion"], thing["kind"])
            cleanup.callback(client.delete, kind, key_of(client.create(kind, thing)))
        for namespace in "gitops", "mesh":  # Loading the image takes a busy machine minutes.
            where = ["--kubeconfig", cluster.kubeconfig, "-n", namespace]
            until = ["--for", "condition=Available", "--timeout", "5m"]
            waited = run_wherry("wait", "deployments", "--all", *until, *where)
            assert waited.code == 0, run_wherry("why", *where)
        yield client


@pytest.fixture
def namespace(client):
    with scratch_namespace(client) as name:
        yield name


@pytest.fixture
def git(cluster, client, tmp_path):
    """Runs git in a new clone, whose `origin` is the server in the cluster."""
    words = ["port-forward", "service/git", ":9418", "-n", "gitops"]
    command = [*WHERRY, *words, "--kubeconfig", cluster.kubeconfig]

    def git(*words):
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        plain = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(["git", *author, *words], cwd=tmp_path, env=plain, text=True)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
            git("init", "--initial-branch", "main")
            git("remote", "add", "origin", f"git://{address}/shop.git")
            yield git
        finally:
            forward.terminate()


class Shop:
    """The example's GitSync, and its repository."""

    def __init__(self, client, namespace, git, folder):
        self.client, self.namespace, self.git, self.folder = client, namespace, git, folder
        self.key = Key(namespace, "shop")

    def commit(self, **files):
        """Each is a manifest, or its text. Those that are not named are removed."""
        self.folder.mkdir(exist_ok=True)
        for path in self.folder.iterdir():
            path.unlink()
        for name, content in files.items():
            text = content if isinstance(content, str) else yaml.safe_dump(content)
            (self.folder / f"{name}.yaml").write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message", "Change")
        return self.push()

    def push(self):
        self.git("push", "--force", "origin", "main")
        return self.git("rev-parse", "HEAD").strip()

    def says(self, text):
        def reported():
            git_sync = self.client.get(GIT_SYNCS, self.key)
            assert text in condition(git_sync, "Ready").get("message", "")
            return git_sync

        return eventually(reported, 60)

    def reaches(self, revision):
        git_sync = self.says(f"applied {revision[:12]}")
        assert git_sync["status"]["revision"] == revision
        assert condition(git_sync, "Ready")["status"] == "True"

    def maps(self):
        found = self.client.list(CONFIG_MAPS, namespace=self.namespace).items
        return {name_of(each): each["data"]["word"] for each in found if "word" in each["data"]}


@pytest.fixture
def shop(client, namespace, git, tmp_path):
    shop = Shop(client, namespace, git, tmp_path / "deploy")
    shop.first = shop.commit(a=a_map("a", "one"), b=a_map("b", "one"))
    apply_manifests(client, ROOT / "examples/gitops/shop.yaml", namespace=namespace)
    client.patch(GIT_SYNCS, shop.key, {"spec": {"intervalSeconds": 1}})
    client.create(CONFIG_MAPS, a_map("mine", "kept", namespace=namespace))
    shop.reaches(shop.first)
    return shop


def a_map(name, word, **metadata):
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}}
    return head | {"data": {"word": word}}


def test_a_namespace_follows_commits_and_reverts_and_drift_is_repaired(shop, client, namespace):
    first = {"a": "one", "b": "one", "mine": "kept"}
    assert shop.maps() == first

    shop.reaches(shop.commit(a=a_map("a", "two"), hello=EXAMPLE.read_text()))
    assert shop.maps() == {"a": "two", "mine": "kept"}
    await_pods(client, namespace)

    client.patch(DEPLOYMENTS, hello := Key(namespace, "hello"), {"spec": {"replicas": 4}})
    client.delete(CONFIG_MAPS, Key(namespace, "a"))
    eventually(lambda: client.get(DEPLOYMENTS, hello)["spec"]["replicas"] == 3)
    eventually(lambda: shop.maps() == {"a": "two", "mine": "kept"})

    shop.git("revert", "--no-edit", "HEAD")
    shop.reaches(shop.push())
    assert shop.maps() == first
    assert client.find(DEPLOYMENTS, hello) is None

    # Though it is in the inventory, `b` is someone else's now.
    client.patch(CONFIG_MAPS, Key(namespace, "b"), {"metadata": {"ownerReferences": None}})
    shop.reaches(shop.commit(a=a_map("a", "one")))
    assert shop.maps() == first

    client.delete(GIT_SYNCS, shop.key)
    eventually(lambda: shop.maps() == {"b": "one", "mine": "kept"})


def test_a_bad_commit_or_source_is_reported_and_changes_nothing(shop, client, namespace):
    def state():
        maps = client.list(CONFIG_MAPS, namespace=namespace).items
        return {(uid_of(each), version_of(each)) for each in maps if "word" in each["data"]}

    before = state()
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "z"}}
    for error, manifest in {
        "error parsing deploy/z.yaml": "kind: [",
        "dta": a_map("z", "") | {"dta": {}},
        "ConfigMap mine exists": a_map("mine", "taken"),
        "ConfigMap a is defined twice": a_map("a", "three"),
        "ConfigMap z is outside": a_map("z", "", namespace="gitops"),
        "ClusterRole z is outside": role | {"kind": "ClusterRole"},
        f'User "system:serviceaccount:{namespace}:gitops" cannot': role,
    }.items():
        shop.commit(a=a_map("a", "two"), z=manifest)
        git_sync = shop.says(error)
        assert condition(git_sync, "Ready")["status"] == "False"
        assert (git_sync["status"]["revision"], state()) == (shop.first, before)

    for error, spec in {
        "no manifests in the folder '../..'": {"folder": "../.."},
        "not the name of a branch": {"branch": "--help"},
        "git fetch failed": {"branch": "missing"},
    }.items():
        client.patch(GIT_SYNCS, shop.key, {"spec": spec})
        shop.says(error)
        assert state() == before
    for address in "--help", "file:///srv/shop.git":
        with pytest.raises(Invalid, match=r"spec\.repository"):
            client.patch(GIT_SYNCS, shop.key, {"spec": {"repository": address}})

    client.delete(ROLE_BINDINGS, Key(namespace, "gitops"))
    client.patch(GIT_SYNCS, shop.key, {"spec": {"branch": "main", "folder": "deploy"}})
    shop.says('cannot get resource "configmaps"')


def test_traffic_passes_the_proxies_in_a_labelled_namespace_only(cluster, client, namespace):
    def start(namespace, name, **spec):
        pods = Pods(client, namespace, terminationGracePeriodSeconds=0, **NODE)
        labels = {"labels": {"app": name}}
        return pods.create(name, {"name": "main", "image": IMAGE}, metadata=labels, **spec)

    def wherry(verb, pod, *words):
        where = ["--kubeconfig", cluster.kubeconfig, "-n", key_of(pod).namespace]
        said = run_wherry(verb, name_of(pod), *where, *words)
        assert said.code == 0, said
        return said.out + said.err

    def proxies_between(pod, address):
        answer = eventually(lambda: wherry("exec", pod, "--", "wget", "-qST5", "-O-", address), 60)
        assert "Hello from" in answer
        return re.findall(r"Via: 1\.1 (.*\))", answer)

    with scratch_namespace(client) as other:
        label = {"metadata": {"labels": {"mesh.example.com/inject": "true"}}}
        client.patch(NAMESPACES, Key("", namespace), label)
        draft = {"metadata": {"name": "draft", "namespace": namespace}}
        spec = {"containers": [{"name": "main", "image": IMAGE}]}
        on_the_node = draft | {"spec": spec | {"hostNetwork": True}}
        assert "initContainers" not in client.create(PODS, on_the_node, dry_run=True)["spec"]

        service = client.create(SERVICES, a_balancer(namespace, 80, type="ClusterIP"))
        first = {"name": "first", "image": IMAGE, "command": ["true"]}
        start(namespace, "hello")
        caller = start(namespace, "caller", initContainers=[first])
        start(other, "outsider")
        await_pods(client, namespace, 2)
        (outsider,) = await_pods(client, other, 1)

        names = [each["name"] for each in caller["spec"]["initContainers"]]
        assert names == ["mesh-redirect", "mesh-proxy", "first"]
        assert "initContainers" not in outsider["spec"]
        outside = f"{outsider['status']['podIP']}:8080"
        assert proxies_between(caller, "hello") == ["caller (outbound)", "hello (inbound)"]
        assert proxies_between(caller, outside) == ["caller (outbound)"]
        assert proxies_between(outsider, f"hello.{namespace}") == ["hello (inbound)"]
        assert proxies_between(outsider, outside) == []
        logged = f"-> {service['spec']['clusterIP']}:80"
        eventually(lambda: logged in wherry("logs", caller, "-c", "mesh-proxy"))
