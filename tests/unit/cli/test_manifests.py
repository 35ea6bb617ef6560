import json

import pytest

from wherry.client.manifests import read_manifests
from wherry.failure import Failure

THING = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "é"}}
CLEAN = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: é\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# nothing\n---\n{CLEAN}---\n".encode(),
        json.dumps(THING, indent="\t").encode("utf-16"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [THING]}).encode(),
        "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: é}}]}".encode(),
    ],
    ids=["BOM", "PowerShell", "empty documents", "JSON", "List", "typed list"],
)
def test_manifests_as_people_save_them(tmp_path, data):
    (path := tmp_path / "a,b.yaml").write_bytes(data)
    assert [each.thing for each in read_manifests([str(path)], recursive=False)] == [THING]


def test_folders(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/circle").symlink_to(tmp_path)
    for name in ("b.yml", "a.yaml", "README.md", "inner/c.yaml"):
        (tmp_path / name).write_text(CLEAN)
    for recursive, names in (
        (False, ["a.yaml", "b.yml"]),
        (True, ["a.yaml", "b.yml", "inner/c.yaml"]),
    ):
        sources = [each.source for each in read_manifests([str(tmp_path)], recursive)]
        assert sources == [str(tmp_path / name) for name in names]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a:\n\tb: 1", "line 7: found a tab"),
        ("- 1", "line 6: expected an object"),
        ("kind: Pod", "line 6: apiVersion not set"),
        ("{apiVersion: v1, kind: List, items: [3]}", r"items\[0\]: expected an object"),
        (CLEAN + "  labels: {a: yes}", "metadata.labels.a must be a string"),
    ],
)
def test_faults_name_their_file_and_line(tmp_path, text, problem):
    (path := tmp_path / "bad.yaml").write_text(f"{CLEAN}---\n{text}")
    with pytest.raises(Failure, match=f"bad.yaml.*{problem}"):
        read_manifests([str(path)], recursive=False)
