"""The node's half of reclaiming, on a real disk."""

import os
import stat

import pytest
from support.placement import a_node

from wherry.kubelet.claims import orders
from wherry.kubelet.linux import claims as disk
from wherry.rules.volumes import DONE, ORDER_PREFIX, ORDERED


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (file := tmp_path / "outside/file").touch(mode=0o600)
    return file


@pytest.fixture
def folder(tmp_path, outside):
    disk.make_folder(made := tmp_path / "volumes/pvc-1")
    (made / "inner").mkdir(mode=0o700)
    (made / "inner/file").touch(mode=0o600)
    (made / "to-folder").symlink_to(outside.parent)
    (made / "to-file").symlink_to(outside)
    return made


def test_an_order_can_only_name_a_volumes_folder():
    names = {"pvc-1": ORDERED, "pvc-2": DONE, "pvc-3": "failed", "..": ORDERED, "pvc-/a": ORDERED}
    node = a_node(notes={ORDER_PREFIX + name: state for name, state in names.items()})
    assert orders(node) == {"pvc-1", "pvc-3"}


def test_deleting_follows_no_link_and_may_be_repeated(folder, outside):
    (linked := folder.with_name("pvc-2")).symlink_to(outside.parent)
    for each in folder, folder, linked:
        disk.delete_folder(each)
    assert (list(folder.parent.iterdir()), outside.exists()) == ([], True)


def test_a_group_gets_the_volume_but_not_what_links_lead_to(folder, outside):
    def modes():
        return [stat.S_IMODE(each.stat().st_mode) for each in (folder / "inner/file", outside)]

    disk.share_with_group(folder, os.getgid(), trust_root=True)
    assert modes() == [0o660, 0o600]
    (folder / "inner/file").chmod(0o400)
    disk.share_with_group(folder, os.getgid(), trust_root=True)
    assert modes() == [0o400, 0o600]


def test_a_path_of_another_type_is_refused(outside):
    with pytest.raises(OSError, match="is not a directory"):
        disk.ensure(outside, "DirectoryOrCreate")
    with pytest.raises(OSError, match="does not exist"):
        disk.ensure(outside.with_name("missing"), "File")
