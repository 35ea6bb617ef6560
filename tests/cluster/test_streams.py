"""exec, attach, cp, port-forward and proxy, with real clients and real containers."""

import asyncio
import fcntl
import os
import pty
import random
import re
import select
import signal
import socket
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.commands import WHERRY
from support.kubelet import IDLE, IMAGE, Pods, container
from support.wire import Wire, refusal

from wherry.api.channels import STATUS, STDOUT, V4, exit_code
from wherry.api.kinds import ENDPOINT_SLICES, PODS, SERVICES
from wherry.api.objects import Key, decode, key_of
from wherry.cli.remote import messages, websocket
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

# 8080 serves files, as 8081 does on the loopback. 7 echoes, 81 shows a request, 82 upgrades.
SERVERS = r"""
mkdir -p /tmp/www/deep; echo below > /tmp/www/deep/page; httpd -p 8080 -h /tmp/www
head='while read -r line && [ ${#line} -gt 1 ]; do all="$all$line"; done'
nc -ll -p 81 -e sh -c "$head"'
  size=$(echo "$all" | sed -n "s/.*content-length: \([0-9]*\).*/\1/p")
  printf "HTTP/1.0 200 OK\r\n\r\n%s\n" "$all"; head -c "${size:-0}"' &
nc -ll -p 82 -e sh -c "$head"'
  printf "HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nfirst"; exec cat' &
nc -ll -p 7 -e cat &
httpd -p 127.0.0.1:8081 -h /tmp/www
"""
BYTES = random.Random(1).randbytes(3_000_000)
OVER_SPDY = {
    "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false",
    "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false",
}


class Tool:
    def __init__(self, words, cluster, namespace, variables=()):
        self.words = [*words, f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}"]
        self.env = os.environ | dict(variables)

    def __call__(self, *arguments, stdin=b""):
        command = [*self.words, *map(str, arguments)]
        return subprocess.run(command, input=stdin, env=self.env, capture_output=True, timeout=120)

    def ok(self, *arguments, stdin=b""):
        done = self(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def started(self, *arguments, **options):
        with subprocess.Popen([*self.words, *arguments], env=self.env, **options) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="module")
def pods(cluster):
    with scratch_namespace(cluster.client) as namespace:
        yield Pods(cluster.client, namespace, nodeName="node-1")


@pytest.fixture(scope="module")
def web(pods):
    ports = [{"name": "http", "containerPort": 8080}]
    ready = {
        "exec": {"command": ["wget", "-qO-", "127.0.0.1:8081/deep/page"]},
        "timeoutSeconds": 30,
    }
    main = container("main", SERVERS + IDLE, ports=ports, startupProbe=ready | {"periodSeconds": 1})
    main["startupProbe"]["failureThreshold"] = 60
    return pods.ready(pods.create("web", main, metadata={"labels": {"app": "web"}}))


@pytest.fixture(scope="module")
def service(pods, web):
    spec = {
        "selector": {"app": "web"},
        "ports": [{"name": "www", "port": 80, "targetPort": "http"}],
    }
    metadata = {"name": "web", "namespace": pods.namespace}
    return pods.client.create(SERVICES, {"metadata": metadata, "spec": spec})


@pytest.fixture
def tools(cluster, kubectl, pods, web):
    return {
        "kubectl": Tool([kubectl], cluster, pods.namespace),
        "spdy": Tool([kubectl], cluster, pods.namespace, OVER_SPDY),
        "wherry": Tool(WHERRY, cluster, pods.namespace),
    }


@pytest.fixture
def wire(cluster, pods, web):
    with Wire(cluster.config, pods.namespace) as client:
        yield client


every_client = pytest.mark.parametrize("client", ["kubectl", "spdy", "wherry"])
both_commands = pytest.mark.parametrize("client", ["kubectl", "wherry"])


@every_client
def test_exec_carries_much_input_both_outputs_and_the_exit_code(tools, client):
    script = "cat; echo problem >&2; exit 42" + " " * 20_000
    done = tools[client]("exec", "-i", "web", "--", "sh", "-c", script, stdin=BYTES)
    assert (done.returncode, done.stderr.splitlines()[0]) == (42, b"problem")
    assert done.stdout == BYTES


