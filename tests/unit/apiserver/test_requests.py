"""The small pure parts of the request path."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from wherry.apiserver.catalog import Catalog
from wherry.apiserver.deletion import is_released, marked
from wherry.apiserver.etcd.client import version_warning
from wherry.apiserver.kinds import RESOURCES
from wherry.apiserver.options import DeleteOptions
from wherry.apiserver.presentation import negotiate
from wherry.apiserver.replies import Streamed, warning_header
from wherry.apiserver.target import parse_target

ROOT = Path(__file__).parents[3]
POD = Catalog(RESOURCES).stored("pods")
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("line", "query", "expected"),
    [
        ("GET /api/v1/pods", {}, "list pods"),
        ("GET /api/v1/pods", {"watch": "1"}, "watch pods"),
        ("GET /api/v1/pods", {"watch": "false"}, "list pods"),
        ("GET /api/v1/pods", {"fieldSelector": "metadata.name=a"}, "list pods a"),
        ("GET /api/v1/watch/namespaces/n/pods/a", {}, "watch pods n a"),
        ("GET /api/v1/namespaces/n/pods/a", {"watch": "1"}, "get pods n a"),
        ("GET /api/v1/namespaces/n/pods/a/proxy/b/c", {}, "get pods proxy n a b/c"),
        ("PUT /api/v1/namespaces/n/finalize", {}, "update namespaces finalize n n"),
        ("DELETE /api/v1/namespaces/n", {}, "delete namespaces n n"),
        ("DELETE /api/v1/nodes", {"fieldSelector": "metadata.name=a"}, "deletecollection nodes"),
        ("POST /apis/apps/v1/namespaces/n/deployments", {}, "create apps deployments n"),
        ("POST /apis/apps/v1", {}, "post"),
        ("GET /api/v1/namespaces/n/pods//log", {}, "get"),
    ],
)
def test_what_a_url_asks_for(line, query, expected):
    t = parse_target(*line.split(), query)
    parts = t.verb, t.group, t.plural, t.subresource, t.namespace, t.name, t.rest
    assert " ".join(filter(None, parts)) == expected


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", ("application/json", "")),
        ("application/vnd.kubernetes.protobuf, */*", ("application/json", "")),
        ("application/json;as=Table;v=v1;g=meta.k8s.io,*/*", ("application/json", "Table")),
        ("application/json;as=Table;v=v9;g=meta.k8s.io,*/*", ("application/json", "")),
        ("application/json;q=0.5, application/yaml", ("application/yaml", "")),
        ("application/json;q=1.0, application/yaml", ("application/json", "")),
    ],
)
def test_the_first_form_that_we_can_write_is_chosen(accept, expected):
    form = negotiate(accept)
    assert (form.media_type, form.kind) == expected


@pytest.mark.parametrize(
    ("node", "asked", "grace", "ends"),
    [
        pytest.param("n", [None], 30, "12:00:30", id="the pod's own"),
        pytest.param("n", [90], 90, "12:01:30", id="as asked"),
        pytest.param("n", [-5], 1, "12:00:01", id="a negative one is a second"),
        pytest.param("n", [30, 10], 10, "12:00:10", id="shortened from when it began"),
        pytest.param("n", [10, 30], 10, "12:00:10", id="never extended"),
        pytest.param("n", [30, 0], 0, "12:00:00", id="forced"),
        pytest.param("", [30], 0, "12:00:00", id="none without a node"),
    ],
)
def test_grace_periods(node, asked, grace, ends):
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 30}
    pod = {"metadata": {"name": "a"}, "spec": spec, "status": {}}
    for minute, seconds in enumerate(asked):
        pod = marked(POD, pod, DeleteOptions(seconds), NOON.replace(minute=minute))
    assert pod["metadata"]["deletionGracePeriodSeconds"] == grace
    assert pod["metadata"]["deletionTimestamp"] == f"2030-01-01T{ends}Z"
    assert is_released(POD, pod) == (grace == 0)


def test_a_warning_stays_one_header():
    assert warning_header('a"b\\\r\nc') == b'299 - "a\\"b\\\\  c"'


async def test_a_stream_is_closed_when_its_client_leaves():
    closed, began = [], asyncio.Event()

    async def pieces():
        try:
            yield b"first"
            began.set()
            await asyncio.Future()
        finally:
            closed.append(True)

    async def receive():
        await began.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        pass

    connection = SimpleNamespace(flow=SimpleNamespace(write_paused=False))
    scope = {"call": SimpleNamespace(revision=0, warnings=[]), "connection": connection}
    await Streamed(pieces())(scope, receive, send)
    assert closed == [True]


@pytest.mark.parametrize(
    ("version", "warned"),
    [("3.4.37", True), ("3.5.16", True), ("3.5.28", False), ("3.6.2", True), ("3.7.0-rc.1", False)],
)
def test_an_etcd_with_known_watch_bugs_gets_a_warning(version, warned):
    assert bool(version_warning(version)) == warned


def test_the_generated_files_are_current(tmp_path):
    for each in "etcd", "types", "compatibility":
        subprocess.run([sys.executable, ROOT / f"tools/generate_{each}.py", tmp_path], check=True)
    committed = [*(ROOT / "apiserver/etcd").glob("*_pb2.*"), ROOT / "wherry/api/types.pyi"]
    committed.append(ROOT / "docs/compatibility.md")
    made = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert made == {path.name: path.read_text() for path in committed}
