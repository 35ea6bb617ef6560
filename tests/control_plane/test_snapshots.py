"""`wherry snapshot` on clusters without Docker: a real etcd is saved, replaced and started."""

import json
import os
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.clusters import EXAMPLE, Shell, await_pods
from support.commands import run_wherry

from wherry.api.errors import Conflict, Expired
from wherry.api.kinds import CONFIG_MAPS, SECRETS, SERVICES
from wherry.api.objects import Key
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.cluster.definition import components
from wherry.cluster.home import Home
from wherry.cluster.lifecycle import runner_for
from wherry.cluster.ports import free_ports
from wherry.cluster.snapshots import restoring

NOTE, LATER, SECRET = (Key("default", name) for name in ("note", "later", "secret"))
BULK = {f"bulk-{n}": {"text": f"{n} " * 20_000} for n in range(30)}  # Many pages of etcd's file.


def made(key, **fields):
    return {"metadata": key._asdict(), **fields}


def version(thing):
    return int(thing["metadata"]["resourceVersion"])


@pytest.fixture(scope="module")
def shell(etcd, tmp_path_factory):
    """With a running cluster, and its snapshot `first`."""
    shell = Shell(tmp_path_factory.mktemp("snapshots"))
    shell.env["DOCKER_HOST"] = f"unix://{shell.folder}/none"
    with shell.cluster("--no-docker") as client:
        shell.run("apply", "-f", EXAMPLE)
        client.create(CONFIG_MAPS, made(NOTE, data={"says": "saved"}))
        client.create(SECRETS, made(SECRET, stringData={"word": "hush-hush"}))
        client.create(SERVICES, made(NOTE, spec={"ports": [{"port": 80}]}))
        for name, data in BULK.items():
            client.create(CONFIG_MAPS, made(Key("default", name), data=data))
        await_pods(client, "default")
        shell.run("snapshot", "save", "first")
        yield shell


@pytest.fixture
def home(shell, monkeypatch):
    monkeypatch.setenv("WHERRY_HOME", shell.env["WHERRY_HOME"])
    return Home(shell.folder / "clusters" / shell.name)


@pytest.fixture
def client(home):
    with BlockingClient(load_config(home.kubeconfig)) as client:
        yield client


@pytest.fixture
def first(shell):
    return shell.folder / "clusters/.snapshots/first.snapshot"


def starts(home):
    runner = runner_for(home)
    return [runner.started_at(each) for each in components(runner.settings)]


def check_as_saved(client):
    assert client.get(CONFIG_MAPS, NOTE)["data"] == {"says": "saved"}
    assert client.get(SECRETS, SECRET)["data"] == {"word": "aHVzaC1odXNo"}
    assert not client.find(CONFIG_MAPS, LATER)
    found = {x["metadata"]["name"]: x for x in client.list(CONFIG_MAPS, namespace="default").items}
    assert {name: found[name]["data"] for name in BULK} == BULK


def test_the_file_is_private_is_listed_and_is_not_replaced_unasked(home, first):
    assert first.stat().st_mode & 0o777 == 0o600
    assert run_wherry("snapshot", "list").out.splitlines()[1].split()[:2] == ["first", home.name]
    assert "--force" in run_wherry("snapshot", "save", "first").err
    assert "no snapshot named 'second'" in run_wherry("snapshot", "restore", "second").err
    with zipfile.ZipFile(first) as archive:
        assert json.loads(archive.read("manifest.json"))["format"] == 1


def test_a_damaged_file_is_refused_and_nothing_is_touched(home, first, tmp_path):
    before = starts(home)
    (cut := tmp_path / "cut.snapshot").write_bytes(first.read_bytes()[:-1000])
    for flags in [], ["--name", "other"]:
        assert "damaged" in run_wherry("snapshot", "restore", cut, *flags).err
    assert starts(home) == before
    assert not (home.path.parent / "other").exists()


