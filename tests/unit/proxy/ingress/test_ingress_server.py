"""The Ingress controller on loopback, between real clients and stand-in pods."""

import asyncio
import gzip
import ssl
from collections import defaultdict
from ipaddress import IPv4Address
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509
from support.services import a_class, a_service, a_slice, an_ingress, rule, soon, tls_data
from support.workloads import stored

from wherry.api.kinds import ENDPOINT_SLICES, INGRESS_CLASSES, INGRESSES, SERVICES
from wherry.client.cache import Cache
from wherry.client.writes import WriteLog
from wherry.cluster.ports import free_ports
from wherry.proxy.context import NodeContext, Settings
from wherry.proxy.ingress import IngressController
from wherry.proxy.ingress.certificates import FALLBACK_NAME

LOCAL = "127.0.0.1"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Synced(Cache):
    def __init__(self):
        super().__init__()
        self.synced = asyncio.Event()
        self.synced.set()


class World:
    """Stands in for the API: it is the informers, the client that reads Secrets, and the Events."""

    def __init__(self):
        self.of = defaultdict(Synced).__getitem__
        self.writes, self.secrets, self.warnings = WriteLog(), defaultdict(asyncio.Queue), []
        self.http, self.https = free_ports(2)
        self.url, self.servers = f"http://{LOCAL}:{self.http}", []

    async def send(self, request):
        return {"metadata": {"resourceVersion": "1"}}

    async def watch(self, kind, since, namespace, fields):
        while True:
            name = fields.removeprefix("metadata.name=")
            secret = stored("Secret", name) | {"data": await self.secrets[name].get()}
            yield SimpleNamespace(type="MODIFIED", object=secret)

    def warning(self, about, reason, message):
        self.warnings.append((about["metadata"]["name"], message))

    def add_pod(self, port):
        self.of(ENDPOINT_SLICES).put(a_slice("web", LOCAL, port=port, name=str(port)))

    async def raw_pod(self, talk):
        async def connected(reader, writer):
            try:
                await talk(reader, writer)
            except (EOFError, OSError):
                pass
            finally:
                writer.close()

        self.servers.append(await asyncio.start_server(connected, LOCAL, 0))
        self.add_pod(self.servers[-1].sockets[0].getsockname()[1])

    async def pod(self, handler):
        server = web.Server(handler, auto_decompress=False)
        self.servers.append(await asyncio.get_running_loop().create_server(server, LOCAL, 0))
        self.add_pod(self.servers[-1].sockets[0].getsockname()[1])

    async def fetch(self, method="GET", path="/", **options):
        async with self.session.request(method, self.url + path, **options) as reply:
            return reply.status, await reply.text()

    async def connect(self, data):
        reader, writer = await asyncio.open_connection(LOCAL, self.http)
        self.servers.append(writer)
        writer.write(data)
        return reader, writer

    async def certificate_for(self, host):
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        address = LOCAL, self.https
        _, writer = await asyncio.open_connection(*address, ssl=trusting, server_hostname=host)
        shown = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.transport.abort()
        return x509.load_der_x509_certificate(shown).subject.rfc4514_string().removeprefix("CN=")


@pytest.fixture
async def world():
    made = World()
    node = NodeContext(made, made, made, Settings("node-1", IPv4Address(LOCAL)))
    task = asyncio.create_task(IngressController(node, (made.http, made.https)).run())
    made.of(INGRESS_CLASSES).put(a_class())
    made.of(SERVICES).put(a_service())
    with pytest.raises(ConnectionRefusedError):  # There is no Ingress yet.
        await made.connect(b"")
    made.of(INGRESSES).put(an_ingress("web", rule("a.test", "web"), rule("lost.test", "absent")))
    (await soon(lambda: asyncio.open_connection(LOCAL, made.https)))[1].close()
    async with aiohttp.ClientSession(headers={"Host": "a.test"}) as made.session:
        yield made
    for server in made.servers:
        server.close()
    task.cancel()
    await asyncio.wait([task])


