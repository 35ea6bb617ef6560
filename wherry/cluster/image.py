"""The cluster's image, built from the installed package and tagged by a hash of what is in it.

So an image that is found is current, and no checkout is needed.
"""

import hashlib
import importlib
import io
import os
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError

from wherry.failure import Failure

from .archives import archive
from .base_image import ensure_base, has_image
from .code_layer import add_code
from .engine import engine_errors
from .runner import LOG_LINES, Report
from .way_out import host_authorities, host_proxies

REPOSITORY = "wherry"
RUNTIME_REPOSITORY = "wherry-runtime"  # All but our own code.
RECIPE = ("wherry/cluster/Dockerfile", "wherry/cluster/requirements.txt")
COMPONENTS = ("apiserver", "cli", "cloud", "controllers", "kubelet", "proxy", "scheduler")
KEEP_SECONDS = 24 * 3600
PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host")
SLOW_STEPS = {
    "apt-get install": "Installing Debian's packages: about a minute, once",
    "requirements.txt &&": "Installing Python libraries: about half a minute, once",
}


def ensure_image(client: DockerClient, report: Report) -> str:
    """Its name. It is also tagged `latest`, which docker-compose.yml runs."""
    files = sources()
    recipe = {path: files[path] for path in RECIPE}
    name, runtime = _named(REPOSITORY, files), _named(RUNTIME_REPOSITORY, recipe)
    with engine_errors("build the image"):
        if not has_image(client, name):
            report(f"Building the image {name}")
            if not has_image(client, runtime):
                _build_runtime(client, runtime, recipe, report)
            add_code(client, runtime, files, name)
            for each in name, runtime:
                _remove_older_than(client, each)
        client.api.tag(name, REPOSITORY, "latest")
    return name


def runtime_name() -> str:
    """That of the image on which `ensure_image` lays the code."""
    files = sources()
    return _named(RUNTIME_REPOSITORY, {path: files[path] for path in RECIPE})


def sources() -> dict[str, bytes]:
    """The package as a wheel lays it out, wherever an editable install has its components."""
    files = {}
    for package in "wherry", *(f"wherry.{each}" for each in COMPONENTS):
        folder = Path(importlib.import_module(package).__path__[0])
        for path in _files_under(folder):
            files[f"{package.replace('.', '/')}/{path.relative_to(folder)}"] = path.read_bytes()
    return files


def pip_settings(listing: str, environment: Mapping[str, str]) -> dict[str, str]:
    """From the output of `pip config list`. The environment wins, then the section `install`."""
    found = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    settings = {}
    for name in (*PIP_SETTINGS, "cert"):
        variable = "PIP_" + name.upper().replace("-", "_")
        written = found.get(f"install.{name}") or found.get(f"global.{name}") or ""
        if value := environment.get(variable) or written.strip("'").replace("\\n", " ").strip():
            settings[variable] = value
    return settings


def _named(repository: str, files: dict[str, bytes]) -> str:
    digest = hashlib.sha256(repr(sorted(files.items())).encode())
    return f"{repository}:{digest.hexdigest()[:12]}"


def _build_runtime(
    client: DockerClient, name: str, files: dict[str, bytes], report: Report
) -> None:
    listing = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True, check=False
    )
    arguments = pip_settings(listing.stdout, os.environ)
    authorities = host_authorities(os.environ, arguments.pop("PIP_CERT", None))
    arguments |= host_proxies(os.environ)
    output = client.api.build(
        fileobj=io.BytesIO(archive({**files, "host-ca.crt": authorities}, 0o644)),
        custom_context=True,
        dockerfile=RECIPE[0],
        target="runtime",
        tag=name,
        buildargs={**arguments, "BASE": ensure_base(client, report)},
        network_mode="host",  # Whatever lets the host reach its mirrors lets the build too.
        forcerm=True,
        rm=True,
        decode=True,
    )
    step, recent = "", deque[str](maxlen=LOG_LINES)
    for message in output:
        if error := message.get("error"):
            raise Failure(f"could not build the image: {error}\n{''.join(recent)}")
        recent.append(text := message.get("stream", ""))
        if text.startswith("Step "):
            step = " ".join(text.split())
        elif "---> Running in" in text:
            for news in (news for sign, news in SLOW_STEPS.items() if sign in step):
                report(news)


def _remove_older_than(client: DockerClient, keep: str) -> None:
    """Docker refuses for one that a container uses. A young one may be about to get its first."""
    repository = keep.partition(":")[0]
    for image in client.api.images(repository):
        if image["Created"] < time.time() - KEEP_SECONDS:
            for tag in image.get("RepoTags") or ():
                if tag != keep and re.fullmatch(repository + ":[0-9a-f]{12}", tag):
                    with suppress(APIError):
                        client.api.remove_image(tag)


def _files_under(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name != "__pycache__" and not path.name.startswith("."):
            yield from _files_under(path) if path.is_dir() else [path]
