"""Has the cluster's certificates renewed, since only we can reach every container.

The work is a process of its own, so that it takes no memory between times.
"""

import asyncio
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

FIRST_SECONDS, EVERY_SECONDS = 600, 24 * 3600  # A laptop's cluster may never run for a whole day.


@dataclass(frozen=True)
class Renewer:
    cluster: str
    credentials: Path

    async def run(self) -> None:
        flags = f"--cluster={self.cluster}", f"--credentials={self.credentials}"
        await asyncio.sleep(FIRST_SECONDS)
        while True:
            job = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "wherry.cluster.renewal", *flags
            )
            if await job.wait():
                log.warning("could not renew the certificates; will try again tomorrow")
            await asyncio.sleep(EVERY_SECONDS)
