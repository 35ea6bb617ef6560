"""Keeps the gateway at work, since the whole API is behind it.

Only one container can publish a port, so it can have no twin. Docker's restart policy covers a
crash, but not a kill, a pause, a hang or a cut cable. It has no state, so starting it anew is
always safe. A cluster that is being stopped stops us first.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from ipaddress import IPv4Network

import docker

from wherry.client.backoff import Backoff
from wherry.client.links import Link, first_of
from wherry.cluster.definition import API_HOST, API_PORT, FIRST_SERVER_HOST

from .engine import DockerEngine, EngineError
from .machines import Machines

log = logging.getLogger(__name__)

PROBE_SECONDS = 0.5  # Between the starts of two probes, and the most that one step may take.
# A kernel takes a connection however busy its machine is. An answer needs a turn on the CPU.
CUT_OFF_PROBES, HUNG_PROBES = 2, 20
AFTER_REMEDY = Backoff(first_seconds=0.25, most_seconds=30)  # In case the remedy does not help.


class Sign(Enum):
    ANSWERS = auto()
    SILENT = auto()  # Its address is reached, but the program says nothing.
    CUT_OFF = auto()  # Its address is not reached, though an API server's is.
    UNKNOWN = auto()  # If nobody is reached, the fault may be ours.


class Remedy(Enum):
    START = "has ended: starting it again"
    RESUME = "is paused: resuming it"
    REPLACE = "does not answer: starting it anew"


def remedy(status: str, signs: Sequence[Sign]) -> Remedy | None:
    """`signs` are in order. They are counted and not timed, so a pause of ours blames nobody."""

    def lasts(sign: Sign, probes: int) -> bool:
        return list(signs)[-probes:] == [sign] * probes

    match status:
        case "exited":
            return Remedy.START
        case "paused":
            return Remedy.RESUME
        case "running" if lasts(Sign.CUT_OFF, CUT_OFF_PROBES) or lasts(Sign.SILENT, HUNG_PROBES):
            return Remedy.REPLACE
    return None


class Keeper:
    def __init__(
        self, engine: DockerEngine, machines: Machines, name: str, network: str, subnet: IPv4Network
    ) -> None:
        self._engine, self._name, self._network = engine, name, network
        self._address = str(subnet[API_HOST])
        self._servers = [str(subnet[FIRST_SERVER_HOST + n]) for n in range(2)]
        self._changed = asyncio.Event()
        machines.listen(lambda each: self._changed.set() if each == name else None)

    async def run(self) -> None:
        signs, remedies = deque[Sign](maxlen=HUNG_PROBES), 0
        while True:
            next_at = asyncio.get_running_loop().time() + PROBE_SECONDS
            signs.append(await first_of(self._probe(), self._news()))
            if signs[-1] is Sign.ANSWERS:
                remedies = 0
            elif await self._tend(signs):
                signs.clear()
                remedies += 1
                await asyncio.sleep(AFTER_REMEDY.delay(remedies))
            with suppress(TimeoutError):
                async with asyncio.timeout_at(next_at):
                    await self._changed.wait()

    async def _news(self) -> Sign:
        """When Docker has news of it, a probe's deadline is not worth the wait."""
        await self._changed.wait()
        self._changed.clear()
        return Sign.UNKNOWN

    async def _probe(self) -> Sign:
        if (sign := await _ask(self._address)) is not Sign.CUT_OFF:
            return sign
        for server in self._servers:
            if await _ask(server, question=b"") is not Sign.CUT_OFF:
                return Sign.CUT_OFF
        return Sign.UNKNOWN

    async def _tend(self, signs: Sequence[Sign]) -> bool:
        """Returns whether something was tried."""
        try:
            found = await self._engine.inspect(self._name)
            if not found or not (due := remedy(found.status, signs)):
                return False
            log.warning("%s %s", self._name, due.value)
            await self._engine.call(lambda api: self._apply(api, found.id, due))
        except EngineError as error:
            log.warning("cannot look after %s: %s", self._name, error)
        return True

    def _apply(self, api: docker.APIClient, container: str, due: Remedy) -> None:
        if due is Remedy.RESUME:
            api.unpause(container)
            return
        if self._network not in api.inspect_container(container)["NetworkSettings"]["Networks"]:
            api.connect_container_to_network(container, self._network, ipv4_address=self._address)
        if due is Remedy.REPLACE:
            api.restart(container, timeout=0)  # It gets a new network namespace, too.
        else:
            api.start(container)


async def _ask(address: str, question: bytes = b"GET / HTTP/1.0\r\n\r\n") -> Sign:
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            link = Link(*await asyncio.open_connection(address, API_PORT))
    except ConnectionRefusedError:
        return Sign.SILENT
    except OSError:
        return Sign.CUT_OFF
    with suppress(OSError), link:
        if question:
            await link.write(question)
            if await asyncio.wait_for(link.read(), PROBE_SECONDS):
                return Sign.ANSWERS
    return Sign.SILENT
