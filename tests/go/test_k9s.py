"""k9s in a terminal, which tmux provides and reads."""

import re

import pytest
from support.clients import Program
from support.custom import Widgets, version
from support.kubelet import Pods, container
from support.wire import Wire

from wherry.api.kinds import PODS
from wherry.api.objects import key_of
from wherry.testing.waiting import eventually

SPIN = "echo spinning; dd if=/dev/zero of=/dev/shm/held bs=1M count=20; while :; do :; done"
SETTINGS = "k9s: {skipLatestRevCheck: true, ui: {splashless: true}}"


class Terminal:
    def __init__(self, tmux, folder):
        self._tmux, self._socket = tmux, folder / "tmux"
        self.log = folder / "k9s.log"

    def __call__(self, *words):
        return self._tmux("-u", "-S", self._socket, *words)

    def press(self, *keys):
        self("send-keys", *keys)

    def shows(self, pattern):
        def on_screen():
            screen = self("capture-pane", "-p")
            assert re.search(pattern, screen), screen
            return True

        eventually(on_screen, 90)

    def view(self, name):
        self.press(":")
        self.press(name)
        self.shows(f"> {name}")
        self.press("Enter")


@pytest.fixture
def terminal(k9s, tmux, cluster, namespace, tmp_path_factory):
    home = tmp_path_factory.mktemp("k9s")  # Short, as a socket's path must be.
    (home / ".config/k9s").mkdir(parents=True)
    (home / ".config/k9s/config.yaml").write_text(SETTINGS)
    terminal = Terminal(Program(tmux, cluster, namespace, home), home)
    size = "-x", "220", "-y", "50"
    terminal("new-session", "-d", *size, k9s, "--namespace", namespace, "--logFile", terminal.log)
    yield terminal
    print(terminal("capture-pane", "-p"), terminal.log.read_text())
    terminal("kill-server")


@pytest.fixture
def widget(cluster, namespace):
    column = {"name": "Size", "type": "integer", "jsonPath": ".spec.size"}
    with Wire(cluster.config, namespace) as wire:
        widgets = Widgets(wire)
        widgets.define(version(additionalPrinterColumns=[column]))
        body = {"apiVersion": f"{widgets.group}/v1", "kind": "Widget", "spec": {"size": 77}}
        wire.ok("POST", widgets.path(), {**body, "metadata": {"name": "sprocket"}})
        yield
        widgets.undefine()


@pytest.mark.timeout(400)
def test_k9s_shows_pods_with_their_use_and_a_custom_kind(cluster, namespace, widget, terminal):
    pods, limits = Pods(cluster.client, namespace), {"cpu": "100m", "memory": "80Mi"}
    pod = pods.create("spinner", container(script=SPIN, resources={"limits": limits}))
    terminal.shows(r"STATUS +RESTARTS +CPU .* MEM ")
    # Millicores, their share of the request and of the limit, and then MiB.
    terminal.shows(r"spinner .* 1/1 +Running +0 +(\d\d|1[01]\d) +\d+ +\d+ +2\d ")

    terminal.press("l")
    terminal.shows("spinning")
    terminal.press("Escape")
    terminal.shows("RESTARTS")
    terminal.press("s")
    terminal.shows("/ #")
    terminal.press("echo $((6 * 7))@$(hostname)", "Enter")
    terminal.shows("42@spinner")
    terminal.press("exit", "Enter")
    terminal.shows("RESTARTS")
    terminal.press("C-k")
    eventually(lambda: cluster.client.find(PODS, key_of(pod)) is None)

    terminal.view("nodes")
    terminal.shows(r"node-1 +Ready ")
    terminal.view("widgets")
    terminal.shows(r"SIZE[^\n]*\n.*sprocket +77")
    errors = re.findall(r".*ERR.*|^E\d{4} .*", terminal.log.read_text(), re.MULTILINE)
    # It looks for nodes and definitions inside the namespace, where Kubernetes has none either.
    assert [x for x in errors if not re.search("Resource=(nodes|customresourcedef)", x)] == []
