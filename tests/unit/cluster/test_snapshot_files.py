"""What a snapshot may hold, and what becomes of it in another cluster."""

import base64
import io
import json
import random
import tarfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from wherry.cluster.choices import Choices
from wherry.cluster.formats import NewerData
from wherry.cluster.settings import Settings, numbered_nodes
from wherry.cluster.snapshots import file, objects, shelf
from wherry.cluster.snapshots.restoring import restored_settings
from wherry.cluster.snapshots.saving import volumes_elsewhere
from wherry.failure import Failure

NOW = datetime(2026, 1, 1, tzinfo=UTC)
SAVED = Settings("old", numbered_nodes(2), network="10.201", api_port=7000, images=["shop:1"])
NODE = "/wherry/objects/nodes/node-1"
DIR, FILE, LINK, HARD = tarfile.DIRTYPE, tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def sealed(thing, format=1):
    return b'{"format":%d}\n%b' % (format, json.dumps(thing).encode())


def tar(*entries):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, type_, *target in [("volumes", DIR), *entries]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = type_, "".join(target)
            archive.addfile(entry)
    return buffer.getvalue()


def a_snapshot(folder, more=(), value=None, **manifest):
    line = b" ".join(map(base64.b64encode, [NODE.encode(), value or sealed({"metadata": {}})]))
    members = {file.KEYS + name: b"key" for name in file.NEEDED_KEYS}
    with file.written(path := folder / "a.snapshot", "old") as writer:
        for name, content in {**members, file.OBJECTS: b"9\n5 %b\n" % line, **dict(more)}.items():
            writer.add(name, [content])
        writer.add_manifest(replace(file.Manifest(NOW, SAVED, 9, 1), **manifest))
    return path


def refusal(path):
    with pytest.raises(Failure) as raised, file.opened(path):
        pass
    return raised.value


def test_a_sound_file_opens_with_links_of_any_kind(tmp_path):
    volumes = tar(("volumes/a", FILE), ("volumes/b", HARD, "volumes/a"), ("volumes/c", LINK, "/"))
    with file.opened(a_snapshot(tmp_path, {"volumes/node-1.tar": volumes})) as snapshot:
        assert b"".join(snapshot.volumes("node-1")) == volumes
        assert snapshot.volumes("node-2") is None
        assert (list(snapshot.pairs), snapshot.manifest.settings.nodes) == ([NODE], SAVED.nodes)


def test_every_cut_and_every_changed_byte_is_noticed(tmp_path):
    whole = (path := a_snapshot(tmp_path)).read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            assert "damaged" in str(refusal(path))


@pytest.mark.parametrize(
    "entries",
    [
        pytest.param([("/etc/a", FILE)], id="absolute"),
        pytest.param([("volumes/../a", FILE)], id="upwards"),
        pytest.param([("volumes/..", DIR)], id="the parent itself"),
        pytest.param([("pods", DIR)], id="beside the volumes"),
        pytest.param([("volumes/a", LINK, "/"), ("volumes/a/b", FILE)], id="through a link"),
        pytest.param([("volumes/a", LINK, "/b"), ("volumes/a", FILE)], id="over a link"),
        pytest.param([("volumes/a", DIR), ("volumes/a", LINK, "/")], id="a link over a folder"),
        pytest.param([("volumes/a", HARD, "../b")], id="a hard link outwards"),
    ],
)
def test_no_entry_of_a_volume_leaves_its_place(tmp_path, entries):
    assert "the entry" in str(refusal(a_snapshot(tmp_path, {"volumes/node-1.tar": tar(*entries)})))


@pytest.mark.parametrize("name", ["keys/../a", "keys/..", "keys//a", "/a", "volumes/node-9.tar"])
def test_no_member_leaves_its_place(tmp_path, name):
    assert "has no place" in str(refusal(a_snapshot(tmp_path, {name: b""})))


@pytest.mark.parametrize("change", [{"name": "../a"}, {"nodes": {"../a": 11}}, {"simulated": "a"}])
def test_the_saved_settings_are_checked(tmp_path, change):
    assert refusal(a_snapshot(tmp_path, settings=replace(SAVED, **change)))


