"""Which member to speak to: all are asked at once, so one that is frozen costs no time."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from wherry.api.errors import Unavailable
from wherry.client.links import first_of

from . import etcd_pb2 as pb

NEEDS_LEADER = (("hasleader", "true"),)  # Or a member that is cut off would keep us waiting.
PATIENCE_SECONDS, RETRY_SECONDS = 2, 0.05


async def first_in_quorum(
    members: Sequence[str], open_channel: Callable[[str], grpc.aio.Channel]
) -> tuple[str, grpc.aio.Channel]:
    """The first member to answer a read that takes a quorum, and the channel to it."""
    channels = {member: open_channel(member) for member in members}
    troubles = dict.fromkeys(members, "no answer")

    async def answer_of(member: str) -> str:
        read: Any = channels[member].unary_unary("/etcdserverpb.KV/Range")
        while True:
            try:
                await read(pb.RangeRequest(key=b"\0").SerializeToString(), metadata=NEEDS_LEADER)
            except grpc.aio.AioRpcError as error:
                troubles[member] = (error.details() or "").rpartition("last error: ")[2]
                await asyncio.sleep(RETRY_SECONDS)
            else:
                return member

    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            chosen = await first_of(*map(answer_of, members))
        return chosen, channels.pop(chosen)
    except TimeoutError:
        raise Unavailable("; ".join(f"{at}: {why}" for at, why in troubles.items())) from None
    finally:
        for channel in channels.values():
            await channel.close()
