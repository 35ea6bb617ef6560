"""The few things that we ask of etcd, over gRPC.

Every call has a deadline and none is retried: a write that got no answer may have happened, and
only the caller can tell what to do about that.
"""

import ssl
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import urlsplit

from google.protobuf.message import Message

from wherry.api.errors import Unavailable
from wherry.client.instruments import Histogram
from wherry.failure import Failure

from . import etcd_pb2 as pb
from .channel import CallFailed, Channel
from .choice import first_in_quorum

Reply = TypeVar("Reply", bound=Message)
DEADLINE_SECONDS, CHORE_SECONDS = 4, 300
PAGE_KEYS = 500
EVERY_KEY = b"\0"  # As a first key the lowest; as an end, no end.
NEEDS_LEADER = {"hasleader": "true"}  # Or a member that is cut off would keep us waiting.
API_SERVERS_FILES = ("etcd-ca.crt", "etcd-client.key", "etcd-client.crt")
SECONDS = Histogram("etcd_request_duration_seconds", "How long etcd took to answer.", "operation")
FULL = (
    "etcd has reached its space quota, so nothing was written. Its history is being cleared: try "
    "again shortly. If this lasts, delete large objects or raise the quota (wherry up --etcd-quota)"
)
OLDEST_SOUND = {(3, 5): 28, (3, 6): 9}  # Earlier patch releases can lose or repeat watch events.


class Compacted(Exception):
    """etcd no longer has the revision that was asked for."""


class Full(Unavailable):
    """etcd takes nothing but deletes until its alarm is disarmed."""


@dataclass(frozen=True)
class Transaction:
    """All of it happens, at one revision, if each expected key was last changed as given."""

    expected: Mapping[str, int]  # 0 for a key that must not exist.
    put: Mapping[str, bytes] = field(default_factory=dict)
    delete: Sequence[str] = ()


class Etcd:
    """Speaks to one member at a time. `connect` comes first, or an `async with` block."""

    def __init__(
        self, urls: Sequence[str], credentials: Path, files: Sequence[str] = API_SERVERS_FILES
    ) -> None:
        self._members = [urlsplit(url).netloc for url in urls]
        self.member, self.is_replicated = self._members[0], len(urls) > 1
        self._tls = _tls(*(credentials / name for name in files))
        self._channel = self._open(self.member)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """On a new channel, as the old one may be half open. That ends every call on the old."""
        await self.close()
        if self.is_replicated:
            self.member, self._channel = await first_in_quorum(self._members, self._open)
        else:
            self._channel = self._open(self.member)

    async def close(self) -> None:
        self._channel.close()

    async def header(
        self, seconds: float = DEADLINE_SECONDS, through_raft: bool = False
    ) -> pb.ResponseHeader:
        """Its revision is at least that of every write that was acknowledged before this call.

        Through Raft, as a delete of nothing, that holds even for a release with stale reads.
        """
        if through_raft:
            nothing = pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(key=EVERY_KEY))
            write = pb.TxnRequest(success=[nothing])
            with suppress(Full):
                return (await self._call("KV/Txn", write, pb.TxnResponse, seconds)).header
        read = pb.RangeRequest(key=EVERY_KEY)
        return (await self._call("KV/Range", read, pb.RangeResponse, seconds)).header

    async def read(self, key: str) -> bytes | None:
        reply = await self._call("KV/Range", pb.RangeRequest(key=key.encode()), pb.RangeResponse)
        return reply.kvs[0].value if reply.kvs else None

    async def read_all(self, revision: int) -> AsyncGenerator[pb.KeyValue]:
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

    async def watch_all(self, after: int) -> AsyncGenerator[Sequence[pb.Event]]:
        """Batches of whole revisions, the first empty, until it raises."""
        create = pb.WatchCreateRequest(
            key=EVERY_KEY, range_end=EVERY_KEY, start_revision=after + 1, fragment=True
        )
        request = pb.WatchRequest(create_request=create).SerializeToString()
        batch: list[pb.Event] = []
        try:
            async with aclosing(self._channel.stream("/etcdserverpb.Watch/Watch", request)) as said:
                async for data in said:
                    reply = pb.WatchResponse.FromString(data)
                    if reply.compact_revision:
                        raise Compacted
                    if reply.canceled:  # It can be both created and cancelled.
                        raise Unavailable(f"etcd cancelled our watch: {reply.cancel_reason}")
                    batch += reply.events
                    if not reply.fragment:
                        yield batch
                        batch = []
        except CallFailed as error:
            raise self._unavailable(error) from error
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

    async def compact(self, revision: int, wait: bool = False) -> None:
        request = pb.CompactionRequest(revision=revision, physical=wait)
        await self._call("KV/Compact", request, pb.CompactionResponse, CHORE_SECONDS)

    async def status(self) -> pb.StatusResponse:
        return await self._call("Maintenance/Status", pb.StatusRequest(), pb.StatusResponse)

    async def defragment(self) -> None:
        request = pb.DefragmentRequest()
        await self._call("Maintenance/Defragment", request, pb.DefragmentResponse, CHORE_SECONDS)

    async def alarms(self) -> Sequence[pb.AlarmMember]:
        return (await self._call("Maintenance/Alarm", pb.AlarmRequest(), pb.AlarmResponse)).alarms

    async def disarm(self, raised: pb.AlarmMember) -> None:
        request = pb.AlarmRequest(
            action=pb.AlarmRequest.DEACTIVATE, member_id=raised.member_id, alarm=raised.alarm
        )
        await self._call("Maintenance/Alarm", request, pb.AlarmResponse)

    def _open(self, member: str) -> Channel:
        return Channel(member, self._tls, NEEDS_LEADER)

    async def _call(
        self, method: str, request: Message, reply: type[Reply], seconds: float = DEADLINE_SECONDS
    ) -> Reply:
        began = time.perf_counter()
        try:
            path = f"/etcdserverpb.{method}"
            data = await self._channel.call(path, request.SerializeToString(), seconds)
        except CallFailed as error:
            if "has been compacted" in str(error):
                raise Compacted from error
            if "database space exceeded" in str(error):
                raise Full(FULL) from error
            raise self._unavailable(error) from error
        finally:
            SECONDS.observe(time.perf_counter() - began, method.partition("/")[2].lower())
        return reply.FromString(data)

    def _unavailable(self, error: CallFailed) -> Unavailable:
        return Unavailable(f"etcd at {self.member} is unavailable: {error}")


def _tls(authority: Path, key: Path, certificate: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        context.load_verify_locations(authority)
        context.load_cert_chain(certificate, key)
    except OSError as error:
        files = f"{authority}, {certificate.name} and {key.name}"
        raise Failure(f"cannot use {files} to reach etcd: {error.strerror}") from error
    return context


def version_warning(version: str) -> str | None:
    major, minor, patch = (int(part) for part in version.partition("-")[0].split("."))
    if (major, minor) >= min(OLDEST_SOUND) and patch >= OLDEST_SOUND.get((major, minor), 0):
        return None
    sound = " or ".join(f"{a}.{b}.{c}" for (a, b), c in OLDEST_SOUND.items())
    return f"etcd {version} has known bugs in watches; {sound} or later is recommended"
