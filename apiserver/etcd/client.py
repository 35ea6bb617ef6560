"""The five things that we ask of etcd, over gRPC.

Every call has a deadline and none is retried: a write that got no answer may have happened, and
only the caller can tell what to do about that.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import Message

from wherry.api.errors import Unavailable

from . import etcd_pb2 as pb

Reply = TypeVar("Reply", bound=Message)
DEADLINE_SECONDS = 4
PAGE_KEYS = 500
EVERY_KEY = b"\0"  # As a first key the lowest; as an end, no end.
CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # gRPC would obey `http_proxy` even for a cluster address.
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel must not inherit an old one's back-off.
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 10_000),  # etcd hangs up on pings that are under 5 s apart.
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
]
NEEDS_LEADER = (("hasleader", "true"),)  # Or a member that is cut off would keep us waiting.
OLDEST_SOUND = {(3, 5): 28, (3, 6): 9}  # Earlier patch releases can lose or repeat watch events.


class Compacted(Exception):
    """etcd no longer has the revision that was asked for."""


@dataclass(frozen=True)
class Transaction:
    """All of it happens, at one revision, if each expected key was last changed as given."""

    expected: Mapping[str, int]  # 0 for a key that must not exist.
    put: Mapping[str, bytes] = field(default_factory=dict)
    delete: Sequence[str] = ()


class Etcd:
    """Speaks to one member at a time. `connect` comes first."""

    def __init__(self, urls: Sequence[str], credentials: Path) -> None:
        self._members = cycle(urlsplit(url).netloc for url in urls)
        files = ("etcd-ca.crt", "etcd-client.key", "etcd-client.crt")
        self._tls = grpc.ssl_channel_credentials(*((credentials / f).read_bytes() for f in files))
        self._channel: grpc.aio.Channel | None = None
        self._methods: dict[str, Any] = {}

    async def connect(self) -> None:
        """Turn to the next member, on a new channel: the old one may be half open."""
        await self.close()
        self.member = next(self._members)
        channel = self._channel = grpc.aio.secure_channel(self.member, self._tls, CHANNEL_OPTIONS)
        self._methods = {
            name: channel.unary_unary(f"/etcdserverpb.{name}")
            for name in ("KV/Range", "KV/Txn", "KV/Compact", "Maintenance/Status")
        }
        self._methods["Watch"] = channel.stream_stream("/etcdserverpb.Watch/Watch")

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()

    async def header(self) -> pb.ResponseHeader:
        """Its revision is at least that of every write that was acknowledged before this call."""
        reply = await self._call("KV/Range", pb.RangeRequest(key=EVERY_KEY), pb.RangeResponse)
        return reply.header

    async def read_all(self, revision: int) -> AsyncIterator[pb.KeyValue]:
        start, more = EVERY_KEY, True
        while more:
            request = pb.RangeRequest(
                key=start, range_end=EVERY_KEY, limit=PAGE_KEYS, revision=revision
            )
            page = await self._call("KV/Range", request, pb.RangeResponse)
            for pair in page.kvs:
                start = pair.key + b"\0"
                yield pair
            more = page.more

    async def watch_all(self, after: int) -> AsyncIterator[Sequence[pb.Event]]:
        """Batches of whole revisions, the first empty, until it raises."""
        create = pb.WatchCreateRequest(
            key=EVERY_KEY, range_end=EVERY_KEY, start_revision=after + 1, fragment=True
        )
        stream = self._methods["Watch"](metadata=NEEDS_LEADER)
        batch: list[pb.Event] = []
        try:
            await stream.write(pb.WatchRequest(create_request=create).SerializeToString())
            while (data := await stream.read()) is not grpc.aio.EOF:
                reply = pb.WatchResponse.FromString(data)
                if reply.compact_revision:
                    raise Compacted
                if reply.canceled:  # It can be both created and cancelled.
                    raise Unavailable(f"etcd cancelled our watch: {reply.cancel_reason}")
                batch += reply.events
                if not reply.fragment:
                    yield batch
                    batch = []
        except grpc.aio.AioRpcError as error:
            raise self._unavailable(error) from error
        finally:
            stream.cancel()
        raise Unavailable("etcd ended our watch")

    async def commit(self, transaction: Transaction) -> tuple[bool, int]:
        """Whether it happened, and etcd's revision afterwards."""
        request = pb.TxnRequest()
        for key, revision in transaction.expected.items():
            request.compare.add(target=pb.Compare.MOD, key=key.encode(), mod_revision=revision)
        for key, value in transaction.put.items():
            request.success.add(request_put=pb.PutRequest(key=key.encode(), value=value))
        for key in transaction.delete:
            request.success.add(request_delete_range=pb.DeleteRangeRequest(key=key.encode()))
        reply = await self._call("KV/Txn", request, pb.TxnResponse)
        return reply.succeeded, reply.header.revision

    async def compact(self, revision: int) -> None:
        request = pb.CompactionRequest(revision=revision)
        await self._call("KV/Compact", request, pb.CompactionResponse)

    async def version(self) -> str:
        reply = await self._call("Maintenance/Status", pb.StatusRequest(), pb.StatusResponse)
        return reply.version

    async def _call(self, method: str, request: Message, reply: type[Reply]) -> Reply:
        try:
            data = await self._methods[method](
                request.SerializeToString(), timeout=DEADLINE_SECONDS, metadata=NEEDS_LEADER
            )
        except grpc.aio.AioRpcError as error:
            if "has been compacted" in (error.details() or ""):
                raise Compacted from error
            raise self._unavailable(error) from error
        except (grpc.aio.UsageError, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # Nobody cancelled us: this is how gRPC reports that `connect` closed the channel.
            raise Unavailable(f"lost the connection to etcd at {self.member}") from error
        return reply.FromString(cast(bytes, data))

    def _unavailable(self, error: grpc.aio.AioRpcError) -> Unavailable:
        return Unavailable(f"etcd at {self.member} is unavailable: {error.details()}")


def version_warning(version: str) -> str | None:
    major, minor, patch = (int(part) for part in version.partition("-")[0].split("."))
    if (major, minor) >= min(OLDEST_SOUND) and patch >= OLDEST_SOUND.get((major, minor), 0):
        return None
    sound = " or ".join(f"{a}.{b}.{c}" for (a, b), c in OLDEST_SOUND.items())
    return f"etcd {version} has known bugs in watches; {sound} or later is recommended"
