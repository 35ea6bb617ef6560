"""Which member to speak to: all are asked at once, so one that is frozen costs no time."""

import asyncio
from collections.abc import Callable, Sequence

from wherry.api.errors import Unavailable
from wherry.client.links import first_of

from . import etcd_pb2 as pb
from .channel import CallFailed, Channel

PATIENCE_SECONDS, RETRY_SECONDS = 2, 0.05


async def first_in_quorum(
    members: Sequence[str], open_channel: Callable[[str], Channel]
) -> tuple[str, Channel]:
    """The first member to answer a read that takes a quorum, and the channel to it."""
    channels = {member: open_channel(member) for member in members}
    troubles = dict.fromkeys(members, "no answer")
    read = pb.RangeRequest(key=b"\0").SerializeToString()

    async def answer_of(member: str) -> str:
        while True:
            try:
                await channels[member].call("/etcdserverpb.KV/Range", read, PATIENCE_SECONDS)
            except CallFailed as error:
                troubles[member] = str(error)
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
            channel.close()
