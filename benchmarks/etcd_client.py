"""What a put and its watch event cost this process, with our gRPC client and with `grpcio`.

    python benchmarks/etcd_client.py

Both send 3 KB to one real etcd over TLS, taking turns. It prints the medians, in microseconds of
CPU, with one put in flight and with sixteen.
"""

import asyncio
import json
import ssl
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from statistics import median

import grpc
import uvloop

from wherry.apiserver.etcd import etcd_pb2 as pb
from wherry.apiserver.etcd.channel import Channel
from wherry.apiserver.etcd.client import API_SERVERS_FILES, NEEDS_LEADER
from wherry.cluster.members import client_urls
from wherry.testing.clusters import local_cluster

PUTS, ROUNDS, SECONDS = 2000, 5, 30
TXN, WATCH = "/etcdserverpb.KV/Txn", "/etcdserverpb.Watch/Watch"
KEY = b"benchmark"
ONE_PUT = pb.RequestOp(request_put=pb.PutRequest(key=KEY, value=bytes(3000)))
PUT = pb.TxnRequest(success=[ONE_PUT]).SerializeToString()
FOLLOW = pb.WatchRequest(create_request=pb.WatchCreateRequest(key=KEY)).SerializeToString()


async def ours(address: str, files: list[Path], in_flight: int) -> float:
    authority, key, certificate = files
    tls = ssl.create_default_context(cafile=authority)
    tls.load_cert_chain(certificate, key)
    tls.set_alpn_protocols(["h2"])
    channel = Channel(address, tls, NEEDS_LEADER)
    try:
        async with aclosing(channel.stream(WATCH, FOLLOW)) as replies:
            return await cost(lambda: channel.call(TXN, PUT, SECONDS), replies, in_flight)
    finally:
        channel.close()


async def grpcio(address: str, files: list[Path], in_flight: int) -> float:
    tls = grpc.ssl_channel_credentials(*(each.read_bytes() for each in files))
    options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
    metadata = tuple(NEEDS_LEADER.items())
    async with grpc.aio.secure_channel(address, tls, options) as channel:
        put, watch = channel.unary_unary(TXN), channel.stream_stream(WATCH)(metadata=metadata)
        await watch.write(FOLLOW)
        return await cost(
            lambda: put(PUT, timeout=SECONDS, metadata=metadata), aiter(watch), in_flight
        )


async def cost(
    put: Callable[[], Awaitable[bytes]], replies: AsyncIterator[bytes], in_flight: int
) -> float:
    async def write() -> None:
        for _ in remaining:
            await put()

    async def follow() -> None:
        seen = 0
        while seen < PUTS:
            seen += len(pb.WatchResponse.FromString(await anext(replies)).events)

    await anext(replies)  # The watch has begun.
    remaining, began = iter(range(PUTS)), time.process_time()
    await asyncio.gather(follow(), *(write() for _ in range(in_flight)))
    return 1e6 * (time.process_time() - began) / PUTS


async def compare(address: str, files: list[Path]) -> dict[str, int]:
    costs = defaultdict[str, list[float]](list)
    for in_flight in [1, 16] * ROUNDS:
        for client in ours, grpcio:
            costs[f"{client.__name__}, {in_flight}"].append(await client(address, files, in_flight))
    return {name: round(median(each)) for name, each in costs.items()}


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(Path(folder), only=["etcd", "apiserver"]) as cluster,
    ):
        cluster.runner.kill("apiserver")  # It has shown that etcd is up, and would follow our puts.
        (url,) = client_urls(cluster.runner.settings)
        keys = [cluster.credentials("apiserver") / name for name in API_SERVERS_FILES]
        print(json.dumps(uvloop.run(compare(url.removeprefix("https://"), keys))))
