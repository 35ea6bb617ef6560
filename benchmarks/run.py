"""Measure a cluster, and another beside it if one is given. Prints a table of medians.

    python benchmarks/run.py                         a new three-node Wherry cluster for each run
    python benchmarks/run.py --kubeconfig FILE       any cluster that is running, in its place
    python benchmarks/run.py --beside FILE           and another one, with the ratios

The two take turns, so that both meet the same machine. Only their idling is measured at once.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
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
    "bound": "Pods created and bound a second",
    "idle_memory": "Idle memory (MiB)",
    "idle_cpu": "Idle CPU (% of a core)",
    "get_pods": "`wherry get pods` (ms)",
    "help": "`wherry --help` (ms)",
}
WORKLOADS = ("pods", "api", "scheduling")
PARTS = ("idle", "commands", "heal", *WORKLOADS)
COMMAND_RUNS = 5


@dataclass
class Cluster:
    """For the length of one run."""

    kubeconfig: str
    image: str = "wherry/hello:1"
    through: Sequence[str] = ()
    pids: Sequence[str] = ()
    is_disposable: bool = False  # It is deleted after the run, so nothing need be cleared up.
    figures: Json = field(default_factory=dict)


def main() -> None:
    given = arguments()
    if not given.kubeconfig:
        ensure_image(connect(), print)
    runs = []
    for run in range(1, given.runs + 1):
        runs.append(one_run(given))
        print(f"Run {run} of {given.runs}: {json.dumps(runs[-1])}", file=sys.stderr)
    print(table(*zip(*runs, strict=True), title="This" if given.kubeconfig else "Wherry"))


def one_run(given: argparse.Namespace) -> tuple[Json, Json]:
    parts = given.only
    with ExitStack() as first_life, ExitStack() as second_life:
        first = first_life.enter_context(first_cluster(given))
        second = second_life.enter_context(second_cluster(given)) if given.beside else None
        if "idle" in parts and (seen := [x for x in (first, second) if x and x.pids]):
            for cluster, idle in zip(seen, own_cluster.idle([x.pids for x in seen]), strict=True):
                cluster.figures |= idle
        if "commands" in parts:
            first.figures |= commands(first)
        if "heal" in parts and not given.kubeconfig:
            first.figures |= own_cluster.heal(first.kubeconfig)
        first.figures |= workloads(first, parts)
        first_life.close()
        return first.figures, second.figures | workloads(second, parts) if second else {}


@contextmanager
def first_cluster(given: argparse.Namespace) -> Iterator[Cluster]:
    if given.kubeconfig:
        yield Cluster(given.kubeconfig, given.image, pids=output_of(given.pids).split())
        return
    try:
        figures = own_cluster.start()
        pids = own_cluster.processes() if sys.platform == "linux" else []
        kubeconfig = own_cluster.wherry("kubeconfig")
        yield Cluster(kubeconfig, pids=pids, is_disposable=True, figures=figures)
    finally:
        own_cluster.wherry("down")


@contextmanager
def second_cluster(given: argparse.Namespace) -> Iterator[Cluster]:
    try:
        began = time.perf_counter()
        output_of(given.beside_start)
        figures = {"start": time.perf_counter() - began} if given.beside_start else {}
        through, pids = shlex.split(given.beside_through), output_of(given.beside_pids).split()
        is_disposable = bool(given.beside_start and given.beside_stop)
        yield Cluster(given.beside, given.beside_image, through, pids, is_disposable, figures)
    finally:
        output_of(given.beside_stop)


def output_of(script: str | None) -> str:
    return subprocess.check_output(script, shell=True, text=True) if script else ""


def commands(cluster: Cluster) -> Json:
    """From start to exit."""

    def milliseconds(*words: str) -> float:
        began = time.perf_counter()
        subprocess.run([*own_cluster.COMMAND, *words], check=True, capture_output=True)
        return 1000 * (time.perf_counter() - began)

    lines = {"get_pods": ["get", "pods", "--kubeconfig", cluster.kubeconfig], "help": ["--help"]}
    return {
        key: median(milliseconds(*words) for _ in range(COMMAND_RUNS))
        for key, words in lines.items()
    }


def workloads(cluster: Cluster, parts: Sequence[str]) -> Json:
    if not (names := ",".join(each for each in WORKLOADS if each in parts)):
        return {}
    script = str(Path(__file__).with_name("workloads.py"))
    words = [cluster.kubeconfig, names, cluster.image, *(["--leave"] * cluster.is_disposable)]
    return dict(
        json.loads(subprocess.check_output([*cluster.through, sys.executable, script, *words]))
    )


def table(ours: Sequence[Json], theirs: Sequence[Json], title: str) -> str:
    def middle(runs: Sequence[Json], key: str) -> float | None:
        return median(run[key] for run in runs) if key in runs[0] else None

    def shown(figure: float | None) -> str:
        return "" if figure is None else f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"

    lines = [f"| Measure | {title} | The other | Ratio |", "| --- | ---: | ---: | ---: |"]
    for key, measure in ROWS.items():
        mine, other = middle(ours, key), middle(theirs, key)
        ratio = f"{mine / other:.2f}" if mine and other else ""
        if mine is not None or other is not None:
            lines.append(f"| {measure} | {shown(mine)} | {shown(other)} | {ratio} |")
    return "\n".join(lines)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flag = parser.add_argument
    flag("--runs", type=int, default=3)
    flag("--only", nargs="+", choices=PARTS, default=PARTS, help="`pods` needs real nodes")
    flag("--kubeconfig", metavar="FILE", help="measure this cluster, and start none")
    flag("--image", default="wherry/hello:1", help="an image with busybox that its nodes have")
    flag("--pids", metavar="SCRIPT", help="prints its processes' ids, for the idle figures")
    flag("--beside", metavar="KUBECONFIG", help="another cluster, with three nodes")
    flag("--beside-image", default="busybox", help="an image with busybox that its nodes have")
    flag("--beside-through", default="", metavar="WORDS", help="run its client under this command")
    flag("--beside-pids", metavar="SCRIPT", help="prints its processes' ids, for the idle figures")
    flag("--beside-start", "--beside-reset", metavar="SCRIPT", help="makes it for each run; timed")
    flag("--beside-stop", metavar="SCRIPT", help="deletes it after each run")
    given = parser.parse_args()
    if given.runs < 1:
        parser.error("--runs must be at least 1")
    return given


if __name__ == "__main__":
    main()
