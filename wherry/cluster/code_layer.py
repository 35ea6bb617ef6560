"""Adding Wherry's code, compiled, to an image that has all the rest, in a few seconds.

It does what the Dockerfile's last stage does, in one step and without a builder.
"""

import hashlib
import json
from datetime import UTC, datetime

from docker import DockerClient
from docker.models.containers import Container

from wherry.failure import Failure

from . import direct_files
from .archives import archive, moved_under

FOLDER = "/opt/wherry"
# These find what a container changed by comparing every file of the image, which takes 10 to 30 s.
SLOW_TO_COMMIT = ("fuse-overlayfs", "vfs")


def add_code(client: DockerClient, runtime: str, files: dict[str, bytes], name: str) -> None:
    """Only the image's own Python can compile for it, so that happens in a container."""
    compile_all = ["python", "-m", "compileall", "-q", FOLDER]
    container = client.containers.create(runtime, compile_all, network_mode="none")
    try:
        inside = {f"wherry/{path}": content for path, content in files.items()}
        container.put_archive("/opt", archive(inside, 0o644))
        container.start()
        if container.wait()["StatusCode"]:
            raise Failure(f"the code does not compile:\n{container.logs().decode()}")
        if client.info()["Driver"] in SLOW_TO_COMMIT:
            _load_on_top(client, runtime, container, name)
        else:
            container.commit(*name.split(":"), changes='CMD ["bash"]')
    finally:
        container.remove(force=True)


def _load_on_top(client: DockerClient, runtime: str, container: Container, name: str) -> None:
    """`docker load` does not look for the layers that it already has, so send only the new one."""
    below = client.images.get(runtime).attrs
    layer = moved_under("opt", b"".join(container.get_archive(FOLDER)[0]))
    layers = [*below["RootFS"]["Layers"], f"sha256:{hashlib.sha256(layer).hexdigest()}"]
    configuration = {
        "architecture": below["Architecture"],
        "os": below["Os"],
        "created": datetime.now(UTC).isoformat(),
        "config": {
            "Env": below["Config"]["Env"],
            "Cmd": ["bash"],
            "Labels": direct_files.labels_for(client, runtime, FOLDER),
        },
        "rootfs": {"type": "layers", "diff_ids": layers},
    }
    paths = [f"{n}.tar" for n in range(len(layers))]
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": paths}]
    files = {
        "manifest.json": json.dumps(manifest).encode(),
        "config.json": json.dumps(configuration).encode(),
        paths[-1]: layer,
    }
    client.images.load(archive(files, 0o644))