def head(reader):
    return reader.readuntil(b"\r\n\r\n")


async def test_each_error_page_says_why(world):
    assert await world.fetch() == (
        503,
        "503 Service Unavailable: the Service ns/web has no ready endpoints\n",
    )
    world.add_pod(free_ports(1)[0])
    for host, code, why in [
        ("other.test", 404, 'no Ingress has a rule for the host "other.test"'),
        ("lost.test", 503, "there is no Service ns/absent"),
        ("a.test:8080", 502, "cannot be reached: Connection refused"),
    ]:
        status, text = await world.fetch(headers={"Host": host})
        assert (status, why in text) == (code, True), text


async def test_a_request_and_its_reply_pass_unchanged(world):
    seen, body = [], gzip.compress(b"hello")
    framing = b"Content-Encoding: gzip\r\nContent-Length: %d\r\n" % len(body)
    cookies = b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nLocation: /x\r\n"

    async def talk(reader, writer):
        seen.extend([await head(reader), await reader.readexactly(len(body))])
        writer.write(
            b"HTTP/1.0 302 Found\r\nKeep-Alive: 1\r\n" + cookies + framing + b"\r\n" + body
        )

    await world.raw_pod(talk)
    line = b"POST //a%2fb/%7E?x=%20&y=a+b?/ HTTP/1.1\r\nHost: a.test\r\n"
    reader, _ = await world.connect(line + framing + b"X-Forwarded-For: 192.0.2.1\r\n\r\n" + body)
    reply = await head(reader)
    assert reply.startswith(b"HTTP/1.1 302 Found\r\n" + cookies + framing)
    assert not any(name in reply for name in (b"Keep-Alive", b"Content-Type", b"Server"))
    assert await reader.readexactly(len(body)) == body
    assert seen[0].startswith(line + framing + b"X-Forwarded-For: 127.0.0.1\r\n")
    assert not any(name in seen[0] for name in (b"Accept", b"Agent", b"Type", b"Transfer"))
    assert seen[1] == body


async def test_an_absolute_target_names_the_host(world):
    async def tells_its_target(reader, writer):
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n<" + (await head(reader)).split()[1] + b">")

    await world.raw_pod(tells_its_target)
    reader, _ = await world.connect(b"GET http://a.test?x HTTP/1.0\r\nHost: lost.test\r\n\r\n")
    assert (await reader.read()).endswith(b"</?x>")


async def test_bodies_stream_both_ways_at_once(world):
    async def echo(request):
        response = web.StreamResponse()
        await response.prepare(request)
        async for piece in request.content.iter_any():
            await response.write(piece)
        return response

    await world.pod(echo)
    start = b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n"
    reader, writer = await world.connect(start)
    for word in b"one", b"two":
        writer.write(b"3\r\n" + word + b"\r\n")
        await reader.readuntil(word)
    large = "x" * 900_000
    assert await world.fetch("PUT", data=large, expect100=True) == (200, large)
    h2c = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert await world.fetch("POST", data="as Java asks", headers=h2c) == (200, "as Java asks")


@pytest.mark.parametrize("framing", [b"Content-Length: 9\r\n", b"Transfer-Encoding: chunked\r\n"])
async def test_half_a_reply_does_not_look_whole(world, framing):
    async def talk(reader, writer):
        await head(reader)
        writer.write(b"HTTP/1.1 200 OK\r\n" + framing + b"\r\n1\r\na\r\n")

    await world.raw_pod(talk)
    with pytest.raises(aiohttp.ClientError):
        await world.fetch()