@both_commands
def test_a_missing_program_is_an_error_and_not_output(tools, client):
    done = tools[client]("exec", "web", "--", "no-such-program")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"executable file `no-such-program` not found" in done.stderr


@every_client
def test_a_terminal_is_resized_and_hung_up_when_the_client_is_killed(tools, client):
    ours, theirs = pty.openpty()
    seen = bytearray()

    def shows(text, typing):
        process.send_signal(signal.SIGWINCH)
        os.write(ours, typing)
        while select.select([ours], [], [], 0.3)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    script = f"trap 'touch /tmp/hup-{client}; exit' HUP; while read l; do stty size; done; sleep 60"
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with tools[client].started(
        "exec", "-it", "web", "--", "sh", "-c", script, **streams
    ) as process:
        for size in (31, 101), (42, 77):
            fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
            eventually(lambda size=size: shows(b"%d %d" % size, b"\n"), 60)
        assert not termios.tcgetattr(ours)[3] & termios.ICANON
    os.close(ours)
    os.close(theirs)
    exists = ["exec", "web", "--", "test", "-e", f"/tmp/hup-{client}"]
    eventually(lambda: tools["kubectl"](*exists).returncode == 0, 60)


async def test_a_process_reads_the_end_when_its_client_leaves(cluster, tools, web):
    query = {"command": ["sh", "-c", "cat > /tmp/part; mv /tmp/part /tmp/left"], "stdin": True}
    async with websocket(cluster.config, key_of(web), "exec", query, [V4]) as client:
        await client.send_str("\0last words")
    read = ["exec", "web", "--", "cat", "/tmp/left"]
    await asyncio.to_thread(eventually, lambda: tools["kubectl"](*read).stdout == b"last words", 60)


