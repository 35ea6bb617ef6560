"""`python -m wherry.cloud.balancer`: the one process in a load balancer's container.

It has no credentials. `cloud` writes its table to a file and sends SIGHUP, and it keeps
forwarding by the last table while `cloud` is away.
"""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

import msgspec

from wherry.client.daemon import run_daemon

from .forwarder import Forwarder
from .routes import LISTENING, TABLE_FILE, Table


async def serve() -> None:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, changed.set)
    forwarder = Forwarder(_read_table())
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(forwarder.run(), name="forwarder")
        await forwarder.listening.wait()
        print(LISTENING, flush=True)
        while await changed.wait():
            changed.clear()
            with suppress(OSError, msgspec.DecodeError):  # Half written: another signal follows.
                forwarder.update(_read_table())


def _read_table() -> Table:
    return msgspec.json.decode(Path(TABLE_FILE).read_bytes(), type=Table)


if __name__ == "__main__":
    run_daemon("balancer", serve)
