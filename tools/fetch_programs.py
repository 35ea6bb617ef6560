"""Getting etcd, kubectl and the like without root: into .build, and linked from .venv/bin.

The machine's own package sources are tried before the makers' releases, because they are the ones
that work behind a company's firewall.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from wherry.cluster.base_image import RELEASE, apt_sources, debian_mirror
from wherry.failure import Failure

PROGRAMS = Path(__file__).parents[1].absolute() / ".build/programs"
SYSTEM = platform.system().lower()
MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
ETCD_VERSION = "v3.5.28"
ETCD_RELEASE = f"https://github.com/etcd-io/etcd/releases/download/{ETCD_VERSION}"
KUBECTL_RELEASE = f"https://dl.k8s.io/release/v1.34.3/bin/{SYSTEM}/{MACHINE}"
VERSION_CHECKS = {
    "etcd": (["--version"], r"etcd Version: 3\.(4\.(2[3-9]|[3-9]\d)|[5-9]\.)"),
    "kubectl": (["version", "--client"], r"Client Version: v1\.34\."),
    "chromium": (["--version"], r"Chrom"),
    "helm": (["version", "--short"], r"v[34]\."),
    "k9s": (["version", "--short"], r"Version"),
    "kube-scheduler": (["--version"], r"v1\.34\."),
    "prometheus": (["--version"], r"prometheus, version"),
    "traefik": (["version"], r"Version: +v?3\."),
}
CONDA_PACKAGES = {
    "helm": "kubernetes-helm",
    "kube-scheduler": "kubernetes-server=1.34",
    "kubectl": "kubernetes-client=1.34",
}


def provide(program):
    link = Path(sys.executable).with_name(program)
    if suits(program, link):
        return
    link.unlink(missing_ok=True)
    problems = []
    for source in SOURCES.get(program, [from_path, from_conda_forge]):
        folder = PROGRAMS / program
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            if suits(program, found := source(program, folder)):
                link.symlink_to(found)
                print(f"Using {program} from {found}", flush=True)
                return
            problems.append(f"{source.__doc__}: none of the right version")
        except (Failure, OSError, httpx.HTTPError) as error:
            problems.append(f"{source.__doc__}: {error}")
    raise Failure("\n  ".join([f"could not get {program}. Put it on PATH. Tried:", *problems]))


def suits(program, path):
    flags, wanted = VERSION_CHECKS[program]
    try:
        return bool(path and re.search(wanted, run(path, *flags)))
    except (Failure, OSError):
        return False


def from_path(program, _):
    """PATH"""
    found = shutil.which(program)
    return found and Path(found).absolute()


def from_debian(_, folder):
    """Debian's package"""
    if not (mirror := debian_mirror(apt_sources())):
        raise Failure("this is not Debian")
    # The image's own release, with apt's state in our folder, so that the system's is untouched.
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} {RELEASE} main\n")
    (folder / "lists/partial").mkdir(parents=True)
    options = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in options.items())]
    print("Fetching etcd from Debian", flush=True)
    run(*apt, "update")
    run(*apt, "download", "etcd-server", cwd=folder)
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "root")
    return folder / "root/usr/bin/etcd"


def from_apt(program, _):
    """apt"""
    if os.geteuid():
        raise Failure(f"it needs root: run 'apt install {program}'")
    print(f"Installing {program} with apt", flush=True)
    run("apt-get", "update")
    run("apt-get", "install", "--yes", "--no-install-recommends", program)
    return from_path(program, _)


def from_conda_forge(program, folder):
    """conda-forge, with micromamba"""
    if not shutil.which("micromamba"):
        raise Failure("micromamba is not installed")
    package = CONDA_PACKAGES.get(program, program)
    print(f"Fetching {program} from conda-forge", flush=True)
    run("micromamba", "create", "--yes", "--prefix", folder / "root", "-c", "conda-forge", package)
    return folder / "root/bin" / program


def from_etcd_release(_, folder, release=ETCD_RELEASE):
    """etcd's release"""
    stem = f"etcd-{ETCD_VERSION}-{SYSTEM}-{MACHINE}"
    name = stem + (".tar.gz" if SYSTEM == "linux" else ".zip")
    shutil.unpack_archive(download(release, name, "SHA256SUMS", folder), folder)
    (folder / stem / "etcd").chmod(0o755)
    return folder / stem / "etcd"


def from_kubernetes_release(_, folder, release=KUBECTL_RELEASE):
    """Kubernetes' release"""
    path = download(release, "kubectl", "kubectl.sha256", folder)
    path.chmod(0o755)
    return path


def download(release, name, sums, folder):
    def get(file):
        return httpx.get(f"{release}/{file}", follow_redirects=True, timeout=30).raise_for_status()

    print(f"Fetching {release}/{name}", flush=True)
    content = get(name).content
    if hashlib.sha256(content).hexdigest() not in get(sums).text.split():
        raise Failure(f"{name} does not match its checksum")
    (folder / name).write_bytes(content)
    return folder / name


def run(*words, cwd=None):
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        raise Failure(f"{os.fspath(words[0])} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


SOURCES = {
    "chromium": [from_path, from_apt],  # It needs too many libraries to live in a folder.
    "etcd": [from_path, from_debian, from_conda_forge, from_etcd_release],
    "kubectl": [from_path, from_conda_forge, from_kubernetes_release],
}
