"""All that `why` needs of a cluster. Whatever implements it must have the caller's rights."""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object
from wherry.api.selectors import Selector
from wherry.api.types import Pod

T = TypeVar("T", bound=Object)


class Hidden(Exception):
    """It cannot be read, so it may or may not exist. The message says what, and why not."""


class View(Protocol):
    """Each method raises `Hidden` rather than answer with less than there is.

    Objects carry their `kind` and `apiVersion`. No question is asked twice for one report.
    """

    def get(self, kind: Kind[T], key: Key) -> T | None:
        """None only if it does not exist."""

    def list(
        self, kind: Kind[T], namespace: str, labels: Selector, fields: Mapping[str, str]
    ) -> Sequence[T]:
        """In all namespaces, if none is named. `labels` and `fields` only allow a shorter answer:
        the caller applies them again. A kind that the server lacks has no objects."""

    def kinds(self) -> Sequence[Kind[Object]]:
        """Those that can be listed, each in one version."""

    def log(self, pod: Pod, container: str, previous: bool, lines: int) -> str:
        """The last lines."""
