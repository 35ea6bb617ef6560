"""How each member of etcd is, in its own words."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wherry.api.errors import Unavailable

from .client import API_SERVERS_FILES, Etcd

PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Condition:
    trouble: str = ""  # Why it cannot serve. Then the rest may be unknown.
    version: str = ""
    leader: bool = False
    size_bytes: int = 0
    used_bytes: int = 0
    full: bool = False


async def survey(
    urls: Sequence[str], credentials: Path, files: Sequence[str] = API_SERVERS_FILES
) -> dict[str, Condition]:
    found = await asyncio.gather(*(_condition(Etcd([url], credentials, files)) for url in urls))
    return dict(zip(urls, found, strict=True))


async def _condition(member: Etcd) -> Condition:
    condition = Condition()
    try:
        async with member, asyncio.timeout(PATIENCE_SECONDS):
            status = await member.status()
            condition = Condition(
                trouble=next((each for each in status.errors if "NOSPACE" not in each), ""),
                version=status.version,
                leader=status.leader == status.header.member_id,
                size_bytes=status.db_size,
                used_bytes=status.db_size_in_use,
                full=any("NOSPACE" in each for each in status.errors),
            )
            await member.header()  # Only this shows that it is in touch with a quorum.
    except Unavailable as error:
        return replace(condition, trouble=error.message, leader=False)
    except TimeoutError:
        return replace(condition, trouble=f"no answer in {PATIENCE_SECONDS} s", leader=False)
    return condition
