"""Pull secrets, and borrowing from a lender that is a real TLS server."""

import asyncio
import base64
import json
import ssl
from types import SimpleNamespace

import docker.errors
import pytest
from aiohttp import web

from wherry.client.config import Config
from wherry.cluster.certificates import issue, new_authority
from wherry.kubelet import lender as lending
from wherry.kubelet.lender import SERVER_NAME, Lender, Loan, lender_session
from wherry.kubelet.linux.images import DockerImages
from wherry.kubelet.pull_secrets import entries_of, logins_for
from wherry.kubelet.runtime import Login

DIGEST = "app@sha256:" + "0" * 64


def secret(document, type_="dockerconfigjson"):
    text = base64.b64encode(json.dumps(document).encode()).decode()
    return {"type": f"kubernetes.io/{type_}", "data": {f".{type_}": text}}


def entries(*addresses):
    auths = {each: {"username": each, "password": "p"} for each in addresses}
    return entries_of(secret({"auths": auths}))


@pytest.mark.parametrize(
    ("address", "image", "fits"),
    [
        ("https://index.docker.io/v1/", "redis:7", True),
        ("docker.io/team", "team/app", True),
        ("docker.io", "r.example/app", False),
        ("r.example", "r.example/a/b:1", True),
        ("r.example", "r.example:5000/a", False),
        ("http://r.example:5000/v2/", "r.example:5000/a@sha256:00", True),
        ("r.example", "r.example.org/a", False),
        ("*.example", "r.example/a", True),
        ("*.example", "deep.r.example/a", False),
        ("r.example/team", "r.example/team/app", True),
        ("r.example/team", "r.example/teammate/app", False),
        ("localhost", "localhost/app", True),
    ],
)
def test_a_login_goes_only_to_its_registry(address, image, fits):
    assert bool(logins_for(image, entries(address))) == fits


def test_logins_are_tried_by_precision_then_in_order():
    old = entries_of(secret({"r.example": {"auth": "YTpiOmM="}}, "dockercfg"))
    found = logins_for("r.example/t/a", entries("*.example", "r.example", "r.example/t") + old)
    assert [each.user for each in found] == ["r.example/t", "r.example", "a", "*.example"]
    assert found[2] == Login("a", "b:c")


@pytest.mark.parametrize(
    "bad",
    [
        {"type": "Opaque"},
        secret([]),
        secret({"auths": {"r": 1}}),
        secret({"auths": {"r": {"auth": "eA"}}}),
    ],
)
def test_a_secret_of_no_use_says_why(bad):
    with pytest.raises(ValueError, match="its "):
        entries_of(bad)


class Daemon(DockerImages):
    """The node's notes over a pretended Docker. An archive is its image's id, and has no name."""

    def __init__(self, state, names):
        super().__init__(state)
        self.names = names
        self.api = SimpleNamespace(inspect_image=self.inspect_image, tag=self.tag)

    def inspect_image(self, name):
        if name not in self.names:
            raise docker.errors.NotFound("no", SimpleNamespace(status_code=404), "no such image")
        return {"Id": self.names[name], "Config": None, "Size": 1}

    def tag(self, id_, name, tag):
        self.names[f"{name}:{tag}"] = id_

    async def _load(self, archive):
        id_ = b"".join([piece async for piece in archive]).decode()
        self.names[id_] = id_
        return id_


class Host:
    def __init__(self):
        self.images, self.answers, self.cuts_short = {}, [], False
        self.awake, self.saving = asyncio.Event(), asyncio.Event()
        self.awake.set()
        self.saving.set()

    async def answer(self, request):
        await self.awake.wait()
        reply = await self._answer(request)
        self.answers.append(reply.status)
        return reply

    async def _answer(self, request):
        if request.headers.get("authorization") != "Bearer token":
            return web.Response(status=401)
        if not (build := self.images.get(request.query["reference"])):
            return web.Response(status=404)
        if request.headers.get("if-none-match") == f'"host-{build}"':
            return web.Response(status=304)
        await self.saving.wait()
        reply = web.StreamResponse(headers={"etag": f'"host-{build}"'})
        await reply.prepare(request)
        await reply.write(f"node-{build}".encode())
        if self.cuts_short:
            request.transport.abort()
        return reply


@pytest.fixture
async def world(tmp_path):
    authority, host = new_authority("test"), Host()
    pair = issue(authority, "cloud", hosts=[SERVER_NAME])
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "tls.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "tls.pem")
    runner = web.ServerRunner(web.Server(host.answer), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    url, names, started = f"https://127.0.0.1:{runner.addresses[0][1]}", {}, []

    def create_task(work, name):
        started.append(asyncio.create_task(work))
        return started[-1]

    def kubelet():
        store, tasks = Daemon(tmp_path, names), SimpleNamespace(create_task=create_task)
        lender = Lender(url, Config("", token="token"), store, http, tasks)

        async def borrow(reference):
            return await lender.borrow(reference, await store.find(reference))

        return borrow

    async with lender_session(tmp_path / "ca.crt") as http:
        yield SimpleNamespace(host=host, names=names, kubelet=kubelet)
        for task in started:
            task.cancel()
        await asyncio.gather(*started, return_exceptions=True)
    await runner.cleanup()


def transfers(world):
    return world.host.answers.count(200)


@pytest.mark.parametrize("reference", ["app:latest", DIGEST])
async def test_an_image_is_transferred_once_for_each_build_across_restarts(world, reference):
    borrow = world.kubelet()
    assert await borrow(reference) == Loan()
    world.host.images[reference] = "1"
    loans = await asyncio.gather(*(borrow(reference) for _ in range(5)))
    assert {each.image.id for each in loans} == {"node-1"}
    borrow = world.kubelet()
    assert ((await borrow(reference)).image.id, transfers(world)) == ("node-1", 1)
    world.host.images[reference] = "2"
    assert (await borrow(reference)).image.id == "node-2"
    world.names.clear()  # Someone has pruned the node.
    assert ((await borrow(reference)).image.id, transfers(world)) == ("node-2", 3)


async def test_an_archive_that_is_cut_short_is_named_and_not_remembered(world):
    world.host.images["app:1"], world.host.cuts_short = "1", True
    loan = await world.kubelet()("app:1")
    assert (loan.image, world.names) == (None, {})
    assert loan.problem


async def test_a_slow_save_is_waited_for(world, monkeypatch):
    monkeypatch.setattr(lending, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(lending, "SIGN_OF_LIFE_SECONDS", 120)
    world.host.images["app:1"] = "1"
    world.host.saving.clear()
    borrowing = asyncio.create_task(world.kubelet()("app:1"))
    while world.host.answers.count(401) < 3 and not borrowing.done():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    world.host.saving.set()
    assert (await borrowing).transferred


async def test_a_silent_lender_holds_no_start_and_is_heard_again(world):
    borrow, world.host.images["app:1"] = world.kubelet(), "1"
    world.host.awake.clear()
    assert [await borrow("app:1") for _ in range(3)] == [Loan()] * 3
    world.host.awake.set()
    while not (await borrow("app:1")).image:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert transfers(world) == 1
