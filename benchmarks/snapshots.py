"""How long it takes to save and restore a small cluster: three nodes, four pods and a volume.

python benchmarks/snapshots.py [--no-docker] [--ha]

Each time is that of the whole command. A restore returns when a new pod could run.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from wherry.cluster.ports import free_ports

NAME = "benchmark-snapshots"
EXAMPLES = Path(__file__).parents[1] / "examples"


def wherry(*words: object) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "wherry.cli", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return round(time.perf_counter() - began, 2)


def measure(flags: list[str]) -> dict[str, float]:
    (port,) = free_ports(1)
    try:
        wherry("up", "--name", NAME, "--offline", "--api-port", port, *flags)
        for example, deployment in ("hello", "hello"), ("claim", "diary"):
            wherry("apply", "-f", EXAMPLES / f"{example}.yaml")
            wherry("rollout", "status", f"deployment/{deployment}")
        seconds = {"save": wherry("snapshot", "save", "small")}
        seconds["restore"] = wherry("snapshot", "restore", "small")
        wherry("down", "--name", NAME)
        return seconds | {"restore_into_new": wherry("snapshot", "restore", "small")}
    finally:
        wherry("down", "--name", NAME)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WHERRY_HOME"] = folder
        os.environ.pop("KUBECONFIG", None)
        print(json.dumps(measure(sys.argv[1:]), indent=2))
