"""The pytest plugin, as an operator's author meets it: through the example and its test."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/controller"
MORE = """
import os
from wherry.api.kinds import CONFIG_MAPS, NAMESPACES, PODS
from wherry.api.objects import Key
from wherry.testing.manifests import apply_manifests
from wherry.testing.waiting import eventually

used = []

def test_leaves_something(wherry_client, wherry_namespace, wherry_kubeconfig, tmp_path):
    assert os.environ["KUBECONFIG"] == str(wherry_kubeconfig)
    text = "---\\r\\n---\\r\\napiVersion: v1\\r\\nkind: ConfigMap\\r\\nmetadata: {name: left}\\r\\n"
    (tmp_path / "a.yaml").write_text(text, "utf-8-sig")
    apply_manifests(wherry_client, tmp_path)
    assert wherry_client.get(CONFIG_MAPS, Key(wherry_namespace, "left"))
    used.append(wherry_namespace)

def test_finds_it_gone(wherry_client, wherry_namespace):
    assert not wherry_client.find(CONFIG_MAPS, Key(wherry_namespace, "left"))
    eventually(lambda: not wherry_client.find(NAMESPACES, Key("", used[0])))

def test_fails(wherry_client, wherry_namespace):
    from wherry.api.kinds import EVENTS
    spec = {"nodeSelector": {"no": "where"}, "containers": [{"name": "a", "image": "a"}]}
    pod = {"metadata": {"name": "lost", "namespace": wherry_namespace}, "spec": spec}
    wherry_client.create(PODS, pod)
    eventually(lambda: wherry_client.list(EVENTS, namespace=wherry_namespace).items)
    assert False
"""


@pytest.fixture
def project(etcd, tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "project")


def run_pytest(project, *flags):
    command = [sys.executable, "-m", "pytest", f"--basetemp={project.parent / 'tmp'}", *flags]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout


def test_the_example_passes_each_test_starts_clean_and_a_failure_shows_its_events(project):
    (project / "test_more.py").write_text(MORE)
    output = run_pytest(project)
    assert "1 failed, 3 passed" in output, output
    assert "FAILED test_more.py::test_fails" in output
    assert "Warning Pod lost FailedScheduling 0/1 nodes are available" in output


def test_a_broken_manifest_is_named_without_a_traceback(project):
    (project / "definition.yaml").write_text("kind: [")
    output = run_pytest(project)
    assert "wherry: error parsing" in output
    assert "definition.yaml" in output
    assert "Traceback" not in output
