"""A look at a StatefulSet or DaemonSet visits all its pods, and each pod's change asks for one.

So a large set waits before each look, in proportion to its size. One look then answers many
changes, and the set takes a bounded share of the process however large it grows.
"""

import asyncio

FEW_MEMBERS = 100
SECONDS_A_MEMBER = 0.0002  # Several times what the look costs.


async def let_changes_gather(members: int) -> None:
    if members > FEW_MEMBERS:
        await asyncio.sleep(members * SECONDS_A_MEMBER)
