"""What every component's process does around its `run()`: logs, limits and signals."""

import asyncio
import ctypes
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress

import uvloop

from wherry.failure import Failure

WANTED_DESCRIPTORS = 65536  # Each watch holds one, and Docker may grant only 1,024 by default.
LEAST_SWEEP_PAUSE_SECONDS, SWEEP_SHARE = 20, 0.001  # Of our time, however large the caches are.


def run_daemon(name: str, main: Callable[[], Coroutine[None, None, None]]) -> None:
    """Run `main()` until SIGTERM or SIGINT cancels it. If it fails we exit, and are restarted."""
    logging.basicConfig(
        level=os.environ.get("WHERRY_LOG_LEVEL", "INFO").upper(),
        format="%(asctime)s %(levelname).1s %(name)s: %(message)s",
    )
    _raise_descriptor_limit()
    gc.freeze()  # Modules never become garbage, and JSON trees have no cycles: look less often.
    gc.set_threshold(20_000, 1000, 50)  # What outlives one look is left to `keep_sweeping`.
    try:
        uvloop.run(_until_signalled(main))
    except* Failure as failures:
        sys.exit(f"{name}: {_first(failures)}")


async def _until_signalled(main: Callable[[], Coroutine[None, None, None]]) -> None:
    task = asyncio.create_task(main(), name="main")
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    sweeping = asyncio.create_task(keep_sweeping(), name="sweep")
    try:
        with suppress(asyncio.CancelledError):
            await task
    finally:
        sweeping.cancel()


async def keep_sweeping(least_pause_seconds: float = LEAST_SWEEP_PAUSE_SECONDS) -> None:
    """Python looks at old objects only after millions of new ones have piled up, which in a steady
    process is never. Closed connections and ended workers are cycles, and would stay till then."""
    cost_seconds = 0.0
    while True:
        await asyncio.sleep(max(least_pause_seconds, cost_seconds / SWEEP_SHARE))
        began = time.thread_time()
        gc.collect()
        _return_free_pages()
        cost_seconds = time.thread_time() - began


def _return_free_pages() -> None:
    """TLS buffers come and go, and leave holes in the heap that glibc keeps unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(WANTED_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
