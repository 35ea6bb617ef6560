"""The proxy's only way to the kernel: short runs of `ip`, `nft` and `conntrack`.

They speak netlink for us, where a library would stay in every node's memory.
"""

import asyncio
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from pathlib import Path

from wherry.api.objects import decode
from wherry.failure import Failure

DEADLINE_SECONDS = 120
RESYNC_SECONDS = 30  # The kernel does not tell us when someone else changes what we made.


class KernelFailure(Failure):
    """A program could not be run, or the kernel refused what it asked."""


class Wakeup:
    """For one waiter. Any number of calls to `set` while it is at work wake it once."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, most_seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(most_seconds):
                await self._event.wait()
        self._event.clear()


def set_sysctls(values: Mapping[str, int]) -> None:
    """Each name is a pattern of paths under /proc/sys."""
    for pattern, value in values.items():
        for path in Path("/proc/sys").glob(pattern):
            try:
                if path.read_text().strip() != str(value):
                    path.write_text(str(value))
            except FileNotFoundError:  # Its interface has just gone.
                continue
            except OSError as error:
                raise KernelFailure(f"cannot set {path}: {error.strerror}") from error


async def network_of(address: IPv4Address) -> IPv4Network:
    """The network on which this node has that address."""
    for link in decode(await run_program("ip", "-json", "-4", "address", "show")):
        for each in link.get("addr_info", ()):
            if each.get("local") == str(address):
                return IPv4Interface((address, each["prefixlen"])).network
    raise KernelFailure(f"no interface of this node has the address {address}. Check --address.")


async def run_ip(commands: Iterable[str]) -> None:
    await run_program("ip", "-batch", "-", script=commands)


async def run_program(*words: str, script: Iterable[str] = ()) -> str:
    """What it printed. The lines of `script` are its input."""
    text = "".join(f"{each}\n" for each in script)
    try:
        # Not uvloop's subprocesses, which raise if a quick program ends before it is given input.
        done = await asyncio.to_thread(
            subprocess.run,
            words,
            input=text,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise KernelFailure(f"{words[0]} did not finish in {DEADLINE_SECONDS} s") from None
    except OSError as error:
        raise KernelFailure(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode:
        raise KernelFailure(f"{words[0]} failed: {' '.join(done.stderr.split())[:1000]}")
    return str(done.stdout)
