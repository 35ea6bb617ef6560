"""Keeps a cluster of one node at work, and checks that nothing in it grows without a bound.

The samples are kept in .build/soak.jsonl.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from wherry.testing.clusters import docker_cluster

from . import churn, gauges
from .verdict import MIB, WARM_UP_SECONDS, trends

KEPT = Path(__file__).resolve().parents[2] / ".build" / "soak.jsonl"


def main():
    parser = argparse.ArgumentParser("make soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=30)
    add("--pace", type=float, default=10, metavar="SECONDS", help="the least that a round takes")
    add("--check", type=Path, metavar="SAMPLES", help="only judge this file again")
    options = parser.parse_args()
    if options.minutes * 60 <= WARM_UP_SECONDS:
        parser.error(f"--minutes must be more than the warm-up of {WARM_UP_SECONDS // 60}")
    if not options.check:
        soak(options.minutes * 60, options.pace)
    try:
        samples = list(map(json.loads, (options.check or KEPT).read_text().splitlines()))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the samples: {error}")
    if not (found := trends(samples)):
        return "Too few rounds have ended after the warm-up. Give it more --minutes."
    print(f"{len(samples)} rounds\n{'':36}{'earlier':>12}{'later':>12}{'may grow by':>12}")
    for each in found:
        figures = (_shown(each.name, x) for x in (each.earlier, each.later, each.allowed))
        print(f"{each.name:36}{''.join(figures)}{'' if each.is_flat else '  GROWS'}")
    return not all(each.is_flat for each in found)


def soak(seconds, pace_seconds):
    KEPT.parent.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        docker_cluster(Path(folder), nodes=1) as cluster,
        KEPT.open("w") as file,
    ):
        churn.prepare(cluster.client)
        began = time.monotonic()
        for number in count(1):
            due = time.monotonic() + pace_seconds
            churn.one_round(cluster.config, number)
            time.sleep(max(0, due - time.monotonic()))
            elapsed = round(time.monotonic() - began)
            print(json.dumps({"seconds": elapsed, **gauges.sample(cluster)}), file=file, flush=True)
            print(f"Round {number} ended after {elapsed} s", flush=True)
            if elapsed >= seconds:
                return


def _shown(name, value):
    return f"{value / MIB:8.1f} MiB" if "memory" in name or "size" in name else f"{value:12.0f}"


if __name__ == "__main__":
    sys.exit(main())
