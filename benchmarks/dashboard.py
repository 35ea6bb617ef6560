"""How fast the dashboard shows a change among many pods, and how long its frames take meanwhile.

    python benchmarks/dashboard.py [PODS]

It starts local processes with simulated nodes and PODS pods (2,000 unless given), and headless
Chromium. Each change scales one Deployment by a pod. Prints JSON, in milliseconds.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import Page, sync_playwright
from why import PODS_A_NODE, WORKLOADS, deploy

from wherry.api.kinds import DEPLOYMENTS
from wherry.api.objects import Json, Key
from wherry.testing.clusters import RunningCluster, local_cluster

CHANGES, PATIENCE_MS = 30, 600_000
FIRST = Key("default", "web-0")
ALL_READY = "count => document.querySelectorAll('.workloads .tile.ok').length === count"
SHOWS = "count => document.querySelector('.workloads .count').textContent === String(count)"
TIME_FRAMES = """() => {
  window.frames_ms = [];
  let last = performance.now();
  const tick = (now) => { frames_ms.push(now - last); last = now; requestAnimationFrame(tick); };
  requestAnimationFrame(tick);
}"""


def main(pods: str = "2000") -> Json:
    nodes, each = int(pods) // PODS_A_NODE + 1, int(pods) // WORKLOADS
    with tempfile.TemporaryDirectory() as folder, local_cluster(Path(folder), nodes) as cluster:
        for number in range(WORKLOADS):
            deploy(cluster, Key("default", f"web-{number}"), each, {})
        command = [sys.executable, "-m", "wherry.cli", "dashboard", "--no-open"]
        command += ["--kubeconfig", str(cluster.kubeconfig)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                with sync_playwright() as playwright:
                    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                    page = browser.new_page(viewport={"width": 1440, "height": 900})
                    page.goto(re.search(r"http\S+", server.stdout.readline())[0])
                    page.wait_for_function(ALL_READY, arg=each * WORKLOADS, timeout=PATIENCE_MS)
                    time.sleep(15)  # For the Events of all those pods to be written.
                    return measure(cluster, page, each)
            finally:
                server.kill()


def measure(cluster: RunningCluster, page: Page, replicas: int) -> Json:
    page.evaluate(TIME_FRAMES)
    delays = []
    for count in range(replicas + 1, replicas + 1 + CHANGES):
        began = time.perf_counter()
        cluster.client.patch(DEPLOYMENTS, FIRST, {"spec": {"replicas": count}})
        page.wait_for_function(SHOWS, arg=count)
        delays.append(1000 * (time.perf_counter() - began))
        time.sleep(0.5)
    frames = page.evaluate("frames_ms")[1:]
    figures = {
        "change shown, median": median(delays),
        "change shown, worst": max(delays),
        "frame, median": median(frames),
        "frame, 99th percentile": quantiles(frames, n=100)[98],
        "frame, worst": max(frames),
    }
    return {name: round(value) for name, value in figures.items()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), indent=2))
