"""Types the commands of the README and the tour into a shell, and expects the output they show.

The reader has the cluster `wherry`, its namespace `default` and the port 8080. Those, and
their kubeconfig, are swapped for the test's own.
"""

import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from functools import partial

import httpx
import pytest
import yaml
from support.clusters import ROOT
from support.manual import missing, steps

from wherry.api.errors import NotFound
from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from wherry.api.objects import Key
from wherry.cluster.ports import free_ports
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

# A reader is slower than we are, and would look again. All other commands get one try.
ONLY_LOOKS = re.compile(r"wherry (get|why|trace|logs) |curl ")


class Reader:
    def __init__(self, cluster, namespace, folder, cleanup):
        self.cluster, self.namespace, self.cleanup = cluster, namespace, cleanup
        kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace
        (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        own = {"KUBECONFIG": folder / "kubeconfig", "WHERRY_HOME": cluster.kubeconfig.parents[1]}
        self.env = os.environ | own | {"no_proxy": "*"}

    def follow(self, step):
        if step.command.startswith("wherry dashboard"):
            self.open_dashboard(step.command.removesuffix("&"))
        elif step.command.endswith("&"):
            self.start(step.command.removesuffix("&"))
        elif step.command == "kill %%":
            self.stop(self.latest)
        elif ONLY_LOOKS.match(step.command):
            eventually(partial(self.run, step), 60)
        else:
            self.run(step)

    def run(self, step):
        process = self.start(step.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=120)[0]
        output = output.replace(self.namespace, "default").replace(self.cluster.name, "wherry")
        print(f"$ {step.command}\n{output}")
        assert not missing(step.shown, output), f"$ {step.command}\n{output}"
        broken = step.command.startswith("wherry why") and "✗" in "".join(step.shown)
        assert process.returncode == (3 if broken else 0), f"$ {step.command}\n{output}"
        return True

    def open_dashboard(self, command):
        (port,) = free_ports(1)
        process = self.start(f"{command} --no-open --port {port}", stdout=subprocess.PIPE)
        found = (re.search(rf"http://127\.0\.0\.1:{port}\S*", line) for line in process.stdout)
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=30) as browser:
            assert "<title>" in browser.get(next(filter(None, found))[0]).text
        self.stop(process)

    def start(self, command, **pipes):
        command = command.replace("wherry-node-", f"{self.cluster.name}-node-")
        command = command.replace("$(wherry kubeconfig)", "$KUBECONFIG")
        port = self.cluster.runner.settings.http_port
        command = command.replace("localhost:8080", f"localhost:{port}")
        process = subprocess.Popen(
            ["bash", "-c", command], cwd=ROOT, env=self.env, text=True, process_group=0, **pipes
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(self.stop, process)
        if not pipes:
            self.latest = process
        return process

    def stop(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(30)


@pytest.fixture
def reader(cluster, tmp_path):
    """The cluster is left whole even if the reader stops half way."""
    with scratch_namespace(cluster.client) as namespace, ExitStack() as cleanup:
        yield Reader(cluster, namespace, tmp_path, cleanup)
    if not cluster.runner.started_at("node-2"):
        cluster.start("node-2")
    with suppress(NotFound):
        cluster.client.delete(CUSTOM_RESOURCE_DEFINITIONS, Key("", "websites.example.com"))


@pytest.mark.timeout(400)
@pytest.mark.parametrize("page", ["README.md", "docs/tour.md"])
def test_its_commands_print_what_it_shows(page, reader):
    found = steps(ROOT / page)
    assert found
    for step in found:
        reader.follow(step)
