"""What goes when a node runs short, and how its use is measured."""

import pytest
from support.kubelet import a_pod, container

from wherry.kubelet.admission import refusals
from wherry.kubelet.eviction import Use, broken_disk_limits, first_to_go, images_to_remove
from wherry.kubelet.linux.meter import occupied_bytes, working_set
from wherry.kubelet.runtime import StoredImage

GIB = 1 << 30
CRITICAL = 2_000_000_000


def pod(request=0, **spec):
    return a_pod(container(resources={"requests": {"memory": str(request)}}), **spec)


def test_pods_go_by_excess_over_their_request_then_priority_then_size():
    expected = [
        Use(pod(10), {"main": 50}, {}),
        Use(pod(90), {"main": 100}, {}),
        Use(pod(priority=5), {"main": 900}, {}),
        Use(pod(100, priority=-1), {"main": 10}, {}),
        Use(pod(100), {"main": 100}, {}),
    ]
    left, order = [Use(pod(priority=CRITICAL), {"main": 9999}, {}), *reversed(expected)], []
    while use := first_to_go("memory", left):
        order.append(use)
        left.remove(use)
    assert order == expected


@pytest.mark.parametrize(
    ("candidate", "pressure", "admitted"),
    [
        (pod(), "MemoryPressure", False),
        (pod(1), "MemoryPressure", True),
        (pod(tolerations=[{"operator": "Exists"}]), "MemoryPressure", True),
        (pod(1), "DiskPressure", False),
        (pod(priority=CRITICAL), "DiskPressure", True),
    ],
)
def test_admission_under_pressure(candidate, pressure, admitted):
    node = {"metadata": {"name": "n"}, "status": {"allocatable": {"memory": "9", "pods": "9"}}}
    reasons = [each.reason for each in refusals(candidate, node, {}, [], {pressure})]
    assert reasons == ([] if admitted else ["Evicted"])


@pytest.mark.parametrize(
    ("containers", "volumes", "expected"),
    [
        ({"a": 10, "b": 5}, {"disk": 5}, None),
        ({}, {"disk": 6}, 'Usage of EmptyDir volume "disk" exceeds the limit "5". '),
        ({"a": 11}, {}, 'Container a exceeded its local ephemeral storage limit "10". '),
        ({"a": 9, "b": 9}, {"disk": 3}, "exceeds the total limit of containers 20. "),
    ],
)
def test_disk_limits(containers, volumes, expected):
    limited = [container(name, resources={"limits": {"ephemeral-storage": "10"}}) for name in "ab"]
    spec = a_pod(*limited, volumes=[{"name": "disk", "emptyDir": {"sizeLimit": "5"}}])
    found = list(broken_disk_limits(Use(spec, containers, volumes)))
    assert [each.endswith(expected) for each in found] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("size", "free", "expected"),
    [
        pytest.param(1, 99 * GIB, ["superseded"], id="with room, only what has no name"),
        pytest.param(4 * GIB, 99 * GIB, ["superseded", "old"], id="idle ones are bounded"),
        pytest.param(
            1, GIB, ["superseded", "old", "new"], id="loaded ones stay while there is room"
        ),
        pytest.param(1, 0, ["superseded", "old", "new", "loaded"], id="a full disk"),
    ],
)
def test_unused_images(size, free, expected):
    images = [
        StoredImage("loaded", [], size, 9000, named=True, fetched=False),
        StoredImage("just used", [], size, 5, named=False, fetched=True),
        StoredImage("new", [], 2 * size, 500, named=True, fetched=True),
        StoredImage("old", [], size, 900, named=True, fetched=True),
        StoredImage("superseded", [], size, 200, named=False, fetched=True),
    ]
    assert [each.id for each in images_to_remove(images, free)] == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "memory/docker/memory.usage_in_bytes": "100\n",
            "memory/docker/memory.stat": "inactive_file 1\ntotal_inactive_file 30\n",
        },
        {
            "cgroup.controllers": "memory",
            "docker/memory.current": "100\n",
            "docker/memory.stat": "anon 5\ninactive_file 30\n",
        },
    ],
    ids=["v1", "v2"],
)
def test_a_working_set_leaves_out_idle_cache(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (working_set(tmp_path, "docker"), working_set(tmp_path, "docker/gone")) == (70, 0)


def test_a_folders_size_counts_each_file_once_and_follows_no_link(tmp_path):
    (deep := tmp_path / "volume/deep").mkdir(parents=True)
    (tmp_path / "outside").write_bytes(b"x" * 900_000)
    (deep / "file").write_bytes(b"x" * 100_000)
    (deep / "twin").hardlink_to(deep / "file")
    (deep / "out").symlink_to(tmp_path)
    assert 0 < occupied_bytes(deep.parent) < 150_000