def test_a_process_that_writes_without_end_is_stopped_once_its_client_has_left(tools):
    kubectl, script = tools["kubectl"], "trap 'touch /tmp/broken' PIPE; yes"
    with kubectl.started(
        "exec", "web", "--", "sh", "-c", script, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"y\n"
    eventually(lambda: kubectl("exec", "web", "--", "rm", "/tmp/broken").returncode == 0, 60)


async def test_a_client_that_does_not_read_holds_the_process_up_and_loses_nothing(
    cluster, tools, web
):
    script = """dd if=/dev/zero bs=4k 2>/tmp/dd & sleep 2
        until grep -q out /tmp/dd; do kill -USR1 $!; sleep 0.2; done
        kill -9 $!; cp /tmp/dd /tmp/sent"""
    query = {"command": ["sh", "-c", script], "stdout": True}
    read = ["exec", "web", "--", "cat", "/tmp/sent"]
    async with websocket(cluster.config, key_of(web), "exec", query, [V4]) as client:
        report = await asyncio.to_thread(eventually, lambda: tools["kubectl"](*read).stdout, 60)
        await asyncio.sleep(2.5)  # Docker drops an ended process's output after 2 s.
        received = [each async for each in messages(client)]
    size = sum(len(data) for channel, data in received if channel == STDOUT)
    assert (received[-1][0], exit_code(decode(received[-1][1]))) == (STATUS, 0)
    assert int(re.search(rb"(\d+)\+\d+ records out", report)[1]) * 4096 <= size < 128 << 20


@both_commands
def test_run_talks_to_a_new_pod_and_removes_it(tools, pods, client):
    flags = ["-i", "--rm", "--quiet", "--restart=Never", f"--image={IMAGE}"]
    script = "read word; echo got $word; cat; exit 3"  # `cat` ends only through stdinOnce.
    done = tools[client]("run", client, *flags, "--", "sh", "-c", script, stdin=b"hello\n")
    assert (done.returncode, done.stdout) == (3, b"got hello\n"), done.stderr
    eventually(lambda: not pods.client.find(PODS, Key(pods.namespace, client)), 60)


@both_commands
def test_cp_copies_a_tree_in_and_out(tools, client, tmp_path):
    (tmp_path / "tree/a b").mkdir(parents=True)
    (tmp_path / "tree/a b/-data").write_bytes(BYTES)
    (tmp_path / "tree/link").symlink_to("/etc/passwd")
    tools[client].ok("cp", tmp_path / "tree", f"web:/tmp/{client}")
    tools[client].ok("cp", f"web:/tmp/{client}", tmp_path / "back")
    assert (tmp_path / "back/a b/-data").read_bytes() == BYTES
    assert not (tmp_path / "back/link").is_symlink()


@every_client
def test_port_forward_carries_several_connections_at_once(tools, client):
    def echo(number):
        sent = BYTES[number : number + 500_000]
        with socket.create_connection(("127.0.0.1", ports[0]), 60) as connection:
            reading = pool.submit(connection.makefile("rb").read)
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            return reading.result() == sent

    command = ["port-forward", "--address=127.0.0.1", "web", ":7", ":8081"]
    with (
        tools[client].started(*command, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(4) as pool,
    ):
        ports = [int(re.search(rb":(\d+) ->", process.stdout.readline())[1]) for _ in range(2)]
        with socket.create_connection(("127.0.0.1", ports[1]), 60) as waiting:
            assert all(pool.map(echo, range(2)))  # No more wait in the queue of busybox's nc.
            waiting.sendall(b"GET /deep/page HTTP/1.0\r\n\r\n")
            assert waiting.makefile("rb").read().endswith(b"\r\n\r\nbelow\n")


async def test_a_closed_port_is_named_on_its_error_channel(cluster, web):
    async with websocket(cluster.config, key_of(web), "portforward", {"ports": 9}, []) as client:
        received = [each async for each in messages(client)]
    assert received[:2] == [(0, b"\x09\0"), (1, b"\x09\0")]
    assert received[2][1].endswith(b"dial tcp 127.0.0.1:9: connect: connection refused")


def test_proxy_reaches_pods_and_services_by_every_form_of_name(wire, pods, web, service):
    metadata = {"name": "manual", "namespace": pods.namespace}
    pods.client.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
    by_hand = {
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": "manual"}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": [{"addresses": [web["status"]["podIP"]]}],
    }
    pods.client.create(ENDPOINT_SLICES, by_hand)
    names = ["pods/web", "pods/http:web:8081", "services/web:80", "services/web:www"]
    for name in [*names, "services/manual"]:
        root = f"/api/v1/namespaces/{pods.namespace}/{name}/proxy"
        eventually(lambda root=root: wire.get(f"{root}/deep/page").text == "below\n", 60)
    assert wire.get(f"{root}/absent").status_code == 404
    assert wire.get(f"{root}/deep").headers["location"] == f"{root}/deep/"
    assert wire.get(f"{root}?a=b").headers["location"] == f"{root}/?a=b"
    closed = wire.get("/api/v1/namespaces/{ns}/pods/web:9/proxy/")
    assert refusal(closed) == (503, "ServiceUnavailable")
    assert "connection refused" in closed.text


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_proxy_passes_the_request_on_without_its_credentials(cluster, wire, method):
    body = BYTES * 2 if method == "POST" else b"small"  # More than the API itself would take.
    path = "/api/v1/namespaces/{ns}/pods/web:81/proxy/a%2Fb/?c=%20&c"
    reply = wire.request(method, path, content=body, headers={"x-mine": "kept"})
    head, _, echoed = reply.content.partition(b"\n")
    assert head.startswith(f"{method} /a/b/?c=%20&c HTTP/1.1".encode())
    assert b"x-mine: kept" in head
    assert cluster.config.token.encode() not in head
    assert echoed == body


def test_proxy_hands_over_an_upgraded_connection(wire):
    path = "/api/v1/namespaces/{ns}/pods/web:82/proxy/"
    with wire.socket() as connection, connection.makefile("rb") as replies:
        connection.sendall(wire.head_of("GET", path, "Connection: Upgrade", "Upgrade: echo"))
        assert b" 101 " in b"".join(iter(replies.readline, b"\r\n"))
        connection.sendall(b" and second\n")
        assert replies.readline() == b"first and second\n"


def test_proxy_speaks_tls_to_a_pod_but_shows_it_no_certificate(wire, pods):
    pods.ready(pods.create("on-node", hostNetwork=True))  # So the kubelet's port is one of its own.
    as_pod = wire.get("/api/v1/namespaces/{ns}/pods/https:on-node:10250/proxy/healthz")
    assert refusal(as_pod) == (401, "Unauthorized")
    assert wire.get("/api/v1/nodes/node-1/proxy/healthz").text == "ok"
    assert "connection refused" in wire.get("/api/v1/nodes/node-1:9/proxy/").text
