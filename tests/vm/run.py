"""Try a cluster on cgroup v2 whatever the host has: Debian 13's kernel and Docker, under qemu.

    python tests/vm/run.py

All of it runs in one container with no network, so the host needs only Docker, on x86-64.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from wherry.cluster.base_image import ensure_base
from wherry.cluster.engine import connect
from wherry.cluster.image import ensure_image

HERE = Path(__file__).parent
MACHINE, PASSED, MOST_SECONDS = "wherry-machine", "The check ended with status 0", 2400
FOR_DOCKERD = ["--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN"]
FOR_DOCKERD += [f"--security-opt={each}=unconfined" for each in ("seccomp", "apparmor")]


def main():
    engine = connect()
    image = ensure_image(engine, print)
    print("Building the machine: a few minutes, once")
    build = ["docker", "build", "--quiet", "--network=host", f"--tag={MACHINE}"]
    subprocess.run([*build, f"--build-arg=BASE={ensure_base(engine, print)}", HERE], check=True)
    with tempfile.TemporaryDirectory(prefix="wherry-vm-", dir="/var/tmp") as given:
        shutil.copytree(HERE, given, dirs_exist_ok=True)
        subprocess.run(["docker", "save", f"--output={given}/image.tar", image], check=True)
        run = ["docker", "run", "--rm", "--init", "--network=none", *FOR_DOCKERD]
        run += [f"--volume={given}:/given:ro", "--volume=/scratch", MACHINE]
        run += ["timeout", str(MOST_SECONDS), "bash", "/given/boot.sh"]
        passed = False
        with subprocess.Popen(run, stdout=subprocess.PIPE, errors="replace") as machine:
            for line in machine.stdout:
                print(line.rpartition("\x1bc")[2], end="", flush=True)  # Not the BIOS's reset.
                passed |= PASSED in line
    sys.exit(0 if passed else "FAILED")


if __name__ == "__main__":
    main()
