"""Getting a container's image onto the node: from the host if it has it, else by pull policy."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from wherry.api.kinds import SECRETS
from wherry.api.objects import Object, name_of, namespace_of
from wherry.api.types import Container, Pod
from wherry.rules.images import qualified

from .context import NodeContext, field_path
from .environment import ConfigError, Reference
from .lender import Loan
from .pull_secrets import Entry, entries_of, logins_for
from .runtime import Image, Login, RuntimeFailure
from .sources import OnChange

MAY_NOT_SUCCEED = "attempting to pull the image may not succeed."


class ImageError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ImageSupply:
    """For one pod. A change to one of its pull secrets is told to `on_change`."""

    def __init__(self, context: NodeContext, on_change: OnChange) -> None:
        self._context, self._on_change = context, on_change
        self._store, self._events = context.runtime.images, context.events

    async def ensure(self, pod: Pod, container: Container) -> Image:
        reference, policy = container["image"], container.get("imagePullPolicy", "IfNotPresent")
        path = field_path(pod, container)
        if not qualified(reference):
            why = f'Failed to apply default image tag "{reference}": invalid reference format'
            self._events.warning(pod, "InspectFailed", why, path)
            raise ImageError("InvalidImageName", why)
        began, own = time.monotonic(), await self._store.find(reference)
        lender = self._context.lender
        loan = await lender.borrow(reference, own) if lender else Loan()
        if loan.problem:
            why = f'Failed to borrow image "{reference}" from the host: {loan.problem}'
            self._events.warning(pod, "FailedToBorrowImage", why, path)
        if loan.image and loan.transferred:
            how = f'Borrowed image "{reference}" from the host {_cost(loan.image, began)}'
            self._events.normal(pod, "Pulled", how, path)
            return loan.image
        if image := loan.image or (own if policy != "Always" else None):
            how = f'Container image "{reference}" already present on machine'
            self._events.normal(pod, "Pulled", how, path)
            return image
        if policy == "Never":
            why = f'Container image "{reference}" is not present with pull policy of Never'
            self._events.warning(pod, "ErrImageNeverPull", why, path)
            raise ImageError("ErrImageNeverPull", why)
        return await self._pull(pod, reference, path)

    async def pull_secrets(self, pod: Pod) -> list[Entry]:
        """One that is missing or of no use is named in an Event, and the others still count."""
        names = [each.get("name", "") for each in pod["spec"].get("imagePullSecrets", ())]
        if not names or self._context.runtime.simulated:
            return []
        wanted: list[Reference] = [(SECRETS, name) for name in dict.fromkeys(names) if name]
        found: Mapping[Reference, Object | None] = {}
        with suppress(ConfigError):
            found = await self._context.sources.read(namespace_of(pod), wanted, self._on_change)
        if missing := ", ".join(each[1] for each in wanted if not found.get(each)):
            why = f"Unable to retrieve some image pull secrets ({missing}); {MAY_NOT_SUCCEED}"
            self._events.warning(pod, "FailedToRetrieveImagePullSecret", why)
        entries = []
        for secret in filter(None, found.values()):
            try:
                entries += entries_of(secret)
            except ValueError as error:
                why = f'Unable to use the image pull secret "{name_of(secret)}": {error}'
                self._events.warning(pod, "InvalidImagePullSecret", why)
        return entries

    async def _pull(self, pod: Pod, reference: str, path: str) -> Image:
        logins: Sequence[Login | None] = logins_for(reference, await self.pull_secrets(pod))
        self._events.normal(pod, "Pulling", f'Pulling image "{reference}"', path)
        began, problems = time.monotonic(), []
        for login in logins or [None]:
            try:
                image = await self._store.pull(reference, login)
            except RuntimeFailure as error:
                problems.append(str(error))
            else:
                how = f'Successfully pulled image "{reference}" {_cost(image, began)}'
                self._events.normal(pod, "Pulled", how, path)
                return image
        why = f'to pull image "{reference}": {"; ".join(dict.fromkeys(problems))}'
        self._events.warning(pod, "Failed", f"Failed {why}", path)
        raise ImageError("ErrImagePull", f"failed {why}")


def _cost(image: Image, began: float) -> str:
    return f"in {time.monotonic() - began:.3f}s. Image size: {image.size_bytes} bytes."
