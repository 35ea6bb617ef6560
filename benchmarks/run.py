"""Measure a new three-node Wherry cluster, and another cluster beside it if one is given.

    python benchmarks/run.py [--runs 3] [--beside KUBECONFIG ...]

The two take turns, so that both meet the same machine. Prints a table of medians.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import own_cluster

from wherry.api.objects import Json
from wherry.cluster.engine import connect
from wherry.cluster.image import ensure_image

ROWS = {
    "start": "Start to three Ready nodes, image built (s)",
    "heal": "Node killed to all replicas Ready elsewhere (s)",
    "pod_start": "Pod created to Ready (ms)",
    "scale": "Scale to 30 pods (s)",
    "roll": "Roll 30 pods (s)",
    "creates": "Creates a second",
    "patches": "Patches a second",
    "reads": "Reads a second",
    "list": "List of 3,000 pods (ms)",
    "watch_events": "Watch events a second, to 100 watchers",
    "idle_memory": "Idle memory (MiB)",
    "idle_cpu": "Idle CPU (% of a core)",
}


def main() -> None:
    given = arguments()
    ours, theirs = [], []
    ensure_image(connect(), print)
    for run in range(1, given.runs + 1):
        print(f"Run {run} of {given.runs}", file=sys.stderr)
        ours.append(measure_ours())
        if given.beside:
            theirs.append(measure_theirs(given))
    print(table(ours, theirs))


def measure_ours() -> Json:
    try:
        figures = own_cluster.start()
        kubeconfig = own_cluster.wherry("kubeconfig")
        if sys.platform == "linux":
            figures |= own_cluster.idle(own_cluster.processes())
        return figures | own_cluster.heal(kubeconfig) | workloads(kubeconfig)
    finally:
        own_cluster.wherry("down")


def measure_theirs(given: argparse.Namespace) -> Json:
    figures = {}
    if given.beside_reset:
        subprocess.run(given.beside_reset, shell=True, check=True, stdout=sys.stderr)
    if given.beside_pids:
        pids = subprocess.check_output(given.beside_pids, shell=True, text=True).split()
        figures = own_cluster.idle(pids)
    return figures | workloads(given.beside, given.beside_image, shlex.split(given.beside_through))


def workloads(kubeconfig: str, image: str = "wherry/hello:1", through: Sequence[str] = ()) -> Json:
    script, figures = Path(__file__).with_name("workloads.py"), {}
    for workload in "pods", "api":
        command = [*through, sys.executable, str(script), kubeconfig, workload, image]
        figures |= json.loads(subprocess.check_output(command))
    return figures


def table(ours: Sequence[Json], theirs: Sequence[Json]) -> str:
    def middle(runs: Sequence[Json], key: str) -> float | None:
        return median(run[key] for run in runs) if runs and key in runs[0] else None

    def shown(figure: float | None) -> str:
        return "" if figure is None else f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"

    lines = ["| Measure | Wherry | The other | Ratio |", "| --- | ---: | ---: | ---: |"]
    for key, title in ROWS.items():
        mine, other = middle(ours, key), middle(theirs, key)
        ratio = f"{mine / other:.2f}" if mine and other else ""
        lines.append(f"| {title} | {shown(mine)} | {shown(other)} | {ratio} |")
    return "\n".join(lines)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    flag = parser.add_argument
    flag("--runs", type=int, default=3)
    flag("--beside", metavar="KUBECONFIG", help="another cluster, with three nodes")
    flag("--beside-image", default="busybox", help="an image with busybox that its nodes have")
    flag("--beside-through", default="", metavar="WORDS", help="run its client under this command")
    flag("--beside-pids", metavar="SCRIPT", help="prints its processes' ids, for the idle figures")
    flag("--beside-reset", metavar="SCRIPT", help="makes it anew before each of its runs")
    return parser.parse_args()


if __name__ == "__main__":
    main()
