"""Long work in short turns. A process has one event loop, and its Leases wait on that loop too."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

ITEMS_A_TURN = 100


async def in_turns(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """Slices of `items`. Other tasks run between two slices, so with one slice none does."""
    for start in range(0, len(items), ITEMS_A_TURN):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + ITEMS_A_TURN]
