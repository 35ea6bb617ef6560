"""Our gRPC client, against `grpcio`'s server and against frames written by hand."""

import asyncio
import random
import ssl
import time
from contextlib import asynccontextmanager

import grpc
import hpack
import pytest

from wherry.apiserver.etcd import connection as connections
from wherry.apiserver.etcd import frames
from wherry.apiserver.etcd.channel import CallFailed, Channel
from wherry.apiserver.etcd.connection import Call, Connection
from wherry.apiserver.etcd.frames import DATA, END_HEADERS, END_STREAM, HEADERS, frame
from wherry.cluster import certificates
from wherry.cluster.ports import free_ports

AUTHORITY = certificates.new_authority("test")
PATIENCE = 60


def trusting(authority=AUTHORITY):
    context = ssl.create_default_context(cadata=authority.certificate.decode())
    context.set_alpn_protocols(["h2"])
    return context


class Service:
    def __init__(self):
        self.entered, self.left, self.peers = asyncio.Event(), asyncio.Event(), set()

    async def echo(self, request, context):
        self.peers.add(context.peer())
        return request

    async def metadata(self, request, context):
        return dict(context.invocation_metadata())[request.decode()].encode()

    async def refuse(self, request, context):
        await context.abort(grpc.StatusCode.OUT_OF_RANGE, request.decode())

    async def hang(self, request, context):
        self.entered.set()
        try:
            await asyncio.Future()
        finally:
            self.left.set()

    async def flood(self, requests, context):
        async for request in requests:
            for n in range(int(request)):
                yield bytes([n]) * (1 << 20)
            await context.abort(grpc.StatusCode.UNAVAILABLE, "no leader")


@asynccontextmanager
async def serving(port=0, **options):
    service, pair = Service(), certificates.issue(AUTHORITY, "server", hosts=["127.0.0.1"])
    methods = {
        name: grpc.unary_unary_rpc_method_handler(getattr(service, name))
        for name in ("echo", "metadata", "refuse", "hang")
    } | {"flood": grpc.stream_stream_rpc_method_handler(service.flood)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("test", methods)],
        options=[(f"grpc.{name}", value) for name, value in options.items()],
    )
    keys = grpc.ssl_server_credentials([(pair.key, pair.certificate)])
    service.address = f"127.0.0.1:{server.add_secure_port(f'127.0.0.1:{port}', keys)}"
    await server.start()
    channel = Channel(service.address, trusting(), {"hasleader": "true"})
    try:
        yield service, channel
    finally:
        channel.close()
        await server.stop(None)


@pytest.mark.parametrize("options", [{}, {"max_concurrent_streams": 3}], ids=["free", "3 streams"])
async def test_calls_of_any_size_share_one_connection(options):
    chance = random.Random(1)
    sizes = [0, 1, 16_379, 16_380, 65_535, *[1_500_000] * 15, *chance.choices(range(9000), k=200)]
    requests = [chance.randbytes(size) for size in sizes]
    async with serving(**options) as (service, channel):
        assert await channel.call("/test/metadata", b"hasleader", PATIENCE) == b"true"
        calls = (channel.call("/test/echo", each, PATIENCE) for each in requests)
        assert await asyncio.gather(*calls) == requests
        assert len(service.peers) == 1


async def test_a_refusal_comes_in_the_servers_words():
    async with serving() as (_, channel):
        with pytest.raises(CallFailed, match=r"^100% full: café$"):
            await channel.call("/test/refuse", "100% full: café".encode(), PATIENCE)
        assert await channel.call("/test/echo", b"next", PATIENCE) == b"next"


async def test_a_stream_outruns_the_window_and_ends_with_its_trouble():
    seen, count = [], 2 * (frames.WINDOW_BYTES >> 20)

    async def follow(channel):
        async for message in channel.stream("/test/flood", b"%d" % count):
            seen.append((message[0], len(message)))

    async with serving() as (_, channel):
        with pytest.raises(CallFailed, match="no leader"):
            await follow(channel)
    assert seen == [(n, 1 << 20) for n in range(count)]


@pytest.mark.parametrize("ending", ["deadline", "cancel", "close"])
async def test_the_server_hears_of_a_call_that_we_give_up(ending):
    async with serving() as (service, channel), asyncio.timeout(PATIENCE):
        await channel.call("/test/echo", b"", PATIENCE)
        seconds = 1 if ending == "deadline" else PATIENCE
        call = asyncio.create_task(channel.call("/test/hang", b"", seconds))
        await service.entered.wait()
        {"deadline": int, "cancel": call.cancel, "close": channel.close}[ending]()
        with pytest.raises(asyncio.CancelledError if ending == "cancel" else CallFailed):
            await call
        await service.left.wait()


async def test_our_own_stall_is_not_held_against_the_server():
    async with serving() as (_, channel):
        await channel.call("/test/echo", b"", PATIENCE)
        call = asyncio.create_task(channel.call("/test/echo", b"late", 1))
        await asyncio.sleep(0)
        time.sleep(2)  # noqa: ASYNC251 - the stall.
        assert await call == b"late"


