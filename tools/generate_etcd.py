"""Make the gRPC stubs in `apiserver/etcd` from `proto/etcd.proto`.

    python tools/generate_etcd.py [FOLDER]

With FOLDER the files are written there instead, so that they can be compared.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = "wherry/apiserver/etcd"  # The stubs import each other by this path.


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        plugin = Path(sys.executable).with_name("protoc-gen-mypy")
        outputs = [f"--plugin={plugin}", f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PACKAGE}={ROOT / 'proto'}"]
        subprocess.run([*protoc, *outputs, f"{PACKAGE}/etcd.proto"], check=True, cwd=scratch)
        for made in Path(scratch, PACKAGE).iterdir():
            (target / made.name).write_bytes(made.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "apiserver/etcd")
