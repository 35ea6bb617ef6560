"""The Makefile's set-up steps that need Python.

python tools/prepare.py [etcd] [kubectl] [helm] ... [image]
python tools/prepare.py up [FLAGS]
"""

import os
import sys
from pathlib import Path

from fetch_programs import provide

from wherry.cluster.engine import NoEngine, connect
from wherry.cluster.image import ensure_image
from wherry.failure import Failure

DISPENSABLE = ("chromium", "helm", "prometheus")
RULE = "=" * 80
NO_ENGINE = f"""{RULE}
NO DOCKER ENGINE, SO NO REAL CONTAINERS

{{reason}}

Starting 'wherry up --no-docker --simulated 3' instead: a real etcd, API server,
controllers and scheduler, with nodes that only pretend to run their pods.
{RULE}"""


def main(steps):
    if steps[:1] == ["up"]:
        up(steps[1:])
    for step in steps:
        try:
            build_image() if step == "image" else provide(step)
        except Failure as failure:
            if step not in DISPENSABLE:
                raise
            print(f"{failure}\nThe tests that need it will be left out.", flush=True)


def up(flags):
    if "--no-docker" not in flags:
        try:
            connect()
        except NoEngine as reason:
            print(NO_ENGINE.format(reason=reason), flush=True)
            flags = ["--no-docker", "--simulated", "3", *flags]
    if "--no-docker" in flags:
        provide("etcd")
    wherry = Path(sys.executable).with_name("wherry")
    os.execv(wherry, [wherry, "up", *flags])


def build_image():
    try:
        client = connect()
    except Failure as reason:
        print(f"The image was not built: {reason}")
    else:
        print(f"The image {ensure_image(client, print)} is ready")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Failure as failure:
        sys.exit(f"error: {failure}")