async def test_it_connects_again_when_the_server_is_back_but_not_once_it_is_closed():
    (port,) = free_ports(1)
    channel = Channel(f"127.0.0.1:{port}", trusting(), {})
    for _ in range(2):
        with pytest.raises(CallFailed):
            await channel.call("/test/echo", b"", PATIENCE)
        async with serving(port):
            assert await channel.call("/test/echo", b"back", PATIENCE) == b"back"
    channel.close()
    async with serving(port):
        with pytest.raises(CallFailed, match="closed"):
            await channel.call("/test/echo", b"", PATIENCE)


async def test_a_server_of_another_authority_is_refused():
    async with serving() as (service, _):
        channel = Channel(service.address, trusting(certificates.new_authority("other")), {})
        with pytest.raises(CallFailed, match="certificate verify failed"):
            await channel.call("/test/echo", b"", PATIENCE)


async def test_a_connection_that_runs_out_of_streams_finishes_its_calls_beside_the_next():
    async with serving() as (service, channel):
        lasting = asyncio.create_task(channel.call("/test/hang", b"", PATIENCE))
        await service.entered.wait()
        channel._connections[0]._next_stream = frames.LAST_STREAM - 4
        for n in range(6):
            assert await channel.call("/test/echo", b"%d" % n, PATIENCE) == b"%d" % n
        assert (len(service.peers), lasting.done()) == (2, False)
        channel.close()
        with pytest.raises(CallFailed, match="we closed"):
            await lasting


class Wire:
    def __init__(self):
        self.written, self.aborted = bytearray(), False

    def write(self, data):
        self.written += data

    def is_closing(self):
        return self.aborted

    def abort(self):
        self.aborted = True


def with_calls(count):
    connection, wire = Connection(), Wire()
    connection.connection_made(wire)
    calls = [Call(b"", frames.message(b"?"), is_unary=True) for _ in range(count)]
    for call in calls:
        connection.begin(call)
    return connection, wire, calls


def block(**fields):
    return hpack.Encoder().encode({k.replace("_", "-"): v for k, v in fields.items()})


@pytest.mark.parametrize("seed", range(20))
async def test_padded_and_continued_frames_may_arrive_in_any_pieces(seed):
    connection, _, (call,) = with_calls(1)
    chance, trailers = random.Random(seed), block(grpc_status="0")
    answer = (
        frame(HEADERS, END_HEADERS, 1, hpack.Encoder().encode({":status": "200"}))
        + frame(0xEE, 0, 0, b"a type that we do not know")
        + frame(DATA, frames.PADDED, 1, b"\2" + frames.message(b"yes") + b"\0\0")
        + frame(HEADERS, END_STREAM | frames.PRIORITY, 1, bytes(5) + trailers[:3])
        + frame(frames.CONTINUATION, END_HEADERS, 1, trailers[3:])
    )
    while answer:
        assert call.trouble is None
        size = chance.randint(1, 20)
        connection.data_received(answer[:size])
        answer = answer[size:]
    assert (call.trouble, list(frames.take_messages(call.received))) == ("", [b"yes"])


LAST = END_STREAM | END_HEADERS


@pytest.mark.parametrize(
    ("answer", "troubles"),
    [
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n\r\n", ["HTTP/2", "HTTP/2"], id="HTTP/1"),
        pytest.param(frame(HEADERS, LAST, 1, b"\xff"), ["cannot be read"] * 2, id="bad headers"),
        pytest.param(frame(HEADERS, LAST, 1, b"\x8d"), ["HTTP 404", None], id="not gRPC"),
        pytest.param(frame(DATA, END_STREAM, 3), [None, "no gRPC status"], id="no trailers"),
        pytest.param(frame(HEADERS, LAST, 1, block(grpc_status="14")), ["14", None], id="no text"),
        pytest.param(frame(frames.RESET, 0, 3, b"\0\0\0\2"), [None, "error 2"], id="reset"),
        pytest.param(frame(frames.GO_AWAY, 0, 0, b"\0\0\0\1" + bytes(4)), [None, "clos"], id="bye"),
    ],
)
async def test_an_odd_answer_ends_the_calls_that_it_concerns(answer, troubles):
    connection, _, calls = with_calls(2)
    connection.data_received(answer)
    for call, trouble in zip(calls, troubles, strict=True):
        assert trouble in call.trouble if trouble else call.trouble is None


async def test_a_call_that_the_server_would_not_begin_is_made_again():
    connection, wire, (call,) = with_calls(1)
    connection.data_received(frame(frames.RESET, 0, 1, frames.REFUSED.to_bytes(4)))
    await asyncio.sleep(0)
    assert call.trouble is None
    assert wire.written.endswith(frame(DATA, END_STREAM, 3, call.request))


async def test_a_silent_server_is_pinged_and_then_given_up(monkeypatch):
    monkeypatch.setattr(connections, "TICK_SECONDS", 0.001)
    _, wire, (call,) = with_calls(1)
    await asyncio.wait_for(call.news.wait(), PATIENCE)
    assert (call.trouble, wire.aborted) == ("it answers no ping", True)
    assert wire.written.count(frame(frames.PING, 0, 0, bytes(8))) == 1
