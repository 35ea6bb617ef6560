"""Whether Kubernetes' objectives hold on a large cluster, and what each process costs there.

    python benchmarks/scale.py [--nodes 100 1000] [--most-fill-seconds 900] [--churn-seconds 300]

It makes a cluster without Docker for each size, and prints a Markdown table. The first size is
measured twice: with the usual Services, policies and watchers, and with ten times as many.
docs/scale.md has the method. It needs Linux, for /proc.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import scale_load as load
import uvloop

from wherry.client.asynchronous import Client
from wherry.testing.clusters import RunningCluster, local_cluster

COMPONENTS = ("etcd", "apiserver", "controllers", "scheduler", "simulator")
QUIET_SHARE, QUIET_SECONDS, MOST_SETTLE_SECONDS = 0.3, 5, 420  # Of a core. Events come last.
MIB_A_PAGE = os.sysconf("SC_PAGE_SIZE") / 2**20
TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")

Column = dict[str, str]
Pids = Mapping[str, int]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--churn-seconds", type=float, default=300, help="spans a compaction")
    parser.add_argument(
        "--most-fill-seconds", type=float, default=900, help="then use what is there"
    )
    parser.add_argument("--idle-seconds", type=float, default=10)
    parser.add_argument("--pods-a-second", type=float, default=20)
    given, columns = parser.parse_args(), []
    for nodes in given.nodes:
        is_first = not columns and len(given.nodes) > 1
        with tempfile.TemporaryDirectory(prefix="wherry-scale-") as folder:
            began = time.perf_counter()
            with local_cluster(Path(folder), simulated=nodes) as cluster:
                start = {"Start, until all nodes are Ready": f"{time.perf_counter() - began:.1f} s"}
                counts = [nodes, 10 * nodes] if is_first else [nodes]
                for column in uvloop.run(measure(cluster, nodes, counts, given)):
                    columns.append(start | column)
        note(table(columns))  # In case the next size is interrupted.
    print(table(columns))


async def measure(
    cluster: RunningCluster, nodes: int, counts: Sequence[int], given: argparse.Namespace
) -> list[Column]:
    pids, columns = {name: pid_of(cluster, name) for name in COMPONENTS}, []
    note(f"{nodes} nodes are up, in {cluster.runner.home.path}: {pids}")
    client = Client(cluster.config, "benchmark", deadline_seconds=300)
    async with client, load.node_alarms(client) as alarms:
        with Costs(pids) as filling:
            apps = await load.fill(client, load.apps(nodes), given.most_fill_seconds)
        pods = len(apps) * load.REPLICAS
        filled = {"Time to fill": f"{filling.seconds:.0f} s"}
        for name, spent in filling.cpu_seconds.items():
            per_pod = 1000 * spent / pods
            filled[f"CPU to start a pod: {name}"] = f"{per_pod:.1f} ms"
        for done, count in zip([0, *counts], counts, strict=False):
            note(f"filled in {filling.seconds:.0f} s; making {count} Services and policies")
            await load.furnish(client, apps, range(done, count))
            column = {"": f"{nodes:,} nodes, {pods:,} pods, {count:,} Services"}
            async with proxy(cluster) as pid, load.watchers(client, apps, count // 5):
                column |= filled | await observe(client, {**pids, "proxy": pid}, apps, given)
            column["Nodes ever NotReady"] = str(len(alarms))
            columns.append(column)
    return columns


async def observe(
    client: Client, pids: Pids, apps: Sequence[load.App], given: argparse.Namespace
) -> Column:
    await settle(pids)
    events_before = await load.count_events(client)
    note("idle")
    with Costs(pids) as idle:
        await asyncio.sleep(given.idle_seconds)
    note("churn")
    with Costs(pids) as busy:
        calls, starts = await load.churn(client, apps, given.churn_seconds, given.pods_a_second)
    await settle(pids)
    noted = await load.count_events(client) - events_before
    column = {
        "Single-object calls: median, 99% (objective 1 s)": spread(calls),
        "Pod starts: median, 99% (objective 5 s)": spread(starts),
        "Events stored for each replaced pod": f"{noted / len(starts):.2f}",
    }
    for name in pids:
        column[f"CPU idle, under churn: {name}"] = f"{idle.share(name):.0%}, {busy.share(name):.0%}"
    for name in pids:
        column[f"MiB idle, under churn: {name}"] = f"{idle.mib[name]:,.0f}, {busy.mib[name]:,.0f}"
    return column


async def settle(pids: Pids) -> None:
    """The simulator too: while it collects garbage, the API server only seems to be done."""
    for _ in range(MOST_SETTLE_SECONDS // QUIET_SECONDS):
        with Costs(pids) as recent:
            await asyncio.sleep(QUIET_SECONDS)
        if max(recent.share("apiserver"), recent.share("simulator")) < QUIET_SHARE:
            return


class Costs:
    """Around a block: what each process spent in it, and its resident memory at the end.

    If one has died, reading it fails, and so does the benchmark.
    """

    def __init__(self, pids: Pids) -> None:
        self._pids = pids

    def __enter__(self) -> "Costs":
        self._began, self._before = time.perf_counter(), self._read()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds, after = time.perf_counter() - self._began, self._read()
        self.cpu_seconds = {name: after[name][0] - self._before[name][0] for name in after}
        self.mib = {name: after[name][1] for name in after}

    def share(self, name: str) -> float:
        """Of one core."""
        return self.cpu_seconds[name] / self.seconds

    def _read(self) -> dict[str, tuple[float, float]]:
        found = {}
        for name, pid in self._pids.items():
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            user, system, pages = (int(fields[index]) for index in (11, 12, 21))
            found[name] = (user + system) / TICKS_A_SECOND, pages * MIB_A_PAGE
        return found


def pid_of(cluster: RunningCluster, component: str) -> int:
    """The pid file names the shell that restarts it."""
    keeper = (cluster.runner.home.path / "run" / f"{component}.pid").read_text().strip()
    return int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text())


@asynccontextmanager
async def proxy(cluster: RunningCluster) -> AsyncIterator[int]:
    program = [sys.executable, Path(__file__).with_name("scale_proxy.py"), cluster.kubeconfig]
    process = await asyncio.create_subprocess_exec(*program, stdout=subprocess.PIPE)
    try:
        assert process.stdout
        if not await process.stdout.readline():
            raise RuntimeError("the proxy ended before it had made its rules")
        yield process.pid
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def spread(seconds: Sequence[float]) -> str:
    ordered = sorted(seconds)
    return ", ".join(f"{1000 * ordered[int(len(ordered) * at)]:,.0f} ms" for at in (0.5, 0.99))


def table(columns: Sequence[Column]) -> str:
    labels = ["", *filter(None, columns[0])]
    rows = [[label, *(column[label] for column in columns)] for label in labels]
    rows.insert(1, ["---"] * (len(columns) + 1))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def note(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