@pytest.mark.parametrize("newer", [{"format": 2, "revision": "?"}, {"value": sealed({}, format=2)}])
def test_a_newer_snapshot_is_refused_as_such(tmp_path, newer):
    assert isinstance(refusal(a_snapshot(tmp_path, **newer)), NewerData)


def test_an_interrupted_save_leaves_what_was_there(tmp_path):
    before = (path := a_snapshot(tmp_path)).read_bytes()
    (tmp_path / ".a.snapshot.old.draft").write_text("left by a kill")
    with pytest.raises(KeyboardInterrupt), file.written(path, "old"):
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("seed", range(20))
def test_revisions_only_grow_whatever_the_clock_does(seed):
    chance, now, known, latest = random.Random(seed), NOW, 100, 100
    for _ in range(20):
        seconds = chance.choice([2, 3600, 10**7])
        latest += chance.randrange(min(seconds * 10**4, 10**6))
        now += timedelta(seconds=chance.choice([seconds, -seconds]))
        known = objects.first_revision(now, known)
        assert latest < known < 2**53  # JavaScript's clients hold no more.
        latest = known


def test_nodes_move_to_the_new_cluster_and_leaders_are_forgotten():
    node = {"metadata": {"annotations": {"wherry.dev/engine": "x", "a": "b"}}, "spec": {}}
    pairs = {NODE: sealed(node), **dict.fromkeys(objects.OF_THE_MOMENT, b"")}
    (value,) = objects.adapted(pairs, replace(SAVED, name="new")).values()
    assert json.loads(value.partition(b"\n")[2]) == {
        "metadata": {"annotations": {"a": "b"}},
        "spec": {"providerID": "wherry://new/new-node-1"},
    }


def test_volumes_that_are_not_saved_are_named():
    paths = {"ours": "/var/lib/wherry/volumes/pvc-1", "other": "/mnt/data"}
    pairs = {
        f"/wherry/objects/persistentvolumes/{name}": sealed(
            {"metadata": {"name": name}, "spec": {"local": {"path": path}}}
        )
        for name, path in paths.items()
    }
    assert list(volumes_elsewhere(pairs)) == [("other", "/mnt/data")]


def test_a_new_cluster_gets_nothing_of_the_host_from_the_file():
    saved = replace(SAVED, mounts=["/:/host"], privileged=True, etcd_image="a", ports=["1:30001"])
    saved = replace(saved, listen="192.0.2.1:6444", joined={"far": 20})
    new = restored_settings("new", saved, Choices(ha=True), None)
    owed = dict.fromkeys(SAVED.nodes, SAVED.images)
    assert new == replace(SAVED, name="new", network="", ha=True, owed_images=owed)


def test_a_cluster_that_exists_keeps_its_place_and_gets_the_saved_nodes():
    existing = Settings("new", numbered_nodes(3), network="10.202", ha=True)
    expected = replace(existing, nodes=SAVED.nodes, images=SAVED.images)
    assert restored_settings("new", SAVED, Choices(), existing) == expected


@pytest.mark.parametrize(
    ("existing", "choices", "words"),
    [
        (replace(SAVED, etcd_servers=["https://a:1"]), Choices(), "outside etcd"),
        (replace(SAVED, docker=False), Choices(), "on Docker"),
        (replace(SAVED, joined={"far": 20}), Choices(), "other machines"),
        (None, Choices(docker=False), "on Docker"),
        (SAVED, Choices(ha=True), "without --ha"),
    ],
)
def test_what_cannot_be_restored_into(existing, choices, words):
    with pytest.raises(Failure, match=words):
        restored_settings("old", SAVED, choices, existing)


@pytest.mark.parametrize("name", ["", "-a", "a b", "a\n"])
def test_a_name_is_plain(name):
    with pytest.raises(Failure, match="cannot be a snapshot's name"):
        shelf.path_of(name)
