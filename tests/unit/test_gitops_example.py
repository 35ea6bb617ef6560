"""What the GitOps example makes of a stranger's text. tests/cluster/test_examples.py runs it."""

import runpy

import pytest
from support.clusters import ROOT

from wherry.failure import Failure

repository = runpy.run_path(ROOT / "examples/gitops/repository.py")
sync = runpy.run_path(ROOT / "examples/gitops/sync.py")
PATHS = ["top.yaml", "deploy/a.yaml", "deploy/more/b.json", "deploy/notes.md", "deploy2/c.yml"]


def listing(*paths, mode="100644", size=10):
    return "".join(f"{mode} blob abc123 {size:7}\t{path}\0" for path in paths)


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("deploy", PATHS[1:3]),
        ("./deploy/", PATHS[1:3]),
        (".", [*PATHS[:3], PATHS[4]]),
        *((folder, []) for folder in ("..", "deploy/../..", "/", "*", "--help")),
    ],
)
def test_a_folder_only_chooses_among_the_commits_files(folder, expected):
    assert list(repository["files_in"](listing(*PATHS), folder)) == expected


@pytest.mark.parametrize(
    ("entry", "error"), [({"mode": "120000"}, "link"), ({"size": 2**23}, "larger")]
)
def test_links_and_huge_files_are_refused(entry, error):
    with pytest.raises(Failure, match=error):
        repository["files_in"](listing("a.yaml", **entry), ".")


@pytest.mark.parametrize(
    "address", ["{}", "file://{}", "ext::touch {}/ran", "--upload-pack=touch {}/ran"]
)
def test_an_address_is_never_a_local_path_a_command_or_an_option(address, tmp_path):
    repository["git"](tmp_path, "init", "--bare")
    with pytest.raises(Failure, match=r"not allowed|blocked"):
        repository["read"](address.format(tmp_path), "main", ".")
    assert not (tmp_path / "ran").exists()


def test_an_object_that_moves_to_another_version_is_not_pruned():
    old = {"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "name": "web"}
    assert sync["removed"]([old], [old | {"apiVersion": "autoscaling/v2"}]) == []
    assert sync["removed"]([old], [old | {"apiVersion": "other/v1"}]) == [old]
