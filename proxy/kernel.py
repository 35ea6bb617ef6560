"""The proxy's only way to the kernel: short runs of `ip`, `nft` and `conntrack`.

They speak netlink for us, where a library would stay in every node's memory.
"""

import asyncio
from collections.abc import Iterable

from wherry.failure import Failure

DEADLINE_SECONDS = 120


class KernelFailure(Failure):
    """A program could not be run, or the kernel refused what it asked."""


async def run_ip(commands: Iterable[str]) -> None:
    await run_program("ip", "-batch", "-", script=commands)


async def run_program(*words: str, script: Iterable[str] = ()) -> str:
    """What it printed. The lines of `script` are its input."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(*words, stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise KernelFailure(f"cannot run {words[0]}: {error.strerror}") from error
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            printed, complaint = await process.communicate(
                "".join(f"{each}\n" for each in script).encode()
            )
    except TimeoutError:
        raise KernelFailure(f"{words[0]} did not finish in {DEADLINE_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise KernelFailure(f"{words[0]} failed: {' '.join(complaint.decode().split())[:1000]}")
    return printed.decode()
