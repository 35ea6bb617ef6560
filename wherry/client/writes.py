"""What a client has written, so that an informer can tell whether its cache shows it yet.

A controller that counts pods in a cache that lacks its own creates would make them twice.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from wherry.api.errors import ApiError
from wherry.api.kinds import Kind
from wherry.api.objects import Object

# The name of the control loop that a task works for. Its writes carry it.
current_loop = ContextVar("current_loop", default="")


class WriteLog:
    def __init__(self) -> None:
        self.latest: Counter[str] = Counter()  # By resource: the revision of the newest write.
        self.doubts: Counter[str] = Counter()  # By resource: writes that may have happened or not.

    @contextmanager
    def attempt(self, kind: Kind[Object] | None) -> Iterator[Callable[[int], None]]:
        """Around a request that may write `kind`. Call the result with the write's revision."""
        if kind is None:
            yield lambda _: None
            return
        resource = kind.resource

        def written(revision: int) -> None:
            self.latest[resource] = max(self.latest[resource], revision)

        try:
            yield written
        except BaseException as error:  # Cancellation too: the request may be on its way.
            if not (isinstance(error, ApiError) and error.code < 500):
                self.doubts[resource] += 1
            raise
