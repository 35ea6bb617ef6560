import errno
import hashlib
import json
import socket
from datetime import datetime
from ipaddress import IPv4Network

import pytest

from wherry.cluster import engine
from wherry.cluster.base_image import debian_mirror
from wherry.cluster.host import first_free, parse_routes, problems
from wherry.cluster.image import pip_settings
from wherry.cluster.local import judge_etcd, known_to_etcd
from wherry.cluster.readiness import node_lack
from wherry.failure import Failure

INFO = {"OSType": "linux", "MemoryLimit": True, "SecurityOptions": ["name=seccomp"]}
VERSION = {"ApiVersion": "1.41", "Version": "20.10", "Components": [{"Name": "Engine"}]}


@pytest.mark.parametrize(
    ("info", "version", "kernel", "remedy"),
    [
        ({"SecurityOptions": ["name=rootless"]}, {}, "", "rootful"),
        ({}, {"Components": [{"Name": "Podman Engine"}]}, "", "Podman"),
        ({"OSType": "windows"}, {}, "", "Linux containers"),
        ({}, {"ApiVersion": "1.9"}, "", "Upgrade"),
        ({"MemoryLimit": False}, {}, "", "cgroup_enable=memory"),
        ({}, {}, "# CONFIG_VETH is not set\n", "built with CONFIG_VETH"),
    ],
)
def test_an_unfit_host_gets_its_remedy(info, version, kernel, remedy):
    [problem] = problems(INFO | info, VERSION | version, kernel)
    assert remedy in problem


def test_a_fit_host_passes():
    kernel = "CONFIG_OVERLAY_FS=m\n# CONFIG_OVERLAY_FS_INDEX is not set\n"
    assert list(problems(INFO, VERSION, kernel)) == []


@pytest.mark.parametrize(
    ("number", "kind", "remedy"),
    [
        (errno.EACCES, Failure, "'docker' group"),
        (errno.ENOENT, engine.NoEngine, "--no-docker"),
        (errno.ECONNREFUSED, engine.NoEngine, "--no-docker"),
    ],
)
def test_an_engine_that_cannot_be_used(number, kind, remedy, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(number, "refused")

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/engine")
    monkeypatch.setattr(socket.socket, "connect", refuse)
    with pytest.raises(Failure, match=remedy) as failure:
        engine.connect()
    assert failure.type is kind


def test_the_engine_is_found_as_the_docker_command_finds_it(monkeypatch, tmp_path):
    folder = tmp_path / "contexts/meta" / hashlib.sha256(b"desktop").hexdigest()
    folder.mkdir(parents=True)
    endpoints = {"docker": {"Host": "unix:///desktop.sock", "SkipTLSVerify": False}}
    context = {"Name": "desktop", "Metadata": {}, "Endpoints": endpoints}
    (folder / "meta.json").write_text(json.dumps(context))
    (tmp_path / "config.json").write_text('{"currentContext": "desktop"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    assert engine.engine_address() == "unix:///desktop.sock"
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(Failure, match="docker context ls"):
        engine.engine_address()
    monkeypatch.setenv("DOCKER_HOST", "unix:///chosen.sock")
    assert engine.engine_address() == "unix:///chosen.sock"


@pytest.mark.parametrize(
    ("taken", "expected"),
    [
        ([], "10.201"),
        (["10.201.1.0/24", "10.202.0.0/16"], "10.203"),
        (["10.0.0.0/8", "172.31.0.0/16"], "172.30"),
    ],
)
def test_a_cluster_takes_subnets_that_are_free(taken, expected):
    assert first_free([*map(IPv4Network, taken)]) == expected


def test_default_routes_claim_nothing():
    rows = [("00000000", "00000000"), ("00000080", "00000080"), ("0000C90A", "00FFFFFF")]
    table = "heading\n" + "".join(f"eth0 {to} 0 0 0 0 0 {mask} 0\n" for to, mask in rows)
    assert parse_routes(table) == [IPv4Network("10.201.0.0/24")]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("deb [arch=arm64] http://mirror.test/debian/ bookworm main", "http://mirror.test/debian"),
        (
            "# http://old.test/debian\nURIs: https://mirror.test/debian",
            "https://mirror.test/debian",
        ),
        ("deb http://mirror.test/debian-security x main\ndeb http://mirror.test/ubuntu y", None),
    ],
)
def test_the_hosts_debian_mirror(sources, expected):
    assert debian_mirror(sources) == expected


def test_the_build_gets_the_hosts_pip_settings():
    listing = "global.index-url='file:///a'\nglobal.trusted-host='\\nb\\nc'\nglobal.cert='d'\n"
    assert pip_settings(listing, {"PIP_CERT": "e", "PIP_FIND_LINKS": "/only/on/the/host"}) == {
        "PIP_INDEX_URL": "file:///a",
        "PIP_TRUSTED_HOST": "b c",
        "PIP_CERT": "e",
    }


def test_old_etcd_gets_a_warning_and_older_a_refusal():
    assert judge_etcd("etcd", "etcd Version: 3.10.0") is None
    assert "Warning" in judge_etcd("etcd", "etcd Version: 3.4.23")
    with pytest.raises(Failure, match="oldest that works"):
        judge_etcd("etcd", "etcd Version: 3.4.9")


def test_etcd_is_spared_the_optional_flags_that_it_does_not_know():
    batch = "--experimental-compaction-batch-limit"
    words = ["etcd", "--data-dir=d", f"{batch}=200", "--listen-client-http-urls=u"]
    assert known_to_etcd(words, f"  {batch} 1000") == words[:3]
    assert known_to_etcd(words, "") == words[:2]


@pytest.mark.parametrize(
    ("second", "status", "taint", "lack"),
    [
        pytest.param(5, "True", "mine", None, id="a user's own taint does not hold us up"),
        pytest.param(4, "True", "mine", "has not reported", id="Ready from before a restart"),
        pytest.param(6, "False", "mine", "is not Ready", id="not Ready"),
        pytest.param(6, "True", "node.kubernetes.io/out-of-service", "taint", id="still fenced"),
    ],
)
def test_when_a_node_is_usable(second, status, taint, lack):
    ready = {"type": "Ready", "status": status}
    lease = {"spec": {"renewTime": f"2030-01-01T00:00:0{second}.600000Z"}}
    node = {"spec": {"taints": [{"key": taint}]}, "status": {"conditions": [ready]}}
    found = node_lack("node-1", node, lease, datetime.fromisoformat("2030-01-01T00:00:05.5Z"))
    assert lack in found if lack else found is None
