"""Small images made of the host's own files, by importing a tar, which is faster than a build."""

import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from wherry.cluster.base_image import has_image

PACKAGES = "/packages"
UNUSED = re.compile(
    r"(test|site-packages|dist-packages|config-.*|ensurepip|idlelib|lib2to3|pydoc_data|tkinter)/"
    r"|lib-dynload/_(test|tkinter)|.*\.opt-\d\.pyc"
)


def imported_image(engine, name, files, *changes):
    """`files` maps paths in the image to the host's. `changes` are lines of a Dockerfile.

    The tag follows the files, so a second call finds the image and makes nothing.
    """
    sources = sorted((at, Path(x).stat().st_size) for at, x in files.items() if at[-4:] != ".pyc")
    repository = f"wherry-test-{name}"
    tag = hashlib.sha256(repr((sources, changes)).encode()).hexdigest()[:12]
    if not has_image(engine, f"{repository}:{tag}"):
        with tempfile.NamedTemporaryFile() as archive:
            with tarfile.open(archive.name, "w", dereference=True) as tar:
                for at, source in files.items():
                    tar.add(source, at)
            engine.api.import_image_from_file(archive.name, repository, tag, list(changes))
    return f"{repository}:{tag}"


def program_image(engine, program):
    """Nothing but one program, which is the entry point."""
    name = Path(program).name
    # A Go program that uses no library may still need the loader, and `ldd` does not say so.
    files = {f"/{name}": program, **_libraries([program, "/bin/true"])}
    return imported_image(engine, name, files, f'ENTRYPOINT ["/{name}"]')


def python_image(engine, distribution):
    """This Python as the entry point, and one installed distribution with all that it requires."""
    python, standard = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    files = {str(python): python}
    for folder, folders, names in os.walk(standard):
        inside = Path(folder).relative_to(standard)
        folders[:] = [each for each in folders if not UNUSED.match(f"{inside / each}/")]
        kept = (standard / inside / x for x in names if not UNUSED.match(str(inside / x)))
        files |= {str(each): each for each in kept if each.exists()}
    files |= _installed(distribution)
    files |= _libraries([python, *(each for each in files.values() if each.suffix == ".so")])
    changes = f'ENTRYPOINT ["{python}"]', f"ENV PYTHONPATH={PACKAGES}"
    return imported_image(engine, distribution, files, *changes)


def _installed(name):
    found = metadata.distribution(name)
    inside = (each for each in found.files if each.parts[0] != ".." and each.locate().exists())
    files = {f"{PACKAGES}/{each}": Path(each.locate()) for each in inside}
    for needed in map(Requirement, found.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            files |= _installed(needed.name)
    return files


def _libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {os.path.normpath(each): Path(each) for each in re.findall(r"(/\S+) \(0x", listing)}
