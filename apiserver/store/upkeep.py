"""Keeps etcd's file small, and brings etcd back when the file has outgrown its quota.

Compaction only frees pages inside the file. Defragmenting gives them back, and blocks a member
while it runs, so members take turns. A full etcd accepts no lock, so API servers cannot elect one
of themselves for this. Instead the second acts only on a need that the first has left unmet.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from wherry.api.errors import Unavailable

from ..etcd import etcd_pb2 as pb
from ..etcd.client import Compacted, Etcd
from ..etcd.survey import Condition, survey
from ..settings import Settings

log = logging.getLogger(__name__)

LEAST_WASTE_BYTES = 32 << 20
MOST_LONE_BYTES = 64 << 20  # While a lone member copies its data, the whole cluster waits.
SECOND_WAITS_SECONDS = 30
PAUSE_SECONDS = 2  # Between rounds, while etcd stays full.


def to_defragment(members: Mapping[str, Condition]) -> list[str]:
    """In order. The leader is last, as its pause is felt most."""
    well = {url: each for url, each in members.items() if not each.trouble}
    if any(each.full for each in well.values()):
        due = list(well)  # Nothing can be written as it is, so there is nothing to lose.
    elif len(well) < len(members):
        due = []  # The quorum needs all the others.
    elif len(well) == 1 and any(each.used_bytes > MOST_LONE_BYTES for each in well.values()):
        due = []  # etcd fills its free pages again before the file grows.
    else:
        due = [url for url, each in well.items() if _is_wasteful(each)]
    return sorted(due, key=lambda url: well[url].leader)


def _is_wasteful(member: Condition) -> bool:
    return member.size_bytes - member.used_bytes > max(member.used_bytes, LEAST_WASTE_BYTES)


class Upkeep:
    def __init__(self, settings: Settings, etcd: Etcd) -> None:
        self._settings, self._etcd = settings, etcd
        self.wanted = asyncio.Event()
        self._recovered_at = 0  # The revision. Until it moves, there is no more to be gained.

    async def run(self) -> None:
        while True:
            await self.wanted.wait()
            if self._settings.second:
                await asyncio.sleep(SECOND_WAITS_SECONDS)
            self.wanted.clear()
            try:
                await self._round()
            except Unavailable as error:
                log.warning("cannot look after etcd: %s", error)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _round(self) -> None:
        members = await survey(self._settings.etcd, self._settings.credentials)
        if any(each.full for each in members.values()):
            await self._recover(members)
        else:
            for url in to_defragment(members):
                # Again for each: another member may have failed, or be in another server's hands.
                if url in to_defragment(await survey(list(members), self._settings.credentials)):
                    await self._defragment(url)

    async def _recover(self, members: Mapping[str, Condition]) -> None:
        """If the objects alone fill the quota, the next write raises the alarm again."""
        revision = (await self._etcd.header()).revision
        if revision != self._recovered_at:
            log.warning("etcd is full: dropping its history and defragmenting it")
            for url in to_defragment(members):
                await self._defragment(url, compact_to=revision)
            self._recovered_at = revision
        for alarm in await self._etcd.alarms():
            if alarm.alarm == pb.NOSPACE:
                await self._etcd.disarm(alarm)

    async def _defragment(self, url: str, compact_to: int = 0) -> None:
        async with Etcd([url], self._settings.credentials) as member:
            if compact_to:  # Once is enough for all members, but each must have finished.
                with suppress(Compacted):
                    await member.compact(compact_to, wait=True)
            before = (await member.status()).db_size
            await member.defragment()
            after = (await member.status()).db_size
        log.info("defragmented etcd at %s from %d to %d KiB", url, before >> 10, after >> 10)
