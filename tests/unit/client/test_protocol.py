import pytest

from wherry.api.errors import ApiError, Expired, NotFound, Unavailable
from wherry.api.kinds import DEPLOYMENTS, NODES
from wherry.api.objects import Key
from wherry.client import protocol
from wherry.client.config import load_config
from wherry.failure import Failure

KUBECONFIG = """\
current-context: dev
contexts: [{name: dev, context: {cluster: c, user: u, namespace: team}}]
clusters: [{name: c, cluster: {server: "https://api:6443/"}}]
users: [{name: u, user: {tokenFile: token}}]
"""


def test_paths_and_queries_keep_users_text_as_text():
    assert protocol.get(NODES, Key("ignored", "a?b#c")).target == "/api/v1/nodes/a%3Fb%23c"
    listing = protocol.list_(DEPLOYMENTS, namespace="n", labels="a=b&watch=1")
    assert (
        listing.target == "/apis/apps/v1/namespaces/n/deployments?labelSelector=a%3Db%26watch%3D1"
    )


@pytest.mark.parametrize("name", ["", "..", "a/status"])
def test_no_name_leads_to_another_path(name):
    with pytest.raises(Failure, match="invalid name"):
        protocol.delete(NODES, Key("", name))


@pytest.mark.parametrize(
    ("code", "body", "expected"),
    [
        (404, b'{"reason": "NotFound", "message": "no"}', NotFound),
        (503, b"<html>a proxy's page</html>", Unavailable),
        (418, b"[]", ApiError),
    ],
)
def test_a_refusal_becomes_its_exception(code, body, expected):
    error = protocol.error_from(code, body)
    assert (type(error), error.code) == (expected, code)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_watch_events_may_be_cut_anywhere(size):
    body = b'{"type":"ADDED","object":{"a":1}}\n{"type":"ERROR","object":{"code":410}}\n'
    decoder = protocol.WatchDecoder()
    added, error = (
        line for at in range(0, len(body), size) for line in decoder.feed(body[at : at + size])
    )
    assert decoder.event(added) == protocol.WatchEvent("ADDED", {"a": 1})
    with pytest.raises(Expired):
        decoder.event(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "config").write_text(KUBECONFIG, encoding, newline="\r\n")
    (tmp_path / "token").write_text("secret\n")
    config = load_config(tmp_path / "config")
    assert (config.server, config.namespace) == ("https://api:6443", "team")
    assert config.credentials() == {"authorization": "Bearer secret"}


def test_of_several_kubeconfigs_the_first_entry_wins(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("clusters: [{name: c, cluster: {server: 'https://first'}}]")
    (tmp_path / "b").write_text(KUBECONFIG)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/none:{tmp_path}/a:{tmp_path}/b")
    assert load_config().server == "https://first"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no current-context"),
        ("- a list", "not a kubeconfig"),
        ("a: [", "line 1"),
        (KUBECONFIG.replace("cluster: c,", "cluster: d,"), "no cluster named 'd'"),
        (KUBECONFIG.replace("server", "sever"), "lacks 'server'"),
        (KUBECONFIG.replace("tokenFile: token", "exec: {command: a}"), "'exec'"),
    ],
)
def test_a_bad_kubeconfig_names_its_fault(tmp_path, text, says):
    (tmp_path / "config").write_text(text)
    with pytest.raises(Failure, match=says):
        load_config(tmp_path / "config")
