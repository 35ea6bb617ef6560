"""The images in the node's Docker daemon, and a note on disk of how each came here.

The host and the node may give one image different ids, so the host's is only kept, as an ETag,
beside the node's. It holds for as long as the name still leads to that image.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

import aiohttp
import docker
from docker.utils import parse_repository_tag

from wherry.api.objects import Object

from ..runtime import Image, Login, RuntimeFailure, StoredImage
from .engine import DEADLINE_SECONDS, SOCKET, Gone, in_thread, stream

SANDBOX_IMAGE = "wherry/sandbox:1"
OWN_IMAGES = {SANDBOX_IMAGE, "wherry/hello:1"}  # Made on the node. No registry has them.
UNPACK_SECONDS = 600  # Docker is silent between an archive's last byte and its last layer.


class DockerImages:
    api: docker.APIClient  # Given once the daemon answers.

    def __init__(self, state: Path) -> None:
        self._note = state / "images.json"
        self._lent: dict[str, dict[str, str]] = {}  # By reference: our id, and the host's ETag.
        self._fetched: set[str] = set()
        self._used_at: dict[str, float] = {}
        with suppress(OSError, ValueError):  # Losing it costs one more transfer of each.
            noted = json.loads(self._note.read_text())
            self._lent, self._fetched = noted["lent"], set(noted["fetched"])

    async def find(self, reference: str) -> Image | None:
        lent = self._lent.get(reference, {})
        details = await self._inspect(reference)
        if not details and lent and "@" in reference:  # An archive carries no digest.
            details = await self._inspect(lent["id"])
        if not details:
            return None
        self._used_at[details["Id"]] = time.monotonic()
        etag = lent["etag"] if lent.get("id") == details["Id"] else ""
        user = (details["Config"] or {}).get("User", "")
        return Image(details["Id"], user, details["Size"], etag)

    async def pull(self, reference: str, login: Login | None) -> Image:
        """It may take any time, as long as it makes progress."""
        before = await self.find(reference)
        auth = {"username": login.user, "password": login.password} if login else None
        pull = partial(self.api.pull, reference, stream=True, decode=True, auth_config=auth)
        try:
            async with aclosing(stream(pull)) as pulling, asyncio.timeout(None) as limit:
                async for batch in pulling:
                    _extend(limit, DEADLINE_SECONDS)
                    _raise_errors(batch)
        except TimeoutError:
            raise RuntimeFailure(f"no progress in {DEADLINE_SECONDS} s") from None
        return await self._arrived(reference, before)

    async def load(self, reference: str, etag: str, archive: AsyncIterator[bytes]) -> Image:
        before = await self.find(reference)
        loaded = await self._inspect(await self._load(archive))
        if not loaded:
            raise RuntimeFailure("it was removed as soon as it had arrived")
        if "@" not in reference:
            name, tag = parse_repository_tag(reference)
            await in_thread(lambda: self.api.tag(loaded["Id"], name, tag))
        self._lent[reference] = {"id": loaded["Id"], "etag": etag}
        return await self._arrived(reference, before)

    async def stored(self) -> list[StoredImage]:
        containers = await in_thread(lambda: self.api.containers(all=True))
        listed = await in_thread(self.api.images)
        in_use, now = {each["ImageID"] for each in containers}, time.monotonic()
        pinned = {lent["id"] for reference, lent in self._lent.items() if "@" in reference}
        found = []
        for each in listed:
            id_, tags = each["Id"], _names(each, "RepoTags")
            if id_ in in_use or id_ not in self._used_at:
                self._used_at[id_] = now
            if id_ not in in_use and not OWN_IMAGES.intersection(tags):
                named = bool(tags or _names(each, "RepoDigests")) or id_ in pinned
                idle, fetched = now - self._used_at[id_], id_ in self._fetched
                found.append(StoredImage(id_, tags, each["Size"], idle, named, fetched))
        return found

    async def remove(self, image: StoredImage) -> None:
        """Never by force, so Docker keeps an image that a container has taken up meanwhile."""
        for name in *image.tags[1:], image.id:
            with suppress(Gone):
                await in_thread(partial(self.api.remove_image, name))
        self._lent = {ref: lent for ref, lent in self._lent.items() if lent["id"] != image.id}
        self._fetched.discard(image.id)
        self._used_at.pop(image.id, None)
        self._save()

    async def _inspect(self, name: str) -> Object | None:
        inspect: Callable[[str], Object] = self.api.inspect_image
        try:
            return await in_thread(lambda: inspect(name))
        except Gone:
            return None

    async def _load(self, archive: AsyncIterator[bytes]) -> str:
        """The name or id of what was loaded. The SDK could not take bytes from the event loop."""

        async def pieces(limit: asyncio.Timeout) -> AsyncIterator[bytes]:
            async for piece in archive:
                _extend(limit, DEADLINE_SECONDS)
                yield piece
            _extend(limit, UNPACK_SECONDS)

        daemon = aiohttp.UnixConnector(SOCKET.removeprefix("unix://"))
        url = f"http://docker/v{self.api.api_version}/images/load?quiet=1"
        async with (
            aiohttp.ClientSession(connector=daemon, timeout=aiohttp.ClientTimeout()) as http,
            asyncio.timeout(DEADLINE_SECONDS) as limit,
            http.post(url, data=pieces(limit)) as reply,
        ):
            text = await reply.text()
        with suppress(ValueError):
            _raise_errors(messages := [json.loads(line) for line in text.splitlines()])
            for said in (each.get("stream", "") for each in messages):
                if said.startswith("Loaded image"):
                    return str(said.split()[-1])
        raise RuntimeFailure(f"Docker loaded no image: {text.strip()[:200]}")

    async def _arrived(self, reference: str, before: Image | None) -> Image:
        if not (image := await self.find(reference)):
            raise RuntimeFailure("it was removed as soon as it had arrived")
        if not before or before.id != image.id:  # Else it may be one that a person loaded.
            self._fetched.add(image.id)
        self._save()
        return image

    def _save(self) -> None:
        draft = self._note.with_suffix(".new")
        draft.write_text(json.dumps({"lent": self._lent, "fetched": sorted(self._fetched)}))
        draft.replace(self._note)


def _extend(limit: asyncio.Timeout, seconds: float) -> None:
    limit.reschedule(asyncio.get_running_loop().time() + seconds)


def _raise_errors(messages: list[Object]) -> None:
    if problem := next((each["error"] for each in messages if "error" in each), None):
        raise RuntimeFailure(problem)


def _names(image: Object, key: str) -> list[str]:
    return [name for name in image.get(key) or () if not name.startswith("<none>")]
