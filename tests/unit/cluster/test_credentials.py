import csv
import random
import ssl
from dataclasses import replace

import pytest

from wherry.api.extensions import kubelet_host_name
from wherry.client.config import load_config
from wherry.cluster.credentials import issue_credentials, revoke_credentials
from wherry.cluster.home import Home
from wherry.cluster.keys_job import hand_out
from wherry.cluster.settings import Settings, numbered_nodes
from wherry.failure import Failure

SETTINGS = Settings("demo", numbered_nodes(2), network="10.201")


@pytest.fixture
def home(tmp_path):
    issue_credentials(home := Home(tmp_path / "demo"), SETTINGS)
    return home


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def users(home):
    lines = (home.credentials("apiserver") / "tokens.csv").read_text().splitlines()
    return {token: (user, groups) for token, user, _, groups in csv.reader(lines)}


def token(home, component):
    return load_config(home.credentials(component) / "kubeconfig").token


def verifies(authority, server_folder, host):
    """A handshake in memory, as strict as Python 3.13's."""
    client, server = (
        ssl.create_default_context(cafile=authority),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    server.load_cert_chain(server_folder / "tls.crt", server_folder / "tls.key")
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    asking = client.wrap_bio(back, there, server_hostname=host)
    for side in asking, server.wrap_bio(there, back, server_side=True):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    try:
        asking.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return True


@pytest.mark.parametrize(
    ("authority", "server", "host", "expected"),
    [
        ("ca.crt", "apiserver", "127.0.0.1", True),
        ("ca.crt", "apiserver", "apiserver", True),
        ("ca.crt", "apiserver", "10.96.0.1", True),
        ("ca.crt", "apiserver", "kubernetes.default.svc", True),
        ("ca.crt", "node-1", kubelet_host_name("node-1"), True),
        ("ca.crt", "node-1", kubelet_host_name("node-2"), False),
        ("ca.crt", "simulator", kubelet_host_name("simulated-7"), True),
        ("ca.crt", "cloud", "cloud.wherry.internal", True),
        ("ca.crt", "node-1", "cloud.wherry.internal", False),
        ("etcd-ca.crt", "etcd", "etcd", True),
        ("ca.crt", "etcd", "etcd", False),
    ],
)
def test_who_can_serve_what(home, authority, server, host, expected):
    trusted = home.credentials("apiserver") / authority
    assert verifies(trusted, home.credentials(server), host) == expected


def test_each_component_is_its_own_user(home):
    known = users(home)
    assert known[load_config(home.kubeconfig).token] == ("wherry:admin", "system:masters")
    assert known[token(home, "node-2")] == ("system:node:node-2", "system:nodes")
    assert known[token(home, "scheduler")] == ("system:kube-scheduler", "")
    assert known[token(home, "simulator")] == ("wherry:simulator", "wherry:simulators")


def test_a_node_holds_no_secret_but_its_own(home):
    held = b"".join(contents(home.credentials("node-1")).values())
    assert [user for secret, (user, _) in users(home).items() if secret.encode() in held] == [
        "system:kube-proxy:node-1",
        "system:node:node-1",
    ]
    assert held.count(b"BEGIN PRIVATE KEY") == 1


def test_no_file_is_readable_by_others(home):
    assert {path.stat().st_mode & 0o777 for path in contents(home.path)} == {0o600}


@pytest.mark.parametrize("seed", range(3))
def test_issuing_again_restores_what_was_lost_and_changes_nothing(home, seed):
    before = contents(home.path)
    derived = sorted(path for path in before if path.parent.name != "authority")
    for path in random.Random(seed).sample(derived, 10):
        path.unlink()
    issue_credentials(home, SETTINGS)
    assert contents(home.path) == before


def test_a_removed_nodes_token_is_never_valid_again(home):
    old = token(home, "node-2")
    proxys = load_config(home.credentials("node-2") / "proxy-kubeconfig").token
    assert users(home)[proxys] == ("system:kube-proxy:node-2", "wherry:proxies")
    revoke_credentials(home, replace(SETTINGS, nodes=numbered_nodes(1)), "node-2")
    assert not {old, proxys} & users(home).keys()
    issue_credentials(home, SETTINGS)
    assert old not in users(home)


def test_composes_job_never_replaces_another_clusters_keys(home, tmp_path):
    volumes = tmp_path / "volumes"
    hand_out(home, SETTINGS, volumes)
    before = contents(volumes)
    hand_out(home, SETTINGS, volumes)
    with pytest.raises(Failure, match="whose keys are not in this checkout"):
        hand_out(stranger := Home(tmp_path / "other/demo"), SETTINGS, volumes)
    assert contents(volumes) == before
    assert not stranger.exists()


def test_a_cluster_without_a_front_proxy_gets_one_and_keeps_the_rest(home):
    folder = home.credentials("apiserver")
    for path in *folder.glob("*front-proxy*"), *home.credentials("authority").glob("*front-proxy*"):
        path.unlink()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    issue_credentials(home, SETTINGS)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert (folder / "front-proxy-ca.crt").read_bytes() != (folder / "ca.crt").read_bytes()
    assert (folder / "front-proxy-client.key").exists()
