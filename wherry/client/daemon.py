"""What every component's process does around its `run()`: logs, limits and signals."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress

import uvloop

from wherry.failure import Failure

WANTED_DESCRIPTORS = 65536  # Each watch holds one, and Docker may grant only 1,024 by default.


def run_daemon(name: str, main: Callable[[], Coroutine[None, None, None]]) -> None:
    """Run `main()` until SIGTERM or SIGINT cancels it. If it fails we exit, and are restarted."""
    logging.basicConfig(
        level=os.environ.get("WHERRY_LOG_LEVEL", "INFO").upper(),
        format="%(asctime)s %(levelname).1s %(name)s: %(message)s",
    )
    _raise_descriptor_limit()
    gc.freeze()  # Modules never become garbage, and JSON trees have no cycles: look less often.
    gc.set_threshold(20_000, 20, 50)
    try:
        uvloop.run(_until_signalled(main))
    except* Failure as failures:
        sys.exit(f"{name}: {_first(failures)}")


async def _until_signalled(main: Callable[[], Coroutine[None, None, None]]) -> None:
    task = asyncio.create_task(main(), name="main")
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(WANTED_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
