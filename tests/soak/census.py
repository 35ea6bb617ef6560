"""Prints what one container holds, as JSON. It runs in there, on the standard library alone.

Memory is what is no file's copy, since the kernel lends and takes the rest as it likes.
"""

import json
import os
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

DAEMONS = ("etcd", "dockerd", "containerd")


def census():
    found = Counter()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It may end as we look.
            found["processes"] += 1
            if name := program(process):
                status = dict(
                    x.split(":", 1) for x in (process / "status").read_text().splitlines()
                )
                found[f"{name} memory"] += int(status["RssAnon"].split()[0]) << 10
                found[f"{name} threads"] += int(status["Threads"])
                found[f"{name} descriptors"] += len(list((process / "fd").iterdir()))
    if "kubelet memory" in found:
        found["containers"] = lines("docker", "ps", "--all", "--quiet")
        found["mounts"] = lines("cat", "/proc/self/mountinfo")
        found["links"] = lines("ip", "-oneline", "link")
        found["routes"] = lines("ip", "route")
        found["lines of nftables"] = lines("nft", "list", "ruleset")
        found["cgroups"] = sum(1 for _ in os.walk("/sys/fs/cgroup"))
        found["files"] = lines("find", "/var/lib/wherry", "/run", "/tmp", "-xdev")
    return found


def program(process):
    match (process / "cmdline").read_text().split("\0"):
        case [python, "-m", module, *_] if "python" in python:
            return module.rpartition(".")[2]
        case [first, *_] if Path(first).name in DAEMONS:
            return Path(first).name
    return None


def lines(*words):
    return subprocess.run(words, capture_output=True).stdout.count(b"\n")


if __name__ == "__main__":
    print(json.dumps(census()))
