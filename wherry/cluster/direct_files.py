"""Reading the image's largest files past FUSE, on an engine that stores with fuse-overlayfs.

There each container reads its files through a process of its own, and keeps its own copy of them
in memory: three nodes hold Docker three times. With the kernel's overlay they would share one. So
those files are mounted, read-only, from the folder in which the engine keeps their layer.
"""

import json

from docker import DockerClient
from docker.errors import DockerException
from docker.types import LogConfig
from docker.types import Mount as DockerMount

from wherry.api.objects import Json

from .mounts import Mount

DRIVER = "fuse-overlayfs"
LABEL = "wherry.dev/direct-files"  # On the image: each path's layer, counted from the lowest.
PATTERNS = (
    "opt/venv",
    "usr/lib/python3.*",
    "usr/bin/python3.*",
    "usr/bin/containerd",
    "usr/bin/containerd-shim-runc-v2",
    "usr/bin/docker",
    "usr/sbin/dockerd",
    "usr/lib/*/libc.so.*",
    "usr/lib/*/libcrypto.so.*",
    "usr/lib/*/libssl.so.*",
    "usr/lib/*/libstdc++.so.*",
)


def labels_for(client: DockerClient, below: str, new_folder: str) -> dict[str, str]:
    """For an image that adds a folder to `below`. Only a container can look into the layers."""
    if not (folders := layer_folders(client.images.get(below).attrs)):
        return {}
    wanted = " ".join(f"*/{each}" for each in PATTERNS)
    try:
        listing = client.containers.run(
            below,
            ["sh", "-c", f"cd /layers; find {wanted} -maxdepth 0 -type d,f || true"],
            mounts=[DockerMount(f"/layers/{n}", at, "bind", True) for n, at in enumerate(folders)],
            network_mode="none",
            log_config=LogConfig(type="json-file"),
            remove=True,
        )
    except DockerException:  # An engine that will not mount its own folders is only slower.
        return {}
    return {LABEL: json.dumps({**sole_layers(listing.decode()), new_folder: len(folders)})}


def sole_layers(listing: str) -> dict[str, int]:
    """From lines such as `1/opt/venv`. What several layers add to is whole only in the overlay."""
    layers: dict[str, list[int]] = {}
    for line in listing.splitlines():
        layer, _, path = line.partition("/")
        layers.setdefault(f"/{path}", []).append(int(layer))
    return {path: found[0] for path, found in layers.items() if len(found) == 1}


def mounts(image: Json) -> list[Mount]:
    """For a container of that image. None, with any other driver."""
    folders = layer_folders(image)
    layers = json.loads((image["Config"].get("Labels") or {}).get(LABEL, "{}")) if folders else {}
    return [Mount(folders[layer] + path, path, read_only=True) for path, layer in layers.items()]


def layer_folders(image: Json) -> list[str]:
    """The lowest first."""
    driver = image.get("GraphDriver") or {}
    if driver.get("Name") != DRIVER:
        return []
    lower = filter(None, driver["Data"].get("LowerDir", "").split(":"))
    return [*reversed(list(lower)), driver["Data"]["UpperDir"]]
