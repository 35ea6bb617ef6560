"""Debian 13 to build on: from a registry if one answers, else made from the host's own mirror."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import DockerException, ImageNotFound

from wherry.failure import Failure

from .runner import LOG_LINES, Report

RELEASE = "trixie"
OFFICIAL = f"debian:{RELEASE}-slim"
HOMEMADE = f"wherry-base:{RELEASE}"
REGISTRY_SECONDS = 10


def ensure_base(client: DockerClient, report: Report) -> str:
    for name in OFFICIAL, HOMEMADE:
        if has_image(client, name):
            return name
    report(f"Pulling {OFFICIAL}")
    if _pulled(client, OFFICIAL):
        return OFFICIAL
    report("No registry answers, so making Debian's base with debootstrap: about a minute, once")
    _bootstrap(client, report)
    return HOMEMADE


def has_image(client: DockerClient, name: str) -> bool:
    try:
        client.images.get(name)
    except ImageNotFound:
        return False
    return True


def debian_mirror(sources: str) -> str | None:
    """The first source of apt, in either of its formats, that is Debian's main archive."""
    active = "\n".join(line.partition("#")[0] for line in sources.splitlines())
    found = re.search(r"\bhttps?://\S+/debian(?=/?(\s|$))", active)
    return found[0] if found else None


def _pulled(client: DockerClient, name: str) -> bool:
    """The registry has a short while to say anything, and then as long as the download takes."""
    answered = threading.Event()

    def pull() -> None:
        with suppress(DockerException, OSError):
            for _ in client.api.pull(name, stream=True):
                answered.set()
        answered.set()

    puller = threading.Thread(target=pull, daemon=True)
    puller.start()
    if answered.wait(REGISTRY_SECONDS):
        puller.join()
    return has_image(client, name)


def _bootstrap(client: DockerClient, report: Report) -> None:
    _ensure_debootstrap(report)
    mirror = debian_mirror(apt_sources())
    # Not under /tmp, which is often mounted without devices, and debootstrap needs them.
    with tempfile.TemporaryDirectory(prefix="wherry-base-", dir="/var/tmp") as folder:
        root, packed = Path(folder, "root"), Path(folder, "root.tar")
        secure = mirror is not None and mirror.startswith("https:")
        extra = ["--include=ca-certificates"] if secure else []
        _run("debootstrap", "--variant=minbase", *extra, RELEASE, root, *filter(None, [mirror]))
        if secure:
            shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/host-ca.crt")
            setting = 'Acquire::https::CaInfo "/etc/host-ca.crt";\n'
            (root / "etc/apt/apt.conf.d/host-ca").write_text(setting)
        caches = ["--exclude=./var/cache/apt/archives/*.deb", "--exclude=./var/lib/apt/lists/*_*"]
        _run("tar", "-C", root, *caches, "-cf", packed, ".")
        repository, _, tag = HOMEMADE.partition(":")
        answer = client.api.import_image_from_file(str(packed), repository, tag)
        if not has_image(client, HOMEMADE):
            raise Failure(f"Docker did not import the base image: {answer}")


def _ensure_debootstrap(report: Report) -> None:
    if os.geteuid() == 0 and not shutil.which("debootstrap") and shutil.which("apt-get"):
        report("Installing debootstrap")
        _run("apt-get", "update")
        _run("apt-get", "install", "--yes", "--no-install-recommends", "debootstrap")
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        raise Failure(
            f"cannot pull {OFFICIAL}, and making it instead needs root and debootstrap. Let Docker "
            f"reach a registry ('docker pull {OFFICIAL}' says why it cannot), bring the image with "
            "'docker load', or run this once as root on Debian or Ubuntu."
        )


def apt_sources() -> str:
    apt = Path("/etc/apt")
    files = [*apt.glob("sources.list"), *apt.glob("sources.list.d/debian.*")]
    return "\n".join(path.read_text() for path in files)


def _run(*words: str | Path) -> None:
    done = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False
    )
    if done.returncode:
        end = "\n".join(done.stdout.splitlines()[-LOG_LINES:])
        raise Failure(f"could not make the base image, as {words[0]} failed:\n{end}")
