"""Stored data across releases, and certificates across years.

`tests/formats/N` was written by the first release with format N, and is never changed. Its keys
open nothing but itself.
"""

import json
import socket
import ssl
import tarfile
from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from support.clusters import ROOT, Shell, await_pods
from support.commands import run_wherry

from wherry.api.kinds import CONFIG_MAPS
from wherry.apiserver.store import envelope
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.client.protocol import Request
from wherry.cluster import certificates, lifecycle
from wherry.cluster.formats import FORMAT, NewerData, adopt_folder
from wherry.cluster.home import RECORD, Home
from wherry.cluster.members import client_urls
from wherry.cluster.ports import free_ports
from wherry.cluster.renewal import renew_processes
from wherry.cluster.snapshots import file
from wherry.testing.clusters import local_cluster

SAMPLES = [ROOT / "tests/formats" / str(n) for n in range(1, FORMAT + 1)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_whole(client, sample):
    """Each object has all that it had, but for what a running cluster keeps changing."""
    for path, expected in json.loads((sample / "objects.json").read_text()).items():
        found = json.loads(b"".join(client.stream(Request("GET", path), 10)))
        assert found["metadata"]["uid"] == expected.pop("uid"), path
        assert {key: found[key] for key in expected} == expected, path
    await_pods(client, "default")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"format {path.name}")
def test_an_earlier_releases_cluster_and_snapshot_open_whole(etcd, tmp_path, sample):
    shell = Shell(tmp_path)
    shell.name = "sample"
    with tarfile.open(sample / "folder.tar.xz") as archive:
        archive.extractall(tmp_path / "clusters", filter="data")
    with shell.cluster("--no-docker") as client:
        check_whole(client, sample)
        shell.run("snapshot", "restore", sample / "sample.snapshot")
        check_whole(client, sample)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"format {path.name}")
def test_an_earlier_releases_record_of_a_cluster_on_docker_opens_whole(sample):
    record, loaded = json.loads((sample / RECORD).read_text()), vars(Home(sample).load())
    assert all(loaded[key] == record[key] for key in record.keys() - {"format", "wherry"})
    assert file.read_manifest(sample / "sample.snapshot").format == int(sample.name)


def test_a_new_format_of_values_is_a_new_format_of_the_cluster():
    """Else an older wherry would replace the containers before its API server refused."""
    assert envelope.FORMAT <= FORMAT


@pytest.mark.parametrize("command", ["up", "start", "stop", "down", "snapshot save"])
def test_a_newer_cluster_is_refused_and_left_as_it_is(tmp_path, monkeypatch, command):
    monkeypatch.setenv("WHERRY_HOME", str(tmp_path))
    (folder := tmp_path / "newer").mkdir()
    (folder / RECORD).write_text(json.dumps({"format": FORMAT + 1, "wherry": "9.0", "new": 1}))
    before = contents(tmp_path)
    said = run_wherry(*command.split(), "--name", "newer")
    assert (said.code, "a newer wherry (9.0)" in said.err) == (1, True)
    assert contents(tmp_path) == before


def test_a_nodes_newer_volume_is_refused(tmp_path):
    adopt_folder(tmp_path)
    assert (tmp_path / "format").read_text() == f"{FORMAT}\n"
    (tmp_path / "format").write_text(f"{FORMAT + 1}\n")
    with pytest.raises(NewerData, match="Upgrade"):
        adopt_folder(tmp_path)


def test_an_interrupted_up_or_down_is_run_again(etcd, tmp_path, monkeypatch):
    def interrupted(at, *words):
        with mock.patch(at, side_effect=KeyboardInterrupt):
            assert run_wherry(*words, "--name", home.name).code == 130

    monkeypatch.setenv("WHERRY_HOME", str(tmp_path))
    home, up = Home(tmp_path / "half"), ["up", "--no-docker", "--api-port", *free_ports(1)]
    try:
        interrupted("wherry.cluster.certificates.issue", *up)  # With some of its keys.
        interrupted("wherry.cluster.local.threading.Thread", *up)  # With its first process.
        assert run_wherry(*up, "--name", home.name).code == 0
        interrupted("shutil.rmtree", "down")
        assert "wherry down --name half" in run_wherry(*up, "--name", home.name).err
    finally:
        assert lifecycle.down(home)
    assert not home.path.exists()


def served_until(cluster, port, authority):
    folder = cluster.credentials("apiserver")
    context = ssl.create_default_context(cafile=folder / authority)
    context.load_cert_chain(folder / "etcd-client.crt", folder / "etcd-client.key")
    context.set_alpn_protocols(["h2"])
    plain = socket.create_connection(("127.0.0.1", port))
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        return x509.load_der_x509_certificate(connection.getpeercert(True)).not_valid_after_utc


def test_a_running_clusters_certificates_are_renewed(etcd, tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=30))
    monkeypatch.setattr(certificates, "RENEWAL_MARGIN", timedelta(days=10))
    with local_cluster(tmp_path, only=["etcd", "apiserver"]) as cluster:
        runner, kubeconfig = cluster.runner, cluster.kubeconfig.read_bytes()
        ports = {
            runner.settings.api_port: "ca.crt",
            urlsplit(client_urls(runner.settings)[0]).port: "etcd-ca.crt",
        }
        started, next_year = runner.started_at("apiserver"), datetime.now(UTC) + timedelta(days=365)
        renew_processes(runner.home)
        assert runner.started_at("apiserver") == started
        assert all(served_until(cluster, *each) < next_year for each in ports.items())

        monkeypatch.undo()
        renew_processes(runner.home)
        assert all(served_until(cluster, *each) > next_year for each in ports.items())
        assert cluster.kubeconfig.read_bytes() == kubeconfig
        with BlockingClient(load_config(cluster.kubeconfig)) as client:
            client.create(CONFIG_MAPS, {"metadata": {"name": "a", "namespace": "default"}})
