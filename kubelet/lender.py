"""Borrowing images from the host's Docker, which `cloud` serves.

Every start asks, so that a rebuilt tag reaches the next pod. There is at most one question, and so
one transfer, for each reference. Docker takes long to begin saving a large image, so a late answer
is waited for while the lender shows life. One that shows none costs later starts next to nothing.
"""

import asyncio
import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from wherry.client.config import Config

from .runtime import Image, ImageStore, RuntimeFailure

log = logging.getLogger(__name__)

SERVER_NAME = "cloud.wherry.internal"
LIMITS = aiohttp.ClientTimeout(total=None, connect=2, sock_read=120)
PATIENCE_SECONDS, PATIENCE_WHILE_SILENT_SECONDS = 0.5, 0.03
SIGN_OF_LIFE_SECONDS = 1.5
LISTEN_AGAIN_SECONDS = 1


@dataclass(frozen=True)
class Loan:
    image: Image | None = None  # The node's copy of the host's image, if the host has one.
    transferred: bool = False
    problem: str = ""  # The host has the image, and it did not arrive.


@dataclass
class _Question:
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    loan: Loan = Loan()


def lender_session(authority: Path) -> aiohttp.ClientSession:
    pool = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority), ttl_dns_cache=1)
    return aiohttp.ClientSession(
        connector=pool, timeout=LIMITS, skip_auto_headers=["accept-encoding"]
    )


class Lender:
    def __init__(
        self,
        url: str,
        config: Config,
        store: ImageStore,
        http: aiohttp.ClientSession,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._url, self._config = f"{url.rstrip('/')}/images", config
        self._store, self._http, self._tasks = store, http, tasks
        self._questions: dict[str, _Question] = {}
        self._silent = False
        self._listening: asyncio.Task[None] | None = None

    async def borrow(self, reference: str, own: Image | None) -> Loan:
        """`own` is what the node has under that name now."""
        if earlier := self._questions.get(reference):  # Its answer may be older than our pod.
            if not await self._settles(earlier):
                return Loan()
            if not earlier.loan.image:
                return earlier.loan
            own = earlier.loan.image
        if not (question := self._questions.get(reference)):
            question = self._questions[reference] = _Question()
            self._tasks.create_task(self._ask(reference, own, question), name=f"lend/{reference}")
        return question.loan if await self._settles(question) else Loan()

    async def _settles(self, question: _Question) -> bool:
        while not question.answered.is_set():
            patience = PATIENCE_WHILE_SILENT_SECONDS if self._silent else PATIENCE_SECONDS
            try:
                await asyncio.wait_for(question.answered.wait(), patience)
            except TimeoutError:
                heard = not self._silent and await self._shows_life()
                if not heard and not question.answered.is_set():
                    self._fall_silent("it does not answer")
                    return False
        await question.settled.wait()
        return True

    async def _shows_life(self) -> bool:
        """A request that names no image is refused at once, and that is an answer."""
        with suppress(aiohttp.ClientError, OSError):
            async with (
                asyncio.timeout(SIGN_OF_LIFE_SECONDS),
                self._http.get(self._url, server_hostname=SERVER_NAME, allow_redirects=False),
            ):
                return True
        return False

    def _fall_silent(self, cause: str) -> None:
        async def listen() -> None:
            while self._silent:
                if await self._shows_life():
                    self._silent = False
                else:
                    await asyncio.sleep(LISTEN_AGAIN_SECONDS)

        if not self._silent:
            log.warning("the host lends no images for now: %s", cause)
        self._silent = True
        if not self._listening or self._listening.done():
            self._listening = self._tasks.create_task(listen(), name="lend/listen")

    async def _ask(self, reference: str, own: Image | None, question: _Question) -> None:
        try:
            known = {"if-none-match": own.etag} if own and own.etag else {}
            async with self._http.get(
                self._url,
                params={"reference": reference},
                headers=self._config.credentials() | known,
                server_hostname=SERVER_NAME,
                allow_redirects=False,
            ) as reply:
                self._silent = False
                question.answered.set()
                question.loan = await self._take(reference, own, reply)
        except (aiohttp.ClientError, OSError) as error:
            self._fall_silent(str(error) or repr(error))
        finally:
            del self._questions[reference]
            question.answered.set()
            question.settled.set()

    async def _take(self, reference: str, own: Image | None, reply: aiohttp.ClientResponse) -> Loan:
        if reply.status != 200:
            said = await reply.read()  # To its end, so that the connection serves again.
            if reply.status not in (304, 404):
                log.warning("the host does not lend %s: %s %r", reference, reply.status, said[:200])
            return Loan(own if reply.status == 304 else None)
        try:
            etag = reply.headers.get("etag", "")
            image = await self._store.load(reference, etag, reply.content.iter_any())
        except (aiohttp.ClientError, OSError, RuntimeFailure) as error:
            return Loan(problem=str(error) or repr(error))
        return Loan(image, transferred=True)