async def test_no_request_fails_for_a_pod_that_is_gone_or_drops_a_used_connection(world):
    async def answers_once(reader, writer):
        if b"Content-Length: 4" in await head(reader):
            await reader.readexactly(4)
        writer.write(OK)
        await head(reader)

    world.add_pod(free_ports(1)[0])
    await world.raw_pod(answers_once)
    for method, data in [("GET", None), ("POST", "body"), ("POST", None), ("PUT", "body")] * 5:
        assert await world.fetch(method, data=data) == (200, "ok")


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_a_request_that_may_have_had_its_effect_is_not_sent_again(world, method):
    seen = []

    async def crashes(reader, writer):
        seen.append(await head(reader))

    for _ in range(2):
        await world.raw_pod(crashes)
    assert (await world.fetch(method, data="body"))[0] == 502
    assert len(seen) == 1


async def test_a_websocket(world):
    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data + request.headers["X-Forwarded-Proto"])
        return socket

    await world.pod(echo)
    for scheme, port in ("http", world.http), ("https", world.https):
        async with world.session.ws_connect(f"{scheme}://{LOCAL}:{port}", ssl=False) as socket:
            for text in "short", "long" * 500_000:
                await socket.send_str(text)
                assert await socket.receive_str() == text + scheme
        assert socket.close_code == 1000


@pytest.mark.parametrize("agrees", [True, False])
async def test_another_upgrade_is_a_tunnel_only_if_the_pod_agrees(world, agrees):
    rest = asyncio.Queue()

    async def talk(reader, writer):
        assert b"Upgrade: SPDY/3.1\r\n" in await head(reader)
        writer.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\nok" if agrees else OK)
        rest.put_nowait(await reader.read(100))

    await world.raw_pod(talk)
    asked = b"POST / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"
    reader, writer = await world.connect(asked)
    assert (b"Connection: close" in await reader.readuntil(b"\r\n\r\nok")) != agrees
    writer.write(b"more")
    if agrees:
        assert await reader.read() == b""
    writer.close()
    assert await rest.get() == (b"more" if agrees else b"")


async def test_malformed_requests_reach_no_pod_and_do_no_harm(world):
    seen = []

    async def talk(reader, writer):
        seen.append(await head(reader))
        writer.write(OK)

    await world.raw_pod(talk)
    host = b" HTTP/1.1\r\nHost: a.test\r\n"
    for request in [
        b"\x16\x03\x01 nonsense\r\n",
        b"GET /a/../b" + host,
        b"GET /a/%2e%2e%2Fb" + host,
        b"GET /.\xff./b" + host,
        b"OPTIONS *" + host,
        b"CONNECT a.test:80" + host,
        b"GET /" + b"x" * 40_000 + host,
        b"GET / HTTP/1.1\r\nHost: a.test/x y\r\n",
        b"GET /" + host + b"Host: lost.test\r\n",
        b"GET /" + host + b"A: b\x00c\r\n",
        b"POST /" + host + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
    ]:
        reader, _ = await world.connect(request + b"\r\n")
        assert b" 400 " in await head(reader), request[:50]
    assert seen == []
    assert await world.fetch() == (200, "ok")


async def test_certificates_go_by_name_and_a_bad_one_harms_no_other(world):
    async def shows(host, expected):
        async def check():
            return await world.certificate_for(host) == expected

        await soon(check)

    for name, host in ("good", "*.good.test"), ("bad", "bad.test"):
        tls = [{"hosts": [host], "secretName": name}]
        world.of(INGRESSES).put(an_ingress(name, rule(host, "web"), tls=tls))
    world.secrets["bad"].put_nowait(tls_data("bad") | {"tls.key": tls_data("other")["tls.key"]})
    for version in "first", "renewed":
        world.secrets["good"].put_nowait(tls_data(version))
        await shows("www.good.test", version)
    for host in "bad.test", "unknown.test", "":
        await shows(host, FALLBACK_NAME)
    assert [name for name, message in world.warnings if "key values mismatch" in message] == ["bad"]
    world.of(INGRESSES).remove(an_ingress("good"))
    await shows("www.good.test", FALLBACK_NAME)
