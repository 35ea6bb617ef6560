"""A workload whose writes are refused says so in its status, and is tried again with back-off."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from wherry.api.errors import ApiError, Conflict, NotFound

from ..pod_control import Trouble


@asynccontextmanager
async def reporting(
    reason: str, report: Callable[[Trouble], Awaitable[object]]
) -> AsyncIterator[None]:
    try:
        yield
    except (Conflict, NotFound):  # Someone was faster, which is nobody's fault.
        raise
    except ApiError as error:
        await report(Trouble(reason, error.message))
        raise