def test_revisions_never_repeat_and_an_interrupted_restore_is_run_again(home, client, monkeypatch):
    pods = {pod["metadata"]["uid"] for pod in await_pods(client, "default")}

    def interrupt(_):
        raise KeyboardInterrupt

    for interrupted in False, True:
        changed = client.patch(CONFIG_MAPS, NOTE, {"data": {"says": "changed"}})
        latest = client.create(CONFIG_MAPS, made(LATER))
        if interrupted:
            with monkeypatch.context() as patch:
                patch.setattr(restoring.Home, "mark_whole", interrupt)
                assert run_wherry("snapshot", "restore", "first").code == 130
            assert not any(starts(home))
            for command in "start", "up":
                assert "wherry snapshot restore" in run_wherry(command, "--name", home.name).err
        assert (said := run_wherry("snapshot", "restore", "first")).code == 0, said

        check_as_saved(client)  # With the kubeconfig from before.
        assert min(map(version, client.list(CONFIG_MAPS).items)) > version(latest)
        with pytest.raises(Expired):
            next(iter(client.watch(CONFIG_MAPS, version(latest), idle_seconds=10)))
        with pytest.raises(Conflict):
            client.replace(CONFIG_MAPS, changed)
    assert {pod["metadata"]["uid"] for pod in await_pods(client, "default")} == pods


def test_a_new_replicated_cluster_is_made_beside_the_saved_one(shell, home, client):
    (port,), before = free_ports(1), starts(home)
    try:
        assert "--api-port" in run_wherry("snapshot", "restore", "first", "--name", "copy").err
        shell.run("snapshot", "restore", "first", "--name", "copy", "--api-port", port, "--ha")
        with BlockingClient(load_config(home.path.parent / "copy/kubeconfig")) as copy:
            check_as_saved(copy)
            address = copy.get(SERVICES, NOTE)["spec"]["clusterIP"]
            with pytest.raises(Exception, match="already allocated"):
                copy.create(
                    SERVICES, made(LATER, spec={"ports": [{"port": 1}], "clusterIP": address})
                )
            copy.create(CONFIG_MAPS, made(LATER))
        runner_for(Home(home.path.parent / "copy")).kill("apiserver")
        shell.run("snapshot", "save", "./copy.snapshot", "--name", "copy")
    finally:
        shell.run("down", "--name", "copy")
    assert not client.find(CONFIG_MAPS, LATER)
    assert starts(home) == before


@contextmanager
def small_disk(folder, size):
    folder.mkdir(exist_ok=True)
    words = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if subprocess.run(words, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """Until a write fails, since a running cluster changes the free space meanwhile."""
    ballast, status = disk / "ballast", os.statvfs(disk)
    with pytest.raises(OSError, match="No space left"):
        ballast.write_bytes(bytes((status.f_blocks + 1) * status.f_frsize))
    return ballast


def test_a_save_to_a_full_disk_keeps_the_earlier_file(home, tmp_path):
    with small_disk(tmp_path / "disk", "16k") as disk:
        (path := disk / "a.snapshot").write_text("earlier")
        assert "No space left" in run_wherry("snapshot", "save", path, "--force").err
        assert (list(disk.iterdir()), path.read_text()) == ([path], "earlier")


def test_on_a_full_disk_up_and_restore_fail_and_the_cluster_goes_on(shell, first, tmp_path):
    other = Shell(tmp_path)
    other.env["DOCKER_HOST"] = shell.env["DOCKER_HOST"]
    restore = "snapshot", "restore", first, "--name", other.name
    with small_disk(Path(other.env["WHERRY_HOME"]), "256m") as disk:
        ballast = fill(disk)
        assert "No space left" in other.up("--no-docker", status=1)
        ballast.unlink()
        with other.cluster("--no-docker", "--simulated", 3) as client:
            client.create(CONFIG_MAPS, made(LATER))
            os.truncate(fill(disk), ballast.stat().st_size - (1 << 20))  # Too little for the data.
            assert "No space left" in other.run(*restore, status=1)
            ballast.unlink()
            other.run("start")
            assert client.find(CONFIG_MAPS, LATER)
