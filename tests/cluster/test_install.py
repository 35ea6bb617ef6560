"""Wherry installed as a user installs it, far from any checkout."""

import secrets
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from support.clusters import EXAMPLE, ROOT, Shell, await_pods

from wherry.cluster import code_layer, image


def run(*words, cwd=None):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in "wherry", *image.COMPONENTS:
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=caches)
    for name in "pyproject.toml", "README.md", "LICENSE", "Dockerfile":
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]
    for words in ["init"], ["add", "."], [*author, "commit", "--message", "Test"]:
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that must be whole as well."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file(wheel):
    with zipfile.ZipFile(wheel) as packed:
        held = {name for name in packed.namelist() if name.startswith("wherry/")}
        assert held == image.sources().keys()
        assert packed.read("wherry/cluster/Dockerfile") == (ROOT / "Dockerfile").read_bytes()


def test_the_generated_files_are_current():
    assert run(sys.executable, ROOT / "tools/generate_cluster.py", "--check") == ""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_it_runs_the_example(source, wheel, repository, docker_engine, tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    # It borrows our libraries. Our editable install is a .pth file, which this does not follow.
    libraries = next(environment.glob("lib/*/site-packages"))
    (libraries / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    wanted = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    run(python, "-m", "pip", "install", *flags, wanted, cwd=tmp_path)
    where = run(python, "-c", "import wherry.kubelet as k; print(k.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(environment)

    shell = Shell(tmp_path, [environment / "bin/wherry"])
    with shell.cluster("--nodes", 1) as client:
        shell.run("apply", "-f", shutil.copy(EXAMPLE, tmp_path))
        name = await_pods(client, "default")[0]["metadata"]["name"]
        assert f"Hello from {name}" in shell.run("logs", name)


@pytest.mark.parametrize("way", ["commit", "load"])
def test_code_is_added_to_the_image_compiled(way, docker_engine, monkeypatch, request):
    driver = docker_engine.info()["Driver"]
    if way == "commit":
        monkeypatch.setattr(code_layer, "SLOW_TO_COMMIT", ())
    elif driver != "overlayfs":  # The containerd store wants every layer, and is quick to commit.
        monkeypatch.setattr(code_layer, "SLOW_TO_COMMIT", (driver,))
    name = f"test-{secrets.token_hex(3)}:1"

    code_layer.add_code(docker_engine, "wherry:latest", {"extra.py": b"WORD = 'new'"}, name)

    request.addfinalizer(lambda: docker_engine.images.remove(name))
    script = "import extra, os; print(extra.WORD, os.path.exists(extra.__cached__))"
    said = docker_engine.containers.run(
        name, ["python", "-B", "-c", script], network_mode="none", remove=True
    )
    assert said == b"new True\n"
